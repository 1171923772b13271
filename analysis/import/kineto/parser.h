/* Goes through a trace of PyTorch's profiler in bounded memory, and picks out the values that the
 * import needs. One thread. */
#pragma once

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

/* X(id, where it stands, key) */
#define RS_KINETO_FIELDS(X) \
    X(PHASE, EVENT, "ph") \
    X(CATEGORY, EVENT, "cat") \
    X(NAME, EVENT, "name") \
    X(PID, EVENT, "pid") \
    X(TID, EVENT, "tid") \
    X(START, EVENT, "ts") \
    X(DURATION, EVENT, "dur") \
    X(DEVICE, ARGUMENTS, "device") \
    X(CONTEXT, ARGUMENTS, "context") \
    X(STREAM, ARGUMENTS, "stream") \
    X(CORRELATION, ARGUMENTS, "correlation") \
    X(BYTES, ARGUMENTS, "bytes") \
    X(GRID, ARGUMENTS, "grid") \
    X(BLOCK, ARGUMENTS, "block") \
    X(REGISTERS, ARGUMENTS, "registers per thread") \
    X(SHARED_MEMORY, ARGUMENTS, "shared memory") \
    X(AWAITED_STREAM, ARGUMENTS, "wait_on_stream") \
    X(AWAITED_RECORD, ARGUMENTS, "wait_on_cuda_event_record_corr_id") \
    X(COLLECTIVE, ARGUMENTS, "Collective name") \
    X(INPUTS, ARGUMENTS, "In msg nelems") \
    X(OUTPUTS, ARGUMENTS, "Out msg nelems") \
    X(TYPE, ARGUMENTS, "dtype") \
    X(GROUP, ARGUMENTS, "Process Group Name") \
    X(GROUP_RANKS, ARGUMENTS, "Process Group Ranks") \
    X(GROUP_SIZE, ARGUMENTS, "Group size") \
    X(SOURCE_RANK, ARGUMENTS, "Src Rank") \
    X(TARGET_RANK, ARGUMENTS, "Dst Rank") \
    X(DEVICE_ID, DEVICE, "id") \
    X(DEVICE_NAME, DEVICE, "name") \
    X(RANK, JOB, "rank") \
    X(WORLD_SIZE, JOB, "world_size") \
    X(BASE_TIME, ROOT, "baseTimeNanoseconds") \
    X(WITH_STACK, ROOT, "with_stack") \
    X(HOST, ROOT, "host_name")

#define RS_DECLARE_KINETO_FIELD(id, ...) RS_KINETO_##id,
enum rs_kineto_field { RS_KINETO_FIELDS(RS_DECLARE_KINETO_FIELD) RS_KINETO_FIELD_COUNT };

/* Of the current event or device; and of the whole file, as far as it has been read. */
struct rs_kineto_values {
    rs_bytes texts[RS_KINETO_FIELD_COUNT]; /* a list's items have a space before each */
};

/* Empty if it is missing. */
static inline const char *rs_kineto_text(const struct rs_kineto_values *values,
                                         enum rs_kineto_field field) {
    return values->texts[field].count ? (const char *)values->texts[field].items : "";
}

struct rs_kineto_visitor {
    void (*event)(void *context, const struct rs_kineto_values *values);
    void (*device)(void *context, const struct rs_kineto_values *values);
    void (*end)(void *context, const struct rs_kineto_values *values);
    void *context;
};

rs_status rs_kineto_parse(const char *path, const struct rs_kineto_visitor *visitor);
