/* Keeps CUPTI's rules, and aborts where the real one would hang or crash. */
#include "rules.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REFUSAL_IS_SAFE_FROM = 27, KINDS = 256, CALL_IDS = 2048 };

struct buffer {
    struct buffer *next;
    uint8_t *records;
    size_t size, filled;
};

static struct {
    pthread_mutex_t lock; /* checks errors, so that a call from a callback is caught */
    CUpti_BuffersCallbackRequestFunc request;
    CUpti_BuffersCallbackCompleteFunc complete;
    bool kinds[KINDS], driver_calls[CALL_IDS], runtime_calls[CALL_IDS];
    struct buffer *oldest, *newest;
    size_t dropped;
    const uint64_t *forced; /* the last buffer of a forced flush, and its first word */
    uint64_t forced_word;
} cupti = {.lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP};

static void lock(void) {
    if (pthread_mutex_lock(&cupti.lock) != 0 ||
        (cupti.forced && *cupti.forced != cupti.forced_word))
        abort();
}

static void unlock(void) {
    pthread_mutex_unlock(&cupti.lock);
}

CUptiResult double_outcome(const char *function) {
    static atomic_long calls;
    const char *failing = getenv("DOUBLE_FAIL");
    if (!failing)
        return CUPTI_SUCCESS;
    if (strcmp(failing, function) != 0 && ++calls != strtol(failing, NULL, 10))
        return CUPTI_SUCCESS;
    if (symlink(function, "failed") != 0 && errno != EEXIST)
        abort();
    return CUPTI_ERROR_UNKNOWN;
}

static uint32_t version(void) {
    const char *text = getenv("DOUBLE_VERSION");
    return text ? (uint32_t)strtoul(text, NULL, 10) : CUPTI_API_VERSION;
}

/* Returns whether any record's work is still running; with `erase`, those lose their times. */
static bool find_running(const struct buffer *buffer, bool erase) {
    bool found = false;
    int64_t now = double_steady_ns();
    union double_record *records = (union double_record *)buffer->records;
    for (size_t i = 0; i < buffer->filled / sizeof *records; i++) {
        if (records[i].later.done_ns <= now)
            continue;
        found = true;
        if (erase && records[i].kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            records[i].kernel.start = records[i].kernel.end = 0;
        else if (erase)
            records[i].copy.start = records[i].copy.end = 0;
    }
    return found;
}

static void deliver(bool forced) {
    for (struct buffer *buffer; (buffer = cupti.oldest);) {
        if (find_running(buffer, forced) && !forced)
            return;
        cupti.oldest = buffer->next;
        if (!cupti.oldest)
            cupti.newest = NULL;
        if (forced && getenv("DOUBLE_STRICT")) { /* a thread may still be writing a record there */
            cupti.forced = (const uint64_t *)buffer->records;
            cupti.forced_word = *cupti.forced;
        }
        cupti.complete(NULL, 0, buffer->records, buffer->size, buffer->filled);
        free(buffer);
    }
}

static struct buffer *buffer_with_room(void) {
    if (cupti.newest && cupti.newest->size - cupti.newest->filled >= sizeof(union double_record))
        return cupti.newest;
    deliver(false);
    struct buffer *buffer = calloc(1, sizeof *buffer);
    size_t most_records = 0;
    cupti.request(&buffer->records, &buffer->size, &most_records);
    if (!buffer->records) {
        if (version() < REFUSAL_IS_SAFE_FROM)
            abort();
        free(buffer);
        return NULL;
    }
    if ((uintptr_t)buffer->records % 8 != 0)
        abort();
    *(cupti.newest ? &cupti.newest->next : &cupti.oldest) = buffer;
    return cupti.newest = buffer;
}

static bool *calls_of(CUpti_ActivityKind kind) {
    return kind == CUPTI_ACTIVITY_KIND_DRIVER    ? cupti.driver_calls
           : kind == CUPTI_ACTIVITY_KIND_RUNTIME ? cupti.runtime_calls
                                                 : NULL;
}

static void observe(const union double_record *record) {
    lock();
    const bool *calls = calls_of(record->kind);
    if (calls ? calls[record->call.cbid] : cupti.kinds[record->kind]) {
        struct buffer *buffer = buffer_with_room();
        if (buffer) {
            memcpy(buffer->records + buffer->filled, record, sizeof *record);
            buffer->filled += sizeof *record;
        }
        cupti.dropped += !buffer;
    }
    unlock();
}

static bool is_work(CUpti_ActivityKind kind) {
    return kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || kind == CUPTI_ACTIVITY_KIND_MEMCPY ||
           kind == CUPTI_ACTIVITY_KIND_MEMSET;
}

bool double_traces(CUpti_ActivityKind kind) {
    lock();
    bool is_on = cupti.kinds[kind];
    unlock();
    return is_on;
}

static CUptiResult set_kind(const char *function, CUpti_ActivityKind kind, bool on) {
    if (is_work(kind))
        double_forbid_launches();
    lock();
    CUptiResult result = double_outcome(function);
    if (result == CUPTI_SUCCESS)
        cupti.kinds[kind] = on;
    if (result == CUPTI_SUCCESS && calls_of(kind))
        memset(calls_of(kind), on, CALL_IDS);
    unlock();
    return result;
}

/* After the start, the first cannot be switched on by itself. */
static CUptiResult set_call(const char *function, bool *calls, CUpti_CallbackId id, bool on) {
    lock();
    CUptiResult result = double_outcome(function);
    if (result == CUPTI_SUCCESS)
        calls[id] = on && (!double_has_started || memchr(calls, true, CALL_IDS));
    unlock();
    return result;
}

CUptiResult double_switch_kind(CUpti_ActivityKind kind, bool on) {
    if (on && is_work(kind) && double_kernel_observer && double_has_started)
        return CUPTI_ERROR_NOT_COMPATIBLE;
    return set_kind(on ? "cuptiActivityEnable" : "cuptiActivityDisable", kind, on);
}

CUptiResult double_switch_call(bool is_drivers, CUpti_CallbackId id, bool on) {
    if (id == DOUBLE_LATER_CALL)
        return CUPTI_ERROR_INVALID_PARAMETER;
    return is_drivers ? set_call("cuptiActivityEnableDriverApi", cupti.driver_calls, id, on)
                      : set_call("cuptiActivityEnableRuntimeApi", cupti.runtime_calls, id, on);
}

#define UNLESS_REFUSED(call) (double_refuses_old_functions() ? CUPTI_ERROR_NOT_COMPATIBLE : (call))

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    return UNLESS_REFUSED(double_switch_kind(kind, true));
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    return UNLESS_REFUSED(double_switch_kind(kind, false));
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t enable) {
    return UNLESS_REFUSED(double_switch_call(true, id, enable));
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t enable) {
    return UNLESS_REFUSED(double_switch_call(false, id, enable));
}

