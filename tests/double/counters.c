/* The range profiler and PM sampling. Metrics' names and passes are the real CUPTI's, for a GH100;
 * only their values are made up:
 *
 *   time          the kernel's planted time      instructions      1000 a block
 *   bytes read    4096 a block                   long_scoreboard   100 a ns, less the instructions
 *   other stalls  0                              all else          the blocks */
#include "rules.h"

#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 4096, BLOCK_INSTRUCTIONS = 1000, MOST_KERNELS = 4096 };

static void *real(const char *name) {
    void *function = dlsym(dlopen(REAL_CUPTI, RTLD_LAZY), name);
    if (!function)
        abort();
    return function;
}

#define FORWARD(name) \
    CUptiResult cuptiProfilerHost##name(CUpti_Profiler_Host_##name##_Params *parameters) { \
        __typeof__(cuptiProfilerHost##name) *function = real(__func__); \
        return function(parameters); \
    }
FORWARD(GetSupportedChips)
FORWARD(Initialize)
FORWARD(Deinitialize)
FORWARD(GetBaseMetrics)
FORWARD(GetSubMetrics)
FORWARD(GetMetricProperties)
FORWARD(ConfigAddMetrics)
FORWARD(GetConfigImageSize)
FORWARD(GetConfigImage)
FORWARD(GetNumOfPasses)

/* Counter data is a list of these. */
struct range {
    uint64_t start, end;
    double blocks, busy_ns;
    size_t passes_done, passes;
};
struct image {
    size_t count, room;
    struct range ranges[];
};

static size_t size_for(size_t ranges) {
    return sizeof(struct image) + ranges * sizeof(struct range);
}

static CUptiResult clear(const char *function, uint8_t *data, size_t size) {
    memset(data, 0, size);
    ((struct image *)data)->room = (size - sizeof(struct image)) / sizeof(struct range);
    return double_outcome(function);
}

static double value_of(const char *metric, const struct range *range) {
    if (strstr(metric, "gpu__time_duration"))
        return range->busy_ns;
    if (strstr(metric, "sm__cycles_active"))
        return 100 * range->busy_ns / (double)(range->end - range->start);
    if (strstr(metric, "long_scoreboard"))
        return 100 * range->busy_ns - BLOCK_INSTRUCTIONS * range->blocks;
    return range->blocks * (strstr(metric, "smsp__inst_executed") ? BLOCK_INSTRUCTIONS
                            : strstr(metric, "dram__bytes_read")  ? BLOCK_BYTES
                                                                  : !strstr(metric, "_stalled_"));
}

CUptiResult
cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params *ask) {
    const struct image *image = (const struct image *)ask->pCounterDataImage;
    const struct range *range = &image->ranges[ask->rangeIndex];
    if (ask->rangeIndex >= image->count || range->passes_done != range->passes)
        abort();
    for (size_t i = 0; i < ask->numMetrics; i++)
        ask->pMetricValues[i] = value_of(ask->ppMetricNames[i], range);
    return double_outcome(__func__);
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *ask) {
    return ask->structSize ? double_outcome(__func__) : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *ask) {
    ask->pChipName = "GH100";
    return double_outcome(__func__);
}

/* The range profiler. It aborts where it would make a kernel that waits for a peer hang. */

static struct {
    _Atomic bool started;
    _Atomic size_t launches;
    struct double_kernel last;
    struct image *image;
    size_t pass, passes;
    const void *configuration;
} ranges;

static void count_kernel(const struct double_kernel *kernel) {
    if (ranges.started && strstr(kernel->name, "nccl"))
        abort();
    if (ranges.started && ranges.launches++ == 0)
        ranges.last = *kernel;
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params *ask) {
    ask->pRangeProfilerObject = (CUpti_RangeProfiler_Object *)&ranges;
    ranges.configuration = NULL;
    return double_take_counters(__func__, count_kernel);
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params *ask) {
    (void)ask;
    ranges.started = false;
    double_return_counters();
    return double_outcome(__func__);
}

