#include "cuda/activity/decode.h"

#include "base/numbers.h"
#include "cuda/activity/nccl_share.h"
#include "cuda/activity/synchronizations.h"
#include "cuda/activity/window_edges.h"
#include "cuda/control/calls.h"
#include "cuda/cupti/devices.h"
#include "cuda/cupti/library.h"
#include "preload/interface.h"

/* CUPTI grows its records at the end, so the layouts of 12.0 are a prefix of every later one. */
typedef CUpti_ActivityKernel9 kernel_activity;
typedef CUpti_ActivityMemcpy5 copy_activity;
typedef CUpti_ActivityMemcpyPtoP4 peer_copy_activity;
typedef CUpti_ActivityMemset4 memset_activity;
typedef CUpti_ActivityUnifiedMemoryCounter2 migration_activity;

static bool saw_managed_memory, is_asked_of_captures, captures_have_ended;
static int64_t kernel_count, open_captures;
static uint32_t last_thread;

bool rs_decode_captures_have_ended(void) {
    is_asked_of_captures = true;
    return captures_have_ended || !open_captures;
}

int64_t rs_decode_kernel_count(void) {
    return kernel_count;
}

bool rs_decode_saw_managed_memory(void) {
    return saw_managed_memory;
}

#define SPAN(activity) \
    .start = (int64_t)(activity)->start, .duration = (int64_t)((activity)->end - (activity)->start)

#define STREAM(activity) \
    .context = (activity)->contextId, .stream = (activity)->streamId, \
    .correlation = (activity)->correlationId

#define GPU_WORK(activity) \
    SPAN(activity), STREAM(activity), .gpu = rs_device_number((activity)->deviceId), \
                                      .graph = (activity)->graphId, \
                                      .graph_node = (int64_t)(activity)->graphNodeId

/* Work outside a graph leaves out the graph columns. */
RS_ASSERT_LAST_COLUMN(kernels, graph_node);
RS_ASSERT_LAST_COLUMN(copies, graph_node);
RS_ASSERT_LAST_COLUMN(memsets, graph_node);
#define WORK_SIZE(table, record) ((record).graph ? sizeof(record) : RS_SIZE_BEFORE(table, graph))

static bool put(enum rs_table_id table, const void *record, size_t size) {
    int64_t span[2];
    memcpy(span, record, sizeof span);
    bool valid = span[RS_COLUMN_START] > 0 && span[RS_COLUMN_DURATION] >= 0;
    if (valid)
        rankscope_runtime.put_row(table, record, size);
    return valid;
}

static bool put_work(enum rs_table_id table, const void *record, size_t size,
                     uint32_t correlation) {
    return rs_edges_defer(table, record, size, correlation) || put(table, record, size);
}

