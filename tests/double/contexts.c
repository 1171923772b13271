/* Contexts and their modules. Each GPU has one context. */
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>

_Thread_local int driver_ordinal;

static int64_t contexts[MOST_GPUS];

CUcontext driver_context(int ordinal) {
    return (CUcontext)&contexts[ordinal];
}

int driver_ordinal_of(CUcontext context) {
    return (int)((int64_t *)context - contexts);
}

void double_set_device(int ordinal) {
    driver_ordinal = ordinal;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = driver_context(device);
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    return context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    return cuCtxSetCurrent(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    *context = NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    *device = driver_ordinal;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = driver_context(driver_ordinal);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long *ctxId) {
    *ctxId = (unsigned long long)driver_ordinal;
    return ctx ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx) {
    (void)hStream;
    return cuCtxGetCurrent(pctx);
}

void double_destroy_context(void) {
    driver_tell_of_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, NULL);
    if (double_kernel_observer)
        abort();
}

void double_switch_profiler(bool on) {
    driver_call_back_twice(on ? CUPTI_DRIVER_TRACE_CBID_cuProfilerStart
                              : CUPTI_DRIVER_TRACE_CBID_cuProfilerStop);
}

static char binary[256];
static CUpti_ModuleResourceData module = {0, 0, binary};

void double_load_module(const char *source) {
    module.moduleId++;
    module.cubinSize = (size_t)snprintf(binary, sizeof binary, "%.200s%c.debug_line", source, 0);
    driver_tell_of_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, &module);
}

void double_profile_module(void) {
    driver_tell_of_resource(CUPTI_CBID_RESOURCE_MODULE_PROFILED, &module);
}
