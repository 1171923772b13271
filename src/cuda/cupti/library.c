#include "cuda/cupti/library.h"

#include "base/numbers.h"
#include "base/text.h"
#include "system/libraries.h"

#include <dlfcn.h>
#include <stdlib.h>

struct rs_cuda rs_cuda;

static void *open_in_toolkit(const char *root, const char *name) {
    static const char *const folders[] = {"lib64", "extras/CUPTI/lib64", "lib"};
    void *library = NULL;
    for (size_t i = 0; root && !library && i < RS_COUNT_OF(folders); i++) {
        char *path = rs_text_format("%s/%s/%s", root, folders[i], name);
        library = path ? dlopen(path, RTLD_LAZY) : NULL;
        free(path);
    }
    return library;
}

/* A CUPTI of a later major version than the driver's does not work. */
static void *open_toolkit_cupti(int version) {
    const char *roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), RS_CUDA_ROOT,
                           "/usr/local/cuda"};
    void *library = NULL;
    for (int major = version / 1000; !library && major >= 12; major--) {
        char *name = rs_text_format("libcupti.so.%d", major);
        library = name ? dlopen(name, RTLD_LAZY) : NULL;
        for (size_t i = 0; name && !library && i < RS_COUNT_OF(roots); i++)
            library = open_in_toolkit(roots[i], name);
        free(name);
    }
    return library;
}

#define SYMBOL(name) {#name, &rs_cuda.name},

rs_status rs_cuda_open(const char *preferred) {
    const struct rs_symbol driver_symbols[] = {RS_DRIVER_FUNCTIONS(SYMBOL)};
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!driver)
        return rs_fail("the process has not loaded libcuda.so.1");
    const char *missing = rs_library_bind(driver, driver_symbols, RS_COUNT_OF(driver_symbols));
    if (missing)
        return rs_fail("the CUDA driver is too old: it lacks %s", missing);
    rs_cuda.driver = driver;
    rs_cuda.record_context = dlsym(driver, "cuCtxRecordEvent");
    int version = 0;
    return rs_cupti_open(
        preferred, rs_cuda.cuDriverGetVersion(&version) == CUDA_SUCCESS ? version : CUDA_VERSION);
}

rs_status rs_cupti_open(const char *preferred, int driver_version) {
    const struct rs_symbol cupti_symbols[] = {RS_CUPTI_FUNCTIONS(SYMBOL)};
    void *cupti = rs_library_with("cuptiActivityGetNextRecord");
    if (!cupti && preferred && !(cupti = dlopen(preferred, RTLD_LAZY)))
        return rs_fail("cannot load CUPTI: %s", dlerror());
    if (!cupti && !(cupti = open_toolkit_cupti(driver_version)))
        return rs_fail("libcupti.so was not found; name it with --cupti");
    rs_cuda.cupti = cupti;
    const char *missing = rs_library_bind(cupti, cupti_symbols, RS_COUNT_OF(cupti_symbols));
    if (missing)
        return rs_fail("this is no usable CUPTI: it lacks %s", missing);
    rs_cuda.cuptiActivityEnableDriverApi = dlsym(cupti, "cuptiActivityEnableDriverApi");
    rs_cuda.cuptiActivityEnableRuntimeApi = dlsym(cupti, "cuptiActivityEnableRuntimeApi");
    rs_cuda.configure_migrations = dlsym(cupti, "cuptiActivityConfigureUnifiedMemoryCounter");

    if (rs_cupti_check(rs_cuda.cuptiGetVersion(&rs_cuda.version), "tell its version") != RS_OK)
        return RS_FAILED;
    if (rs_cuda.version < RS_CUPTI_12_0)
        return rs_fail("this CUPTI (API version %u) is older than CUDA 12", rs_cuda.version);
    rs_cuda.times_events = rs_cuda.version >= RS_CUPTI_12_8 &&
                           !dlsym(cupti, "cuptiActivityEnableCudaEventDeviceTimestamps");
    return RS_OK;
}

rs_status rs_cupti_check(CUptiResult result, const char *action) {
    if (result == CUPTI_SUCCESS)
        return RS_OK;
    if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES)
        return rs_fail("the GPU's counters are for administrators only; one can load the nvidia "
                       "module with NVreg_RestrictProfilingToAdminUsers=0");
    if (result == CUPTI_ERROR_HARDWARE_BUSY)
        return rs_fail(
            "another tool holds the GPU's counters; for DCGM, run: dcgmi profile --pause");
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return rs_fail("another profiler in the process has subscribed to CUPTI; turn it off");
    const char *name = "an unknown error";
    rs_cuda.cuptiGetResultString(result, &name);
    return rs_fail("CUPTI could not %s: %s", action, name);
}