#define PUT_WORK(table, record) \
    put_work(rs_table_##table, &(record), WORK_SIZE(table, record), (record).correlation)

static void count_kernel(const kernel_activity *kernel) {
    kernel_count++;
    rs_nccl_share_add(kernel->name, (int64_t)kernel->start, (int64_t)kernel->end);
}

static bool decode_kernel(const kernel_activity *kernel) {
    /* The range profiler runs this one of its own after each that it measures. */
    if (rankscope_runtime.prepare()->metrics && kernel->name && strcmp(kernel->name, "WaitNs") == 0)
        return true;
    struct rs_kernels_record record = {GPU_WORK(kernel),
                                       .name = rankscope_runtime.name(kernel->name, false),
                                       .grid_x = kernel->gridX,
                                       .grid_y = (uint16_t)kernel->gridY,
                                       .grid_z = (uint16_t)kernel->gridZ,
                                       .block_x = (uint16_t)kernel->blockX,
                                       .block_y = (uint16_t)kernel->blockY,
                                       .block_z = (uint16_t)kernel->blockZ,
                                       .registers = kernel->registersPerThread,
                                       .shared_memory = kernel->staticSharedMemory +
                                                        kernel->dynamicSharedMemory};
    return PUT_WORK(kernels, record);
}

static int32_t copy_kind(unsigned kind) {
    const char *name = "unknown";
    switch (kind) { /* a CUDA array is device memory */
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
        name = "host to device";
        break;
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
        name = "device to host";
        break;
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOA:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOA:
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOD:
        name = "device to device";
        break;
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
        name = "host to host";
        break;
    case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP:
        name = "peer to peer";
        break;
    default:
        break;
    }
    return rankscope_runtime.string(name);
}

static bool decode_copy(const copy_activity *copy) {
    struct rs_copies_record record = {
        GPU_WORK(copy), .kind = copy_kind(copy->copyKind), .bytes = (int64_t)copy->bytes,
        .pageable = (int8_t)(copy->srcKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE ||
                             copy->dstKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)};
    return PUT_WORK(copies, record);
}

static bool decode_peer_copy(const peer_copy_activity *copy) {
    struct rs_copies_record record = {GPU_WORK(copy), .kind = copy_kind(copy->copyKind),
                                      .bytes = (int64_t)copy->bytes};
    return PUT_WORK(copies, record);
}

/* It belongs to no stream and no call. One without times is no loss worth a gap. */
static void decode_migration(const migration_activity *pages) {
    bool to_device =
        pages->counterKind == CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD;
    if (!to_device &&
        pages->counterKind != CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH)
        return;
    struct rs_copies_record record = {
        SPAN(pages), .gpu = rs_device_number(to_device ? pages->dstId : pages->srcId),
        .stream = UINT32_MAX,
        .kind = rankscope_runtime.string(to_device ? RS_MIGRATION " to device"
                                                   : RS_MIGRATION " to host"),
        .bytes = (int64_t)pages->value};
    put(rs_table_copies, &record, WORK_SIZE(copies, record));
}

static bool decode_memset(const memset_activity *fill) {
    struct rs_memsets_record record = {GPU_WORK(fill), .bytes = (int64_t)fill->bytes};
    return PUT_WORK(memsets, record);
}

static bool decode_call(const CUpti_ActivityAPI *call) {
    struct rs_call_name name = rs_calls_name(call);
    saw_managed_memory |= name.effect == RS_MAKES_MANAGED_MEMORY;
    if (name.effect == RS_BEGINS_CAPTURE || name.effect == RS_ENDS_CAPTURE) {
        /* An end that fails because the capture was broken still ends it. */
        open_captures = name.effect == RS_BEGINS_CAPTURE ? open_captures + !call->returnValue
                                                         : RS_MAX(open_captures - 1, 0);
        captures_have_ended |= is_asked_of_captures && !open_captures;
        return true;
    }
    if (name.effect == RS_UNWANTED || (!call->start && call->end) || /* tracing began inside it */
        !rs_edges_hold((int64_t)call->start, (int64_t)call->end))
        return true;
    rs_edges_note_call(call->correlationId);
    if (call->threadId != last_thread)
        rankscope_runtime.note_thread((int)(last_thread = call->threadId));
    struct rs_cuda_calls_record record = {
        SPAN(call),
        .function = name.number,
        .correlation = call->correlationId,
        .thread = (int32_t)call->threadId,
        .result = (int32_t)call->returnValue,
        .by_mpi = (int8_t)rs_synchronizations_add_call(call, name.effect == RS_SYNCHRONISES)};
    RS_ASSERT_LAST_COLUMN(cuda_calls, by_mpi);
    return put(rs_table_cuda_calls, &record,
               record.result || record.by_mpi ? sizeof record : RS_SIZE_BEFORE(cuda_calls, result));
}

static bool decode(const void *activity, bool wants_work) {
    switch (((const CUpti_Activity *)activity)->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        count_kernel(activity);
        return !wants_work || decode_kernel(activity);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return !wants_work || decode_copy(activity);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return !wants_work || decode_peer_copy(activity);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return !wants_work || decode_memset(activity);
    case CUPTI_ACTIVITY_KIND_DRIVER:
    case CUPTI_ACTIVITY_KIND_RUNTIME:
        return decode_call(activity);
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
        rs_synchronizations_add_wait(activity);
        return true;
    case CUPTI_ACTIVITY_KIND_CUDA_EVENT:
        rs_synchronizations_add_event(activity);
        return true;
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
        decode_migration(activity);
        return true;
    default:
        return true; /* a kind that the application has enabled */
    }
}

rs_status rs_decode_buffer(const struct rs_activity_buffer *buffer, int64_t *invalid) {
    bool wants_work = rs_edges_begin_buffer(buffer->lent_edges, buffer->returned_edges);
    CUpti_Activity *activity = NULL;
    CUptiResult result = CUPTI_ERROR_MAX_LIMIT_REACHED;
    while (buffer->filled && (result = rs_cuda.cuptiActivityGetNextRecord(
                                  buffer->records, buffer->filled, &activity)) == CUPTI_SUCCESS)
        *invalid += !decode(activity, wants_work);
    /* An incomplete record ends the walk, and hides any that follow it. */
    *invalid += result == CUPTI_ERROR_INVALID_KIND;
    rs_status status = rs_edges_end_buffer(put, invalid);
    if (result == CUPTI_ERROR_MAX_LIMIT_REACHED || result == CUPTI_ERROR_INVALID_KIND)
        return status;
    return rs_cupti_check(result, "read its records");
}