CUptiResult
cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params *ask) {
    ask->counterDataSize = size_for(ask->maxNumOfRanges);
    return double_outcome(__func__);
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params *ask) {
    return clear(__func__, ask->pCounterData, ask->counterDataSize);
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params *ask) {
    CUpti_Profiler_Host_GetNumOfPasses_Params count = {
        CUpti_Profiler_Host_GetNumOfPasses_Params_STRUCT_SIZE, NULL, ask->configSize,
        (uint8_t *)ask->pConfig, 0};
    if (ranges.started || ask->replayMode == CUPTI_KernelReplay ||
        cuptiProfilerHostGetNumOfPasses(&count) != CUPTI_SUCCESS)
        abort();
    /* The real one would keep its first, or its own count of passes, and give NaN. */
    if (ranges.configuration && (ranges.configuration != ask->pConfig || count.numOfPasses > 1))
        abort();
    ranges.configuration = ask->pConfig;
    ranges.image = (struct image *)ask->pCounterDataImage;
    ranges.pass = ask->passIndex;
    ranges.passes = count.numOfPasses;
    return double_outcome(__func__);
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params *ask) {
    (void)ask;
    if (double_must_not_synchronize())
        abort();
    ranges.launches = 0;
    ranges.started = true;
    return double_outcome(__func__);
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params *ask) {
    ranges.started = false;
    ask->isAllPassSubmitted = ranges.pass + 1 == ranges.passes;
    return double_outcome(__func__);
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params *ask) {
    struct range *range = ranges.image->ranges;
    if (range->passes_done != ranges.pass)
        abort();
    double_await_gpu(0);
    ask->numOfRangeDropped = ranges.launches > 1 ? ranges.launches - 1 : 0;
    ranges.image->count = ranges.launches > 0;
    *range = (struct range){ranges.last.start,  ranges.last.end,
                            ranges.last.blocks, (double)(ranges.last.end - ranges.last.start),
                            ranges.pass + 1,    ranges.passes};
    return double_outcome(__func__);
}

CUptiResult
cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params *ask) {
    ask->numTotalRanges = ((const struct image *)ask->pCounterDataImage)->count;
    return double_outcome(__func__);
}

/* PM sampling. It knows the latest kernels. It loses what does not fit, and ends with an empty
 * sample. */

static struct {
    pthread_mutex_t lock;
    struct double_kernel kernels[MOST_KERNELS];
    size_t count;
    uint64_t interval_ns, next, stopped;
} series = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void note_kernel(const struct double_kernel *kernel) {
    pthread_mutex_lock(&series.lock);
    series.kernels[series.count++ % MOST_KERNELS] = *kernel;
    pthread_mutex_unlock(&series.lock);
}

static struct range sample(uint64_t start, uint64_t end) {
    struct range range = {.start = start, .end = end};
    pthread_mutex_lock(&series.lock);
    for (const struct double_kernel *kernel = series.kernels;
         kernel < series.kernels + MOST_KERNELS; kernel++) {
        if (kernel->end <= start || kernel->start >= end)
            continue;
        double time_ns = (double)((kernel->end < end ? kernel->end : end) -
                                  (kernel->start > start ? kernel->start : start));
        range.busy_ns += time_ns;
        range.blocks += kernel->blocks * time_ns / (double)(kernel->end - kernel->start);
    }
    pthread_mutex_unlock(&series.lock);
    return range;
}

CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params *ask) {
    ask->pPmSamplingObject = (CUpti_PmSampling_Object *)&series;
    return double_take_counters(__func__, note_kernel);
}

CUptiResult cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params *ask) {
    (void)ask;
    double_return_counters();
    return double_outcome(__func__);
}

CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params *ask) {
    series.interval_ns = ask->samplingInterval;
    return double_outcome(__func__);
}

CUptiResult cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params *ask) {
    ask->counterDataSize = size_for(ask->maxSamples);
    return double_outcome(__func__);
}

CUptiResult cuptiPmSamplingCounterDataImageInitialize(
    CUpti_PmSampling_CounterDataImage_Initialize_Params *ask) {
    return clear(__func__, ask->pCounterData, ask->counterDataSize);
}

CUptiResult cuptiPmSamplingStart(CUpti_PmSampling_Start_Params *ask) {
    (void)ask;
    series.next = double_now();
    series.stopped = 0;
    return double_outcome(__func__);
}

CUptiResult cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params *ask) {
    (void)ask;
    series.stopped = double_now();
    return double_outcome(__func__);
}

CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *ask) {
    struct image *image = (struct image *)ask->pCounterDataImage;
    uint64_t until = series.stopped ? series.stopped : double_now();
    for (; series.next + series.interval_ns <= until && image->count < image->room;
         series.next += series.interval_ns)
        image->ranges[image->count++] = sample(series.next, series.next + series.interval_ns);
    ask->decodeStopReason = image->count == image->room
                                ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                                : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
    if (image->count == image->room)
        series.next = until;
    else if (series.stopped)
        image->ranges[image->count++] = sample(until, until);
    return double_outcome(__func__);
}

CUptiResult cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params *ask) {
    ask->numCompletedSamples = ((const struct image *)ask->pCounterDataImage)->count;
    return double_outcome(__func__);
}

CUptiResult
cuptiPmSamplingCounterDataGetSampleInfo(CUpti_PmSampling_CounterData_GetSampleInfo_Params *ask) {
    const struct range *range =
        &((const struct image *)ask->pCounterDataImage)->ranges[ask->sampleIndex];
    ask->startTimestamp = range->start;
    ask->endTimestamp = range->end;
    return double_outcome(__func__);
}
