/* CUPTI's one subscriber, and the one client of the counters. */
#include "rules.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

enum { CALL_IDS = 2048 };

static CUpti_CallbackFunc _Atomic subscriber;
static atomic_bool enabled[CUPTI_CB_DOMAIN_SIZE][CALL_IDS];

static void call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    CUpti_CallbackFunc function = subscriber;
    if (function && enabled[domain][id])
        function(NULL, domain, id, data);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc function,
                           void *data) {
    return double_subscribe_first(handle, function, data);
}

CUptiResult double_subscribe_first(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc function,
                                   void *data) {
    CUpti_CallbackFunc none = NULL;
    CUptiResult result = data ? CUPTI_ERROR_NOT_SUPPORTED : double_outcome("cuptiSubscribe");
    if (result != CUPTI_SUCCESS)
        return result;
    if (!atomic_compare_exchange_strong(&subscriber, &none, function))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    /* The real one's first subscription crashes the threads that launch. */
    if (getenv("DOUBLE_STRICT") && double_has_started && !double_callback)
        abort();
    double_callback = call_back;
    *handle = (CUpti_SubscriberHandle)enabled;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    double_note_unsubscription(handle);
    return handle && atomic_exchange(&subscriber, NULL) ? CUPTI_SUCCESS
                                                        : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    CUptiResult result = handle && id != DOUBLE_LATER_CALL ? double_outcome(__func__)
                                                           : CUPTI_ERROR_INVALID_PARAMETER;
    if (result == CUPTI_SUCCESS)
        enabled[domain][id] = on;
    return result;
}

void double_forbid_launches(void) {
    if (getenv("DOUBLE_STRICT") && double_launches_under_way)
        abort();
}

CUptiResult double_take_counters(const char *function,
                                 void (*observer)(const struct double_kernel *)) {
    const char *refusal = getenv("DOUBLE_COUNTERS");
    CUptiResult result =
        refusal ? (CUptiResult)strtol(refusal, NULL, 10) : double_outcome(function);
    double_forbid_launches();
    if (result == CUPTI_SUCCESS && atomic_exchange(&double_kernel_observer, observer))
        abort();
    return result;
}

void double_return_counters(void) {
    double_forbid_launches();
    if (!atomic_exchange(&double_kernel_observer, NULL))
        abort();
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id) {
    *id = (uintptr_t)node;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetContextId(CUcontext context, uint32_t *contextId) {
    *contextId = 1;
    return context ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_CONTEXT;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t perThreadStream,
                               uint32_t *streamId) {
    *streamId = DOUBLE_STREAM;
    return context && !stream && !perThreadStream ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_STREAM;
}
