#include "cuda/control/waits.h"

#include "base/lock.h"
#include "base/numbers.h"
#include "base/text.h"
#include "cuda/control/calls.h"
#include "cuda/cupti/client.h"
#include "preload/interface.h"

/* Of the failed queries of one stream or event, a note is kept after this long, and then ever more
 * rarely. The analysis needs three to see a wait, and takes a pause of 2 ms for its end. */
#define FIRST_QUERY_PAUSE_NS (40 * RS_US)
#define LONGEST_QUERY_PAUSE_NS RS_MS

enum { NOWHERE = -1 };

/* The positions are those of the handles among the call's parameters. */
static const struct function {
    const char *stem;
    enum rs_wait_kind kind;
    int8_t stream_at, event_at;
    bool is_query;
} functions[] = {{"cuCtxSynchronize", RS_WAIT_FOR_CONTEXT, NOWHERE, NOWHERE, false},
                 {"cuStreamSynchronize", RS_WAIT_FOR_STREAM, 0, NOWHERE, false},
                 {"cuStreamQuery", RS_WAIT_FOR_STREAM, 0, NOWHERE, true},
                 {"cuEventSynchronize", RS_WAIT_FOR_EVENT, NOWHERE, 0, false},
                 {"cuEventQuery", RS_WAIT_FOR_EVENT, NOWHERE, 0, true},
                 {"cuStreamWaitEvent", RS_WAIT_STREAM_ON_EVENT, 0, 1, false},
                 {"cuEventRecord", RS_WAIT_EVENT_RECORD, 1, 0, false},
                 {"cuMemcpy", RS_WAIT_UNKNOWN, NOWHERE, NOWHERE, false},
                 {"cuMemset", RS_WAIT_UNKNOWN, NOWHERE, NOWHERE, false}};

static struct {
    struct call {
        const struct function *function;
        bool is_per_thread, names_context;
    } calls[RS_MOST_CALL_IDS];
    size_t most_notes;
    atomic_bool has_callbacks;

    rs_lock lock; /* for these two */
    rs_wait_notes notes;
    int64_t lost;
} waits;

static _Thread_local struct {
    uint32_t correlation; /* of the query under way */
    int64_t start_ns;
    /* Its failed queries of one handle. The first is kept back until it has a successor. */
    const void *handle;
    struct rs_wait_note first;
    int64_t due_ns, pause_ns;
} queries;

atomic_bool rs_waits_lack_memory;

size_t rs_waits_most_notes(void) {
    return waits.most_notes;
}

static void keep(struct rs_wait_note note) {
    rs_lock_take(&waits.lock);
    if (waits.notes.count >= waits.most_notes) {
        waits.lost++;
    } else if (rs_vector_push(&waits.notes, note) != RS_OK) {
        rs_waits_lack_memory = true;
        waits.lost++;
    }
    rs_lock_release(&waits.lock);
}

static void *parameter(const CUpti_CallbackData *data, int position) {
    return ((void *const *)data->functionParams)[position];
}

/* The call must have accepted the handles. An event's id is made of its address. */
static struct rs_wait_note describe(const struct call *call, const CUpti_CallbackData *data) {
    const struct function *function = call->function;
    struct rs_wait_note note = {data->correlationId, data->contextUid, UINT32_MAX, UINT32_MAX,
                                .kind = function->kind};
    if (call->names_context && parameter(data, 0))
        rs_cuda.cuptiGetContextId(parameter(data, 0), &note.context);
    if (function->event_at != NOWHERE)
        note.event = (uint32_t)((uintptr_t)parameter(data, function->event_at) / 8 % UINT32_MAX);
    if (function->stream_at == NOWHERE)
        return note;
    CUstream stream = parameter(data, function->stream_at);
    if (rs_cuda.cuptiGetStreamIdEx(data->context, stream, call->is_per_thread, &note.stream) ==
        CUPTI_SUCCESS)
        return note;
    CUcontext owner; /* the stream is another GPU's than the current one's */
    if (rs_cuda.cuStreamGetCtx(stream, &owner) == CUDA_SUCCESS) {
        rs_cuda.cuptiGetContextId(owner, &note.context);
        rs_cuda.cuptiGetStreamIdEx(owner, stream, call->is_per_thread, &note.stream);
    }
    return note;
}

static int64_t now_ns(void) {
    uint64_t time_ns = 0;
    rs_cuda.cuptiGetTimestamp(&time_ns);
    return (int64_t)time_ns;
}

static struct rs_wait_note describe_query(const struct call *call, const CUpti_CallbackData *data) {
    struct rs_wait_note note = describe(call, data);
    note.start_ns = queries.start_ns;
    note.end_ns = now_ns();
    return note;
}

