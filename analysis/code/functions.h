/* What the sampled frames are. One thread. */
#pragma once

#include "store/read/reader.h"

struct rs_code_frame {
    const char *function, *file, *module; /* the last two may be empty */
    int64_t line;
    bool is_below_python;
};

struct rs_code_frame rs_code_frame_of(const struct rs_trace *trace, int64_t frame);

static inline bool rs_is_python_frame(const struct rs_code_frame *frame) {
    return !*frame->module && *frame->file;
}

/* Whether its name would tell the program's author less than that of a caller. */
bool rs_is_library_frame(const struct rs_code_frame *frame);

/* By row of /frames. */
struct rs_function_facts {
    int32_t function; /* the first row with the same function */
    int32_t depth;
    bool is_library, is_python, is_below_python;
    bool accesses_file; /* it is in the C library's function for that */
};

/* The caller frees it. */
struct rs_function_facts *rs_find_functions(const struct rs_trace *trace);
