/* Events, and the host's waits for the GPU. */
#include "driver.h"

#include <stdlib.h>

/* An event is the time at which it is reached. */
CUresult cuEventCreate(CUevent *event, unsigned flags) {
    (void)flags;
    int64_t *time_ns = calloc(1, sizeof *time_ns);
    *event = (CUevent)time_ns;
    return *event ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventQuery(CUevent event) {
    return double_steady_ns() < *(int64_t *)event ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
    free(event);
    return CUDA_SUCCESS;
}

/* The first version, which every driver has. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *ms, CUevent begin, CUevent end);
CUresult cuEventElapsedTime(float *ms, CUevent begin, CUevent end) {
    *ms = (float)(*(int64_t *)end - *(int64_t *)begin) / 1e6F;
    return cuEventQuery(end);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    (void)stream;
    if (driver_is_capturing)
        abort();
    int64_t idle_ns = driver_idle_from(driver_ordinal), now_ns = double_steady_ns();
    *(int64_t *)event = idle_ns > now_ns ? idle_ns : now_ns;
    return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
    if (driver_is_capturing)
        abort();
    *(int64_t *)event =
        driver_awaits_release ? INT64_MAX : driver_idle_from(driver_ordinal_of(context));
    return CUDA_SUCCESS;
}

// NOLINTBEGIN(performance-no-int-to-ptr)
static void tell_of_event(CUpti_CallbackId id, CUpti_ApiCallbackSite site, uint32_t correlation,
                          uint32_t event) {
    driver_first_parameter = (void *)((uintptr_t)event * 8);
    driver_call_back(id, site, correlation, NULL);
    driver_first_parameter = NULL;
}
// NOLINTEND(performance-no-int-to-ptr)

/* As for a call of the driver's own, the record is complete before the subscriber hears of its end.
 */
void double_record_event(uint32_t event) {
    uint32_t correlation = ++driver_correlations;
    tell_of_event(CUPTI_DRIVER_TRACE_CBID_cuEventRecord, CUPTI_API_ENTER, correlation, event);
    uint64_t called = double_now();
    if (!driver_is_capturing)
        driver_emit(0, (union double_record){.event = {CUPTI_ACTIVITY_KIND_CUDA_EVENT, correlation,
                                                       .contextId = 1, .streamId = DOUBLE_STREAM,
                                                       .eventId = event}});
    driver_emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuEventRecord, correlation,
                     called);
    tell_of_event(CUPTI_DRIVER_TRACE_CBID_cuEventRecord, CUPTI_API_EXIT, correlation, event);
}

bool double_query_event(uint32_t event) {
    uint32_t correlation = ++driver_correlations;
    tell_of_event(CUPTI_DRIVER_TRACE_CBID_cuEventQuery, CUPTI_API_ENTER, correlation, event);
    bool is_done = double_steady_ns() >= driver_idle_from(driver_ordinal);
    driver_result = is_done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
    tell_of_event(CUPTI_DRIVER_TRACE_CBID_cuEventQuery, CUPTI_API_EXIT, correlation, event);
    driver_result = CUDA_SUCCESS;
    return is_done;
}

CUresult cuStreamQuery(CUstream stream) {
    (void)stream;
    if (driver_is_capturing)
        abort();
    return double_steady_ns() < driver_idle_from(driver_ordinal) ? CUDA_ERROR_NOT_READY
                                                                 : CUDA_SUCCESS;
}

void double_synchronize(int ordinal) {
    int earlier = driver_ordinal;
    driver_ordinal = ordinal;
    cuCtxSynchronize();
    driver_ordinal = earlier;
}

CUresult cuCtxSynchronize(void) {
    int ordinal = driver_ordinal;
    uint64_t called = double_now();
    uint32_t correlation = ++driver_correlations;
    driver_call_back(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, CUPTI_API_ENTER, correlation, NULL);
    double_await_gpu(ordinal);
    driver_call_back(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, CUPTI_API_EXIT, correlation, NULL);
    driver_emit(0, (union double_record){
                       .wait = {.kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
                                .type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE,
                                .start = called,
                                .end = double_now(),
                                .correlationId = correlation,
                                .contextId = (uint32_t)ordinal + 1,
                                .streamId = UINT32_MAX,
                                .cudaEventId = UINT32_MAX}});
    driver_emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize,
                     correlation, called);
    return CUDA_SUCCESS;
}
