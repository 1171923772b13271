/* CUPTI's functions for hardware counters and PM sampling, which early CUDA 12 lacks. They are
 * looked up when first needed. Any thread. */
#pragma once

#include "cuda/cupti/library.h"

#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#define RS_PROFILER_FUNCTIONS(X) \
    X(cuptiProfilerInitialize) \
    X(cuptiDeviceGetChipName) \
    X(cuptiProfilerHostGetSupportedChips) \
    X(cuptiProfilerHostInitialize) \
    X(cuptiProfilerHostDeinitialize) \
    X(cuptiProfilerHostGetBaseMetrics) \
    X(cuptiProfilerHostGetSubMetrics) \
    X(cuptiProfilerHostGetMetricProperties) \
    X(cuptiProfilerHostConfigAddMetrics) \
    X(cuptiProfilerHostGetConfigImageSize) \
    X(cuptiProfilerHostGetConfigImage) \
    X(cuptiProfilerHostGetNumOfPasses) \
    X(cuptiProfilerHostEvaluateToGpuValues) \
    X(cuptiRangeProfilerEnable) \
    X(cuptiRangeProfilerDisable) \
    X(cuptiRangeProfilerGetCounterDataSize) \
    X(cuptiRangeProfilerCounterDataImageInitialize) \
    X(cuptiRangeProfilerSetConfig) \
    X(cuptiRangeProfilerStart) \
    X(cuptiRangeProfilerStop) \
    X(cuptiRangeProfilerDecodeData) \
    X(cuptiRangeProfilerGetCounterDataInfo) \
    X(cuptiPmSamplingEnable) \
    X(cuptiPmSamplingDisable) \
    X(cuptiPmSamplingSetConfig) \
    X(cuptiPmSamplingGetCounterDataSize) \
    X(cuptiPmSamplingCounterDataImageInitialize) \
    X(cuptiPmSamplingStart) \
    X(cuptiPmSamplingStop) \
    X(cuptiPmSamplingDecodeData) \
    X(cuptiPmSamplingGetCounterDataInfo) \
    X(cuptiPmSamplingCounterDataGetSampleInfo)

extern struct rs_profiler { RS_PROFILER_FUNCTIONS(RS_DECLARE_POINTER) } rs_profiler;

/* Declares a block of parameters, whose size tells CUPTI its version. */
#define RS_PARAMETERS(type, name, ...) \
    CUpti_##type##_Params name = {.structSize = CUpti_##type##_Params_STRUCT_SIZE, __VA_ARGS__}

/* For those that have grown since 12.8: an older CUPTI refuses a size that it does not know. */
#define RS_PARAMETERS_UP_TO(last, type, name, ...) \
    CUpti_##type##_Params name = { \
        .structSize = CUPTI_PROFILER_STRUCT_SIZE(CUpti_##type##_Params, last), __VA_ARGS__}

/* Calls cuptiFUNCTION, and returns whether it worked. */
#define RS_PROFILER(function, parameters, action) \
    (rs_cupti_check(rs_profiler.cupti##function(parameters), action) == RS_OK)

/* One thread at a time. The first needs no GPU; the second also starts CUPTI's profiler. */
rs_status rs_profiler_bind(void);
rs_status rs_profiler_chip(int ordinal, const char **chip);
