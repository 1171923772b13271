/* The records and the callbacks that the driver gives to CUPTI. */
#include "driver.h"

#include <string.h>
#include <unistd.h>

void (*_Atomic double_observer)(const union double_record *record);
void (*_Atomic double_callback)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);

atomic_uint driver_correlations;
_Thread_local void *driver_first_parameter;
_Thread_local CUresult driver_result;

void driver_emit(uint64_t end, union double_record record) {
    record.later.done_ns = end ? (int64_t)end - driver_wall_lead_ns() : 0;
    void (*observer)(const union double_record *) = double_observer;
    if (observer)
        observer(&record);
}

void driver_emit_call(CUpti_ActivityKind api, CUpti_CallbackId id, uint32_t correlation,
                      uint64_t start) {
    driver_emit(0, (union double_record){.call = {.kind = api,
                                                  .cbid = id,
                                                  .start = start,
                                                  .end = double_now(),
                                                  .threadId = (uint32_t)gettid(),
                                                  .correlationId = correlation}});
}

/* A call through the atomic pointer itself would read it plainly. */
static void tell_subscriber(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    void (*callback)(CUpti_CallbackDomain, CUpti_CallbackId, const void *) = double_callback;
    if (callback)
        callback(domain, id, data);
}

void driver_call_back(CUpti_CallbackId id, CUpti_ApiCallbackSite site, uint32_t correlation,
                      const char *symbol) {
    if (site == CUPTI_API_ENTER && symbol && strcmp(symbol, "unannounced") == 0)
        return;
    /* The default stream, also if read as a graph's. */
    cuLaunchKernel_params parameters = {.f = driver_first_parameter};
    CUpti_CallbackData data = {site,
                               "",
                               &parameters,
                               &driver_result,
                               symbol,
                               driver_context(driver_ordinal),
                               (uint32_t)driver_ordinal + 1,
                               .correlationId = correlation};
    tell_subscriber(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

void driver_call_back_twice(CUpti_CallbackId id) {
    uint32_t correlation = ++driver_correlations;
    driver_call_back(id, CUPTI_API_ENTER, correlation, NULL);
    if (id == CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2 ||
        id == CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture)
        driver_is_capturing = id != CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture;
    driver_call_back(id, CUPTI_API_EXIT, correlation, NULL);
}

void driver_tell_of_resource(CUpti_CallbackIdResource id, void *descriptor) {
    CUpti_ResourceData data = {driver_context(0), .resourceDescriptor = descriptor};
    tell_subscriber(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}
