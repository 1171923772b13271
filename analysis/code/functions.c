#include "analysis/code/functions.h"

#include "analysis/support/allocation.h"
#include "base/hash.h"
#include "symbols/module_symbols.h"

#include <fnmatch.h>
#include <string.h>

struct rs_code_frame rs_code_frame_of(const struct rs_trace *trace, int64_t frame) {
    return (struct rs_code_frame){trace->strings[RS_JOB(trace, frames, function)[frame]],
                                  trace->strings[RS_JOB(trace, frames, file)[frame]],
                                  trace->strings[RS_JOB(trace, frames, module)[frame]],
                                  RS_JOB(trace, frames, line)[frame], false};
}

bool rs_is_library_frame(const struct rs_code_frame *frame) {
    if (rs_is_python_frame(frame))
        return strstr(frame->file, "-packages/") || strstr(frame->file, "/lib/python3") ||
               strstr(frame->file, "/lib64/python3") ||
               strncmp(frame->file, "<frozen", strlen("<frozen")) == 0 ||
               fnmatch("*<@(listcomp|dictcomp|setcomp|genexpr)>", frame->function, FNM_EXTMATCH) ==
                   0;
    return frame->is_below_python || !*frame->module || rs_is_runtime_library(frame->module) ||
           strstr(frame->function, "+0x") ||
           strncmp(frame->function, "std::", strlen("std::")) == 0 ||
           strcmp(frame->function, "_start") == 0;
}

/* In a stripped executable, an address is all that can be said of the program's own code. */
static bool is_stripped_program(const struct rs_code_frame *frame, int64_t caller) {
    return caller >= 0 && !frame->is_below_python && strstr(frame->function, "+0x") &&
           !strstr(frame->function, ".so") && !strstr(frame->function, "python");
}

static bool accesses_file(const struct rs_code_frame *frame) {
    return rs_is_runtime_library(frame->module) &&
           fnmatch("*(_)?(GI_)*(_)?(libc_)@(?(p)@(read|write)?(v)|open?(at)|creat|close|f?(data)"
                   "sync|?(f|l)?(x)stat?(at|x)|lseek|"
                   "?(f)truncate|getdents|rename|unlink|mkdir|sendfile|copy_file_range)?(64)?(_"
                   "nocancel)",
                   frame->function, FNM_EXTMATCH) == 0;
}

struct rs_function_facts *rs_find_functions(const struct rs_trace *trace) {
    struct rs_function_facts *all =
        RS_NEW(struct rs_function_facts, (size_t)trace->row_count[rs_table_frames]);
    struct rs_map firsts = {0};
    for (int64_t row = 0; row < trace->row_count[rs_table_frames]; row++) {
        int64_t caller = RS_JOB(trace, frames, caller)[row];
        struct rs_function_facts above =
            caller < 0 ? (struct rs_function_facts){.depth = -1} : all[caller];
        struct rs_code_frame frame = rs_code_frame_of(trace, row);
        frame.is_below_python = above.is_below_python || rs_is_python_frame(&frame);
        int64_t home =
            (*frame.module ? RS_JOB(trace, frames, module) : RS_JOB(trace, frames, file))[row];
        union rs_word *first = rs_map_at(
            &firsts, rs_map_key32(home) << 32 | (uint32_t)RS_JOB(trace, frames, function)[row]);
        first->number = first->number ? first->number : (uint64_t)row + 1;
        all[row] = (struct rs_function_facts){
            (int32_t)first->number - 1,
            above.depth + 1,
            rs_is_library_frame(&frame) && !is_stripped_program(&frame, caller),
            rs_is_python_frame(&frame),
            frame.is_below_python,
            accesses_file(&frame) || (above.accesses_file && rs_is_runtime_library(frame.module))};
    }
    rs_map_free(&firsts);
    return all;
}
