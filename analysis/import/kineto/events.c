/* PyTorch's profiler: one process in each file. */
#include "analysis/import/common/cuda_rows.h"
#include "analysis/import/common/ranges.h"
#include "analysis/import/common/readers.h"
#include "analysis/import/common/stack_samples.h"
#include "analysis/import/kineto/parser.h"
#include "analysis/support/allocation.h"
#include "analysis/support/phrases.h"

#include <fnmatch.h>

struct reading {
    struct rs_imported_process *process;
    struct rs_spool_writer *spool;
    struct rs_cuda_rows cuda;
    struct rs_stack_sampler sampler;
    struct rs_range_nesting nesting;
    struct rs_map models; /* by device */
    const struct rs_kineto_values *values;
    struct rs_span time; /* of the current event */
    int64_t timeless;    /* pieces of GPU work */
};

#define TEXT(field) rs_kineto_text(reading->values, RS_KINETO_##field)

/* The first in the text, since old releases write "stream 7". */
static int64_t number_in(const char *text, int64_t otherwise) {
    text += strcspn(text, "-0123456789");
    return *text ? strtoll(text, NULL, 10) : otherwise;
}
#define NUMBER(field, otherwise) number_in(TEXT(field), otherwise)

/* From microseconds. Those since 1970 have more digits than a double. */
static int64_t time_in(const char *text) {
    long double ns = strtold(text, NULL) * 1000 + 0.5L;
    return ns >= 0 && ns < 0x1p62L ? (int64_t)ns : -1;
}

static int32_t thread_of(const struct reading *reading) {
    return (int32_t)NUMBER(TID, (int32_t)rs_hash_text(0, TEXT(TID)));
}

static int16_t gpu_of(struct reading *reading) {
    int32_t device = (int32_t)NUMBER(DEVICE, NUMBER(PID, 0));
    const struct rs_map_slot *model = rs_map_find(&reading->models, rs_map_key32(device));
    return rs_import_gpu(
        reading->process, device,
        (struct rs_gpus_record){.model = model ? model->value.halves[0] : 0, .visible = device});
}

#define GPU_WORK(reading) \
    .start = (reading)->time.start, .duration = rs_span_length((reading)->time), \
    .gpu = gpu_of(reading), .context = (uint32_t)NUMBER(CONTEXT, 0), \
    .stream = (uint32_t)NUMBER(STREAM, NUMBER(TID, 0)), \
    .correlation = (uint32_t)NUMBER(CORRELATION, 0)

static void read_triple(const char *text, long values[3]) {
    for (int i = 0; i < 3; i++) {
        char *end;
        values[i] = strtol(text, &end, 10);
        values[i] = RS_MAX(values[i], 1);
        text = end;
    }
}

static struct rs_nccl_facts read_nccl_facts(const struct reading *reading) {
    struct rs_nccl_facts facts = {.kind = rs_nccl_kind_of(TEXT(COLLECTIVE)),
                                  .group_size = (int32_t)NUMBER(GROUP_SIZE, 0),
                                  .peer = (int32_t)NUMBER(TARGET_RANK, NUMBER(SOURCE_RANK, -1)),
                                  .rank = (int32_t)NUMBER(RANK, -1)};
    int64_t width = rs_torch_type_bytes(TEXT(TYPE));
    facts.bytes = rs_operation_bytes(facts.kind, NUMBER(INPUTS, 0) * width,
                                     NUMBER(OUTPUTS, 0) * width, facts.group_size);
    if (*TEXT(GROUP) && facts.group_size > 0)
        facts.group = rs_hash_text(rs_hash_text(0, TEXT(GROUP)), TEXT(GROUP_RANKS)) | 1;
    facts.has_peer = facts.group && facts.peer >= 0 && facts.rank >= 0;
    return facts;
}

static void read_kernel(struct reading *reading) {
    long grid[3], block[3];
    read_triple(TEXT(GRID), grid);
    read_triple(TEXT(BLOCK), block);
    struct rs_nccl_facts facts =
        *TEXT(COLLECTIVE) ? read_nccl_facts(reading) : (struct rs_nccl_facts){0};
    rs_import_kernel(&reading->cuda, TEXT(NAME),
                     (struct rs_kernels_record){
                         GPU_WORK(reading), .grid_x = (int32_t)grid[0], .grid_y = (uint16_t)grid[1],
                         .grid_z = (uint16_t)grid[2], .block_x = (uint16_t)block[0],
                         .block_y = (uint16_t)block[1], .block_z = (uint16_t)block[2],
                         .registers = (uint16_t)NUMBER(REGISTERS, 0),
                         .shared_memory = (int32_t)NUMBER(SHARED_MEMORY, 0)},
                     facts.kind ? &facts : NULL);
}

