#include "cuda/control/calls.h"

#include "base/map.h"
#include "base/text.h"
#include "format/cuda_calls.h"
#include "preload/interface.h"

#include <stdatomic.h>
#include <stdio.h>

static atomic_bool has_begun, are_on;

struct api {
    CUpti_ActivityKind kind;
    CUpti_CallbackDomain domain;
    const char *prefix;
    rs_call_switch *const *switch_one;
    CUpti_CallbackId rare_call;
};

/* Both are needed: CUPTI makes no record of the driver calls inside a runtime call. */
static const struct api driver = {CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API, "cu",
                                  &rs_cuda.cuptiActivityEnableDriverApi,
                                  CUPTI_DRIVER_TRACE_CBID_cuProfilerStart};
static const struct api runtime = {CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API, "cuda",
                                   &rs_cuda.cuptiActivityEnableRuntimeApi,
                                   CUPTI_RUNTIME_TRACE_CBID_cudaProfilerStart_v4000};

/* NULL for an unused id. From CUDA 13 on, <<< >>> calls __cudaLaunchKernel. */
static const char *name_of(const struct api *api, CUpti_CallbackId id) {
    const char *name = NULL;
    if (rs_cuda.cuptiGetCallbackName(api->domain, id, &name) != CUPTI_SUCCESS || !name)
        return NULL;
    return name + strspn(name, "_");
}

static bool is_traced(const struct api *api, const char *name) {
    return name && strncmp(name, api->prefix, strlen(api->prefix)) == 0 &&
           rs_is_recorded_cuda_call(name + strlen(api->prefix));
}

const char *rs_calls_driver_name(CUpti_CallbackId driver_call) {
    return name_of(&driver, driver_call);
}

bool rs_calls_gives_work(CUpti_CallbackId driver_call) {
    static const char *const stems[] = {"cuLaunch", "cuMemcpy", "cuMemset"};
    const char *name = name_of(&driver, driver_call);
    return name && rs_text_begins_with_any(name, stems, RS_COUNT_OF(stems));
}

/* A CUPTI that is newer than the driver names calls which that lacks, and refuses them. */
static rs_status switch_each(const struct api *api, bool on) {
    bool has_traced = false;
    for (CUpti_CallbackId id = 1; id < RS_MOST_CALL_IDS; id++) {
        CUptiResult result = is_traced(api, name_of(api, id)) ? (*api->switch_one)(id, on)
                                                              : CUPTI_ERROR_INVALID_PARAMETER;
        has_traced |= result == CUPTI_SUCCESS;
        if (result != CUPTI_ERROR_INVALID_PARAMETER &&
            rs_cupti_check(result, "trace CUDA calls") != RS_OK)
            return RS_FAILED;
    }
    return has_traced ? RS_OK : rs_fail("CUPTI could not name any CUDA call");
}

/* Once the whole kind has been on, CUPTI looks at every call for good, even at those that are
 * switched off again. That triples the cost of a trace, but early 12.x has no other way. */
static rs_status trace(const struct api *api) {
    return *api->switch_one
               ? switch_each(api, true)
               : rs_cupti_check(rs_cuda.cuptiActivityEnable(api->kind), "trace CUDA calls");
}

static void stop(const struct api *api) {
    if (!*api->switch_one)
        rs_cuda.cuptiActivityDisable(api->kind);
    else if (switch_each(api, false) == RS_OK)
        (*api->switch_one)(api->rare_call, false);
}

/* Once CUDA has started, switching single calls on has no effect while all are off. */
static rs_status prepare(const struct api *api) {
    return *api->switch_one
               ? rs_cupti_check((*api->switch_one)(api->rare_call, true), "trace CUDA calls")
               : RS_OK;
}

rs_status rs_calls_prepare(void) {
    return prepare(&driver) == RS_OK ? prepare(&runtime) : RS_FAILED;
}

rs_status rs_calls_trace(void) {
    if (atomic_exchange(&has_begun, true))
        return RS_OK;
    are_on = trace(&driver) == RS_OK && trace(&runtime) == RS_OK;
    return are_on ? RS_OK : RS_FAILED;
}

bool rs_calls_are_traced(void) {
    return are_on;
}

void rs_calls_stop(void) {
    stop(&driver);
    stop(&runtime);
}

bool rs_calls_probe(void) {
    int version;
    rs_call_switch *switch_one = rs_cuda.cuptiActivityEnableDriverApi;
    if (!are_on || (switch_one &&
                    switch_one(CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion, true) != CUPTI_SUCCESS))
        return false;
    bool made = rs_cuda.cuDriverGetVersion(&version) == CUDA_SUCCESS;
    if (switch_one)
        switch_one(CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion, false);
    return made;
}

struct rs_call_name rs_calls_name(const CUpti_ActivityAPI *call) {
    static struct rs_map names;
    struct rs_map_slot *slot = rs_map_insert(&names, (uint64_t)call->kind << 32 | call->cbid);
    if (slot && slot->value.number)
        return (struct rs_call_name){slot->value.halves[0],
                                     (enum rs_call_effect)slot->value.halves[1]};
    const struct api *api = call->kind == driver.kind ? &driver : &runtime;
    const char *name = name_of(api, call->cbid);
    char stem[128] = "unknown";
    if (name)
        snprintf(stem, sizeof stem, "%.*s", (int)strcspn(name, "_"), name);
    struct rs_call_name found = {rankscope_runtime.string(stem),
                                 name && !is_traced(api, name)  ? RS_UNWANTED
                                 : strstr(stem, "BeginCapture") ? RS_BEGINS_CAPTURE
                                 : strstr(stem, "EndCapture")   ? RS_ENDS_CAPTURE
                                 : strstr(stem, "Event") || strstr(stem, "Synchronize")
                                     ? RS_SYNCHRONISES
                                 : strstr(stem, "Managed") ? RS_MAKES_MANAGED_MEMORY
                                                           : RS_NO_EFFECT};
    if (slot)
        slot->value = (union rs_word){.halves = {found.number, (int32_t)found.effect}};
    return found;
}
