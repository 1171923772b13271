#include "cuda/cupti/profiler.h"

#include "base/numbers.h"
#include "system/libraries.h"

struct rs_profiler rs_profiler;

rs_status rs_profiler_bind(void) {
#define SYMBOL(name) {#name, &rs_profiler.name},
    const struct rs_symbol symbols[] = {RS_PROFILER_FUNCTIONS(SYMBOL)};
    if (rs_cuda.version < RS_CUPTI_12_8 ||
        rs_library_bind(rs_cuda.cupti, symbols, RS_COUNT_OF(symbols)))
        return rs_fail(RS_CUPTI_TOO_OLD);
    return RS_OK;
}

/* The profiler is never deinitialised, which would void our subscription. */
rs_status rs_profiler_chip(int ordinal, const char **chip) {
    static bool started;
    RS_PARAMETERS(Profiler_Initialize, start);
    RS_PARAMETERS(Device_GetChipName, device, .deviceIndex = (size_t)ordinal);
    started = started || (rs_profiler_bind() == RS_OK &&
                          RS_PROFILER(ProfilerInitialize, &start, "start its profiler"));
    if (!started || !RS_PROFILER(DeviceGetChipName, &device, "name the GPU's chip"))
        return RS_FAILED;
    *chip = device.pChipName;
    return RS_OK;
}