/* Such as "Memcpy HtoD (Pageable -> Device)". */
static void read_copy(struct reading *reading) {
    const char *name = TEXT(NAME), *letters = name + strcspn(name, " ");
    struct rs_copies_record copy = {
        GPU_WORK(reading),
        .kind = rs_spool_string(reading->spool, rs_copy_kind(letters + (*letters == ' '))),
        .bytes = NUMBER(BYTES, 0), .pageable = (int8_t)(strstr(name, "Pageable") != NULL)};
    RS_SPOOL_ROW(reading->spool, copies, &copy);
}

static void read_fill(struct reading *reading) {
    struct rs_memsets_record fill = {GPU_WORK(reading), .bytes = NUMBER(BYTES, 0)};
    RS_SPOOL_ROW(reading->spool, memsets, &fill);
}

static void note_process(struct reading *reading) {
    if (reading->process->identity.pid < 0)
        reading->process->identity.pid = (int32_t)NUMBER(PID, -1);
}

static void read_call(struct reading *reading) {
    note_process(reading);
    rs_import_cuda_call(
        reading->process, TEXT(NAME),
        (struct rs_cuda_calls_record){.start = reading->time.start,
                                      .duration = rs_span_length(reading->time),
                                      .correlation = (uint32_t)NUMBER(CORRELATION, 0),
                                      .thread = thread_of(reading)});
}

/* An event is known by the call that recorded it. */
static void read_synchronization(struct reading *reading) {
    const char *name = TEXT(NAME);
    const char *kind = strstr(name, "Wait Event") ? "stream on event"
                       : strstr(name, "Event")    ? "event"
                       : strstr(name, "Stream")   ? "stream"
                                                  : "context";
    int64_t record = NUMBER(AWAITED_RECORD, -1);
    struct rs_synchronizations_record row = {reading->time.start,
                                             rs_span_length(reading->time),
                                             rs_spool_string(reading->spool, kind),
                                             (uint32_t)NUMBER(CONTEXT, 0),
                                             (uint32_t)NUMBER(STREAM, -1),
                                             (uint32_t)NUMBER(CORRELATION, 0),
                                             (uint32_t)record};
    RS_SPOOL_ROW(reading->spool, synchronizations, &row);
    if (record >= 0)
        rs_import_event_record(&reading->cuda, row.cuda_event, row.context,
                               (uint32_t)NUMBER(AWAITED_STREAM, -1), row.cuda_event);
}

static void read_range(struct reading *reading) {
    if (strncmp(TEXT(NAME), "nccl:", 5) == 0) {
        const struct rs_nccl_kind *kind = rs_nccl_kind_of(TEXT(NAME));
        reading->cuda.has_all_to_alls |= kind == rs_nccl_kind_of("AlltoAll");
        reading->cuda.has_messages |= kind->is_pairwise;
    }
    if (strncmp(TEXT(NAME), "gloo:", 5) == 0)
        reading->process->lacks |= RS_LACKS_ARGUMENTS;
    note_process(reading);
    rs_import_range(reading->spool, &reading->nesting,
                    (struct rs_nvtx_record){reading->time.start, rs_span_length(reading->time),
                                            rs_spool_string(reading->spool, TEXT(NAME)),
                                            .thread = thread_of(reading)});
}

/* Python's are named as "train.py(12): step", or "<built-in method f of T object at 0x7f00>". */
static void read_function(struct reading *reading) {
    if (!rs_is_sampled(reading->time))
        return;
    char *text = rs_non_null(strdup(TEXT(NAME))), *name = text;
    struct rs_frame_record frame = {.kind = RS_FRAME_PYTHON};
    char *after = strstr(text, "): "),
         *line = after ? memrchr(text, '(', (size_t)(after - text)) : NULL;
    if (line) {
        *line = '\0';
        frame.path = rs_spool_string(reading->spool, text);
        frame.address = (int32_t)strtol(line + 1, NULL, 10);
        name = after + strlen("): ");
    }
    char *address = strstr(name, " at 0x");
    if (address)
        memcpy(address, ">", 2);
    frame.name = rs_spool_string(reading->spool, name);
    note_process(reading);
    rs_sample_call(&reading->sampler, thread_of(reading), reading->time, frame);
    free(text);
}

/* Without Python's calls, the operators are the stacks. Old releases count steps among them. */
static void read_operator(struct reading *reading) {
    if (strncmp(TEXT(NAME), "ProfilerStep#", strlen("ProfilerStep#")) == 0)
        read_range(reading);
    else if (NUMBER(WITH_STACK, 0))
        rs_spool_cover(reading->spool, reading->time);
    else
        read_function(reading);
}