_Atomic bool double_has_used_old_functions;

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
    double_has_used_old_functions = true;
    return UNLESS_REFUSED(double_register_callbacks(request, complete));
}

CUptiResult double_register_callbacks(CUpti_BuffersCallbackRequestFunc request,
                                      CUpti_BuffersCallbackCompleteFunc complete) {
    lock();
    CUptiResult result = double_outcome("cuptiActivityRegisterCallbacks");
    if (result == CUPTI_SUCCESS) {
        cupti.request = request;
        cupti.complete = complete;
        double_observer = observe;
    }
    unlock();
    return result;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    lock();
    CUptiResult result = double_outcome(__func__);
    if (result == CUPTI_SUCCESS)
        deliver(flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    unlock();
    return result;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t filled, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(union double_record) : buffer;
    if (next >= buffer + filled)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return double_outcome(__func__);
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped) {
    (void)context, (void)stream;
    lock();
    CUptiResult result = double_outcome(__func__);
    if (result == CUPTI_SUCCESS) {
        *dropped = cupti.dropped;
        cupti.dropped = 0;
    }
    unlock();
    return result;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *size,
                                      void *value) {
    (void)attribute;
    return size && *size && value ? double_outcome(__func__) : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult
cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *counters,
                                           uint32_t count) {
    return count && counters->enable ? double_outcome(__func__) : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
    return type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM ? double_outcome(__func__)
                                                        : CUPTI_ERROR_NOT_SUPPORTED;
}

CUptiResult cuptiGetVersion(uint32_t *result) {
    *result = version();
    return double_outcome(__func__);
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
    CUptiResult result = double_outcome(__func__);
    if (result == CUPTI_SUCCESS)
        *timestamp = double_now();
    return result;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
    *text = result == CUPTI_ERROR_UNKNOWN ? "CUPTI_ERROR_UNKNOWN" : "CUPTI_ERROR_OTHER";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    static const char *const driver_names[CALL_IDS] = {
        [CUPTI_DRIVER_TRACE_CBID_cuInit] = "cuInit",
        [DOUBLE_LATER_CALL] = "cuMemcpyOfALaterDriver",
        [CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion] = "cuDriverGetVersion",
        [CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx] = "cuLaunchKernelEx",
        [CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel] = "cuLaunchKernel",
        [CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent] = "cuStreamWaitEvent",
        [CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch] = "cuGraphLaunch",
        [CUPTI_DRIVER_TRACE_CBID_cuEventRecord] = "cuEventRecord",
        [CUPTI_DRIVER_TRACE_CBID_cuEventQuery] = "cuEventQuery",
        [CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2] = "cuStreamBeginCapture_v2",
        [CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture] = "cuStreamEndCapture",
        [CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged] = "cuMemAllocManaged",
        [CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2] = "cuMemcpyHtoDAsync_v2",
        [CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize] = "cuCtxSynchronize"};
    static const char *const runtime_names[CALL_IDS] = {
        [CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000] = "cudaLaunchKernel_v7000"};
    const char *const *names = domain == CUPTI_CB_DOMAIN_DRIVER_API ? driver_names : runtime_names;
    if (id >= CALL_IDS || !names[id])
        return CUPTI_ERROR_INVALID_PARAMETER;
    CUptiResult result = double_outcome(__func__);
    if (result == CUPTI_SUCCESS)
        *name = names[id];
    return result;
}