/* A query that stands alone waits for nothing, and neither do those that go round many events. */
static void end_query(const struct call *call, const CUpti_CallbackData *data, CUresult result) {
    const void *handle = parameter(data, 0) ? parameter(data, 0) : data->context;
    bool goes_on = result == CUDA_ERROR_NOT_READY, is_repeated = handle == queries.handle;
    queries.handle = goes_on ? handle : NULL;
    if (goes_on && !is_repeated) {
        queries.first = describe_query(call, data);
        queries.pause_ns = FIRST_QUERY_PAUSE_NS;
        queries.due_ns = queries.start_ns + queries.pause_ns;
    }
    bool is_last = result == CUDA_SUCCESS;
    if (!is_repeated || !(goes_on || is_last) ||
        (queries.start_ns < queries.due_ns && (goes_on || queries.first.start_ns)))
        return;
    if (queries.first.start_ns)
        keep(queries.first);
    queries.first.start_ns = 0;
    keep(describe_query(call, data));
    queries.pause_ns = RS_MIN(2 * queries.pause_ns, LONGEST_QUERY_PAUSE_NS);
    queries.due_ns = queries.start_ns + queries.pause_ns;
}

/* That only shapes a graph. The legacy stream cannot be captured. */
static bool is_captured(const struct call *call, const CUpti_CallbackData *data) {
    if (call->function->stream_at == NOWHERE || call->function->event_at == NOWHERE)
        return false;
    CUstream stream = parameter(data, call->function->stream_at);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    stream = !stream && call->is_per_thread ? CU_STREAM_PER_THREAD : stream;
    CUstreamCaptureStatus capture;
    return stream && rs_cuda.cuStreamIsCapturing(stream, &capture) == CUDA_SUCCESS &&
           capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

void rs_waits_note_call(CUpti_CallbackId id, const CUpti_CallbackData *data) {
    const struct call *call = id < RS_MOST_CALL_IDS ? &waits.calls[id] : NULL;
    if (!call || !call->function || !waits.has_callbacks)
        return;
    bool is_query = call->function->is_query;
    if (data->callbackSite == CUPTI_API_ENTER) {
        if (rankscope_runtime.state() != RS_RECORDING)
            return;
        bool is_in_mpi = rankscope_runtime.is_in_mpi();
        queries.correlation = data->correlationId;
        queries.start_ns = is_query && !is_in_mpi ? now_ns() : 0;
        if (is_in_mpi && !is_query)
            keep((struct rs_wait_note){data->correlationId, .kind = RS_WAIT_INSIDE_MPI});
        return;
    }
    CUresult result = *(const CUresult *)data->functionReturnValue;
    if (queries.correlation != data->correlationId || !call->function->kind)
        return;
    if (is_query && queries.start_ns)
        end_query(call, data, result);
    else if (!is_query && result == CUDA_SUCCESS && !is_captured(call, data))
        keep(describe(call, data));
}

/* Without those of events, the analysis infers from the times what waited for one. */
static void enable_records(void) {
    rs_cuda.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION);
    if (!rs_cuda.times_events)
        rs_cuda.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CUDA_EVENT);
}

void rs_waits_start(int64_t buffer_bytes) {
    waits.most_notes = (size_t)buffer_bytes / sizeof(CUpti_ActivityAPI);
    rs_status status = rs_client_subscribe_for_now();
    for (CUpti_CallbackId id = 1; id < RS_MOST_CALL_IDS && status == RS_OK; id++) {
        const char *name = rs_calls_driver_name(id);
        for (size_t i = 0; name && i < RS_COUNT_OF(functions); i++) {
            if (!rs_text_begins_with_any(name, &functions[i].stem, 1))
                continue;
            waits.calls[id] = (struct call){&functions[i], strstr(name, "_ptsz"),
                                            strcmp(name, "cuCtxSynchronize_v2") == 0};
            status = rs_client_enable(CUPTI_CB_DOMAIN_DRIVER_API, id);
        }
    }
    waits.has_callbacks = status == RS_OK;
    if (!waits.has_callbacks)
        enable_records();
}

bool rs_waits_release_subscription(void) {
    if (!rs_client_release())
        return false;
    if (atomic_exchange(&waits.has_callbacks, false))
        enable_records();
    return true;
}

int64_t rs_waits_take(rs_wait_notes *notes) {
    rs_wait_notes empty = {notes->items, 0, notes->capacity};
    rs_lock_take(&waits.lock);
    *notes = waits.notes;
    waits.notes = empty;
    int64_t lost = waits.lost;
    waits.lost = 0;
    rs_lock_release(&waits.lock);
    return lost;
}

void rs_waits_stop(void) {
    if (atomic_exchange(&waits.has_callbacks, false))
        return;
    rs_cuda.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION);
    rs_cuda.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CUDA_EVENT);
}