static void read_event(void *context, const struct rs_kineto_values *values) {
    static const struct {
        const char *category, *earlier;
        void (*read)(struct reading *);
    } readers[] = {{"cpu_op", "Operator", read_operator},
                   {"python_function", "python_function", read_function},
                   {"cuda_runtime", "Runtime", read_call},
                   {"kernel", "Kernel", read_kernel},
                   {"cuda_driver", "cuda_driver", read_call},
                   {"gpu_memcpy", "Memcpy", read_copy},
                   {"gpu_memset", "Memset", read_fill},
                   {"cuda_sync", "cuda_sync", read_synchronization},
                   {"user_annotation", "user_annotation", read_range}};
    struct reading *reading = context;
    reading->values = values;
    for (size_t i = 0; *TEXT(PHASE) == 'X' && i < RS_COUNT_OF(readers); i++) {
        if (strcmp(TEXT(CATEGORY), readers[i].category) != 0 &&
            strcmp(TEXT(CATEGORY), readers[i].earlier) != 0)
            continue;
        int64_t start_ns = time_in(TEXT(START));
        reading->time = (struct rs_span){start_ns, start_ns + RS_MAX(time_in(TEXT(DURATION)), 0)};
        if (start_ns > 0) /* CUPTI gives 0 where it has no time */
            readers[i].read(reading);
        else
            reading->timeless += readers[i].read == read_kernel || readers[i].read == read_copy;
        return;
    }
}

static void read_device(void *context, const struct rs_kineto_values *values) {
    struct reading *reading = context;
    reading->values = values;
    int32_t model = rs_spool_string(reading->spool, TEXT(DEVICE_NAME));
    rs_map_at(&reading->models, rs_map_key32(NUMBER(DEVICE_ID, 0)))->halves[0] = model;
}

/* PyTorch's handler for TensorBoard names a file HOST_PID.TIME.pt.trace.json, unless told
 * otherwise. */
static int32_t host_in_name(struct rs_imported_process *process) {
    const char *name = basename(process->source);
    const char *end = strstr(name, rs_phrase("_%d.", process->identity.pid).text);
    if (!end || memchr(name, '_', (size_t)(end - name)) ||
        fnmatch("_+([0-9]).+([0-9]).pt.trace.json*", end, FNM_EXTMATCH) != 0)
        return 0;
    return rs_spool_string(&process->spool, rs_phrase("%.*s", (int)(end - name), name).text);
}

static void read_job(void *context, const struct rs_kineto_values *values) {
    struct reading *reading = context;
    reading->values = values;
    struct rs_imported_process *process = reading->process;
    process->rank = (int32_t)RS_MAX(RS_MIN(NUMBER(RANK, -1), INT32_MAX), -1);
    process->world_size = (int32_t)RS_MAX(RS_MIN(NUMBER(WORLD_SIZE, 0), INT32_MAX), 0);
    process->wall_offset_ns = NUMBER(BASE_TIME, 0);
    process->identity.host =
        *TEXT(HOST) ? rs_spool_string(reading->spool, TEXT(HOST)) : host_in_name(process);
}

rs_status rs_read_kineto(struct rs_imported_job *job, const char *path) {
    struct rs_imported_process *process = rs_import_process(job, path);
    struct reading reading = {process, &process->spool, .cuda.process = process,
                              .sampler.spool = &process->spool};
    rs_status status = rs_kineto_parse(
        path, &(struct rs_kineto_visitor){read_event, read_device, read_job, &reading});
    if (reading.timeless && process->spool.time.end) {
        struct rs_gaps_record gap = {
            process->spool.time.start, rs_span_length(process->spool.time),
            rs_spool_string(reading.spool, "the profiler has saved GPU work without its times"),
            .invalid = reading.timeless};
        RS_SPOOL_ROW(reading.spool, gaps, &gap);
    }
    rs_stack_sampler_end(&reading.sampler);
    rs_cuda_rows_end(&reading.cuda);
    rs_range_nesting_free(&reading.nesting);
    rs_map_free(&reading.models);
    rs_import_rest(process);
    struct rs_span time = process->spool.time;
    if (status == RS_OK && !time.end)
        return rs_fail("it has no events of PyTorch's profiler");
    if (status == RS_OK && !rs_spool_takes((struct rs_span){time.start + process->wall_offset_ns,
                                                            time.end + process->wall_offset_ns}))
        return rs_fail("its baseTimeNanoseconds is no time");
    return status;
}
