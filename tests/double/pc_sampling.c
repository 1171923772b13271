/* PC sampling. A kernel gets a sample for each us: one that issues for each block, at 0x10, and the
 * rest waiting for memory at 0x20. Its module's binary is a path, and the line is the address. */
#include "rules.h"

#include <cupti_pcsampling.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STALLED "smsp__pcsamp_warps_issue_stalled_"

enum { COUNT, SELECTED, MEMORY, MEMORY_NOT_ISSUED, REASONS };
enum { FIRST_INDEX = 40, CHECKSUM = 77, MOST_KERNELS = 64 };

static struct {
    pthread_mutex_t lock;
    struct sampled {
        const char *name;
        uint32_t issued, stalled;
    } kernels[MOST_KERNELS];
    uint32_t count;
    CUpti_PCSamplingData *rest;
} sampler = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void sample_kernel(const struct double_kernel *kernel) {
    pthread_mutex_lock(&sampler.lock);
    struct sampled *known = sampler.kernels;
    while (known->name && known->name != kernel->name)
        known++;
    sampler.count += !known->name;
    uint32_t samples = (uint32_t)((kernel->end - kernel->start) / 1000),
             blocks = (uint32_t)kernel->blocks;
    *known = (struct sampled){kernel->name, known->issued + blocks,
                              known->stalled + (samples > blocks ? samples - blocks : 0)};
    pthread_mutex_unlock(&sampler.lock);
}

static void add_address(CUpti_PCSamplingData *data, uint32_t kernel, uint64_t address,
                        uint32_t reason, uint32_t samples) {
    CUpti_PCSamplingPCData *at = &data->pPcData[data->totalNumPcs++];
    CUpti_PCSamplingStallReason *stalls = at->stallReason;
    stalls[0] = (CUpti_PCSamplingStallReason){FIRST_INDEX + COUNT, samples};
    stalls[1] = (CUpti_PCSamplingStallReason){FIRST_INDEX + reason, samples};
    stalls[2] = (CUpti_PCSamplingStallReason){FIRST_INDEX + MEMORY_NOT_ISSUED, samples};
    *at = (CUpti_PCSamplingPCData){at->size,
                                   CHECKSUM,
                                   address,
                                   kernel,
                                   0,
                                   (char *)sampler.kernels[kernel].name,
                                   reason == MEMORY ? 3 : 2,
                                   stalls,
                                   0};
    data->totalSamples += samples;
}

/* Like the real one, it holds some back until the end: here the samples that issue. */
static void deliver(CUpti_PCSamplingData *data, uint32_t reason) {
    pthread_mutex_lock(&sampler.lock);
    data->totalNumPcs = data->totalSamples = 0;
    for (uint32_t i = 0; i < sampler.count; i++) {
        struct sampled *kernel = &sampler.kernels[i];
        add_address(data, i, 0x20, MEMORY, kernel->stalled);
        if (reason == SELECTED)
            add_address(data, i, 0x10, SELECTED, kernel->issued);
        *kernel = (struct sampled){kernel->name, reason == SELECTED ? 0 : kernel->issued, 0};
    }
    pthread_mutex_unlock(&sampler.lock);
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams *ask) {
    return ask->ctx ? double_take_counters(__func__, sample_kernel) : CUPTI_ERROR_INVALID_PARAMETER;
}

/* The real ones wait for the context's kernels. */
CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams *ask) {
    if (!ask->ctx || double_must_not_synchronize())
        abort();
    double_profile_module();
    const char *start_us = getenv("DOUBLE_START_US");
    if (start_us)
        usleep((useconds_t)strtol(start_us, NULL, 10));
    return double_outcome(__func__);
}

CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams *ask) {
    if (!ask->ctx || double_must_not_synchronize())
        abort();
    return double_outcome(__func__);
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams *ask) {
    (void)ask;
    double_return_counters();
    if (sampler.rest)
        deliver(sampler.rest, SELECTED);
    sampler.rest = NULL;
    return double_outcome(__func__);
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams *ask) {
    *ask->numStallReasons = REASONS;
    return double_outcome(__func__);
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *ask) {
    static const char *const names[] = {"smsp__pcsamp_sample_count", STALLED "selected",
                                        STALLED "long_scoreboard",
                                        STALLED "long_scoreboard_not_issued"};
    for (uint32_t i = 0; i < REASONS; i++) {
        ask->stallReasonIndex[i] = FIRST_INDEX + i;
        snprintf(ask->stallReasons[i], CUPTI_STALL_REASON_STRING_SIZE, "%s", names[i]);
    }
    return double_outcome(__func__);
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *ask) {
    for (size_t i = 0; i < ask->numAttributes; i++) {
        const CUpti_PCSamplingConfigurationInfo *setting = &ask->pPCSamplingConfigurationInfo[i];
        if (setting->attributeType ==
            CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER)
            sampler.rest = setting->attributeData.samplingDataBufferData.samplingDataBuffer;
    }
    return double_outcome(__func__);
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams *ask) {
    deliver(ask->pcSamplingData, MEMORY);
    return double_outcome(__func__);
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams *ask) {
    ask->cubinCrc = CHECKSUM;
    return double_outcome(__func__);
}

CUptiResult cuptiGetSassToSourceCorrelation(CUpti_GetSassToSourceCorrelationParams *ask) {
    ask->lineNumber = (uint32_t)ask->pcOffset;
    ask->dirName = strdup("/source");
    ask->fileName = strdup(ask->cubin);
    return CUPTI_SUCCESS;
}
