/* The driver's start, and the GPUs and memory that it claims to have. */
#include "driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Atomic bool double_has_started;

static _Alignas(4096) char device_memory[4096];

static const char *gpu_digits(void) {
    const char *digits = getenv("DOUBLE_GPUS");
    return digits ? digits : "0";
}

CUresult cuInit(unsigned flags) {
    (void)flags;
    const char *error = getenv("DOUBLE_INIT_ERROR");
    if (error)
        return (CUresult)strtol(error, NULL, 10);
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *injection = path ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize)(void) = injection ? dlsym(injection, "InitializeInjection") : NULL;
    double_has_started = !initialize || initialize();
    return double_has_started ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

CUresult cuDriverGetVersion(int *version) {
    *version = CUDA_VERSION;
    driver_emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion,
                     ++driver_correlations, double_now());
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = (int)strlen(gpu_digits());
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return (size_t)ordinal < strlen(gpu_digits()) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    memset(uuid, (gpu_digits()[device] - '0') * 0x11, sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    (void)device;
    snprintf(name, (size_t)size, "test double");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *bus, int size, CUdevice device) {
    snprintf(bus, (size_t)size, "0000:0%c:00.0", gpu_digits()[device]);
    return CUDA_SUCCESS;
}

void *double_device_memory(void) {
    return device_memory;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    (void)bytes;
    *address = (CUdeviceptr)device_memory;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **results,
                                CUdeviceptr address) {
    if (count != 1 || *attributes != CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        return CUDA_ERROR_NOT_SUPPORTED;
    *(unsigned *)results[0] =
        address - (CUdeviceptr)device_memory < sizeof device_memory ? CU_MEMORYTYPE_DEVICE : 0;
    return CUDA_SUCCESS;
}
