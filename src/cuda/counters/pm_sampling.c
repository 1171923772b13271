/* Samples a whole GPU's activity and memory traffic at a fixed interval. */
#include "cuda/counters/metric_groups.h"
#include "cuda/counters/sessions.h"
#include "preload/interface.h"

enum { ACTIVE_PERCENT, READ_BYTES, WRITTEN_BYTES };
static const char metrics[] =
    "sm__cycles_active.avg.pct_of_peak_sustained_elapsed " RS_BYTE_METRICS;

enum { LEAST_SAMPLES = 1024, MOST_ODD_SAMPLES = 8, HARDWARE_BYTES = 64 << 20 };

/* Samples that do not fit are lost, so there is room for two of the control thread's rounds. */
#define ROOM_NS (500 * RS_MS)

/* A series can begin with a sample that has no start or an old one, and end with empty ones. */
#define TIME_SLACK_NS (100 * RS_MS)

struct sampler {
    CUpti_PmSampling_Object *object;
    rs_metric_list metrics;
    struct rs_metric_group group;
    rs_bytes data;
    uint64_t started_ns; /* on CUPTI's clock; 0 until it runs */
    bool lost_some;
    int64_t decoded, kept;
};

static bool clear_data(struct sampler *sampler) {
    RS_PARAMETERS(PmSampling_CounterDataImage_Initialize, clear,
                  .pPmSamplingObject = sampler->object, .counterDataSize = sampler->data.count,
                  .pCounterData = sampler->data.items);
    return RS_PROFILER(PmSamplingCounterDataImageInitialize, &clear, "make room for samples");
}

/* Turing and GA100 can only count cycles of a clock that runs at roughly 1 GHz. */
static bool configure(struct sampler *sampler, const char *chip) {
    const char *action = "take the counters";
    struct rs_metric_group *group = &sampler->group;
    int64_t interval_ns = rankscope_runtime.prepare()->sample_interval_ns;
    bool counts_cycles = strncmp(chip, "TU", 2) == 0 || strcmp(chip, "GA100") == 0;
    RS_PARAMETERS(PmSampling_SetConfig, setting, .pPmSamplingObject = sampler->object,
                  .configSize = group->configuration.count, .pConfig = group->configuration.items,
                  .hardwareBufferSize = HARDWARE_BYTES, .samplingInterval = (uint64_t)interval_ns,
                  .hwBufferAppendMode = CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_LATEST,
                  .triggerMode = counts_cycles ? CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL
                                               : CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL);
    RS_PARAMETERS(PmSampling_GetCounterDataSize, size, .pPmSamplingObject = sampler->object,
                  .pMetricNames = group->names, .numMetrics = group->count,
                  .maxSamples = (uint32_t)RS_MAX(ROOM_NS / interval_ns, LEAST_SAMPLES));
    if (!RS_PROFILER(PmSamplingSetConfig, &setting, action) ||
        !RS_PROFILER(PmSamplingGetCounterDataSize, &size, action) ||
        rs_vector_reserve(&sampler->data, size.counterDataSize) != RS_OK)
        return false;
    sampler->data.count = size.counterDataSize;
    return clear_data(sampler);
}

static rs_status open_session(struct rs_counter_session *session) {
    struct sampler *sampler = session->state = rs_allocate(1, sizeof *sampler);
    const char *chip;
    if (!sampler || rs_profiler_chip(session->ordinal, &chip) != RS_OK ||
        rs_metrics_resolve(chip, metrics, &sampler->metrics) != RS_OK)
        return RS_FAILED;
    RS_VECTOR_EACH (name, &sampler->metrics)
        sampler->group.names[sampler->group.count++] = *name;
    RS_PARAMETERS(PmSampling_Enable, enable, .deviceIndex = (size_t)session->ordinal);
    if (rs_group_configure(chip, CUPTI_PROFILER_TYPE_PM_SAMPLING, &sampler->group) != RS_OK ||
        !RS_PROFILER(PmSamplingEnable, &enable, "take the counters"))
        return RS_FAILED;
    sampler->object = enable.pPmSamplingObject;
    RS_PARAMETERS(PmSampling_Start, start, .pPmSamplingObject = sampler->object);
    if (!configure(sampler, chip) || !RS_PROFILER(PmSamplingStart, &start, "take the counters"))
        return RS_FAILED;
    return rs_cupti_check(rs_cuda.cuptiGetTimestamp(&sampler->started_ns), "tell the time");
}

static rs_status put_sample(const struct rs_counter_session *session, size_t index,
                            uint64_t now_ns) {
    struct sampler *sampler = session->state;
    double values[RS_MOST_METRICS];
    RS_PARAMETERS(PmSampling_CounterData_GetSampleInfo, sample,
                  .pPmSamplingObject = sampler->object, .pCounterDataImage = sampler->data.items,
                  .counterDataImageSize = sampler->data.count, .sampleIndex = index);
    if (!RS_PROFILER(PmSamplingCounterDataGetSampleInfo, &sample, "read a sample"))
        return RS_FAILED;
    sampler->decoded++;
    if (sample.startTimestamp + TIME_SLACK_NS < sampler->started_ns ||
        sample.endTimestamp <= sample.startTimestamp ||
        sample.endTimestamp > now_ns + TIME_SLACK_NS)
        return sampler->kept || sampler->decoded < MOST_ODD_SAMPLES
                   ? RS_OK
                   : rs_fail("their times are not on CUPTI's clock");
    if (rs_group_evaluate(&sampler->group, &sampler->data, index, values) != RS_OK)
        return RS_FAILED;
    sampler->kept++;
    struct rs_pm_samples_record row = {(int64_t)sample.startTimestamp,
                                       (int64_t)(sample.endTimestamp - sample.startTimestamp),
                                       session->gpu,
                                       values[ACTIVE_PERCENT] / 100,
                                       rs_round(values[READ_BYTES]),
                                       rs_round(values[WRITTEN_BYTES])};
    rankscope_runtime.put_row(rs_table_pm_samples, &row, sizeof row);
    return RS_OK;
}

static rs_status drain(struct rs_counter_session *session, bool is_last) {
    (void)is_last;
    const char *action = "read the samples";
    struct sampler *sampler = session->state;
    uint64_t now_ns = 0;
    RS_PARAMETERS(PmSampling_DecodeData, decode, .pPmSamplingObject = sampler->object,
                  .pCounterDataImage = sampler->data.items,
                  .counterDataImageSize = sampler->data.count);
    RS_PARAMETERS(PmSampling_GetCounterDataInfo, found, .pCounterDataImage = sampler->data.items,
                  .counterDataImageSize = sampler->data.count);
    CUptiResult result = rs_profiler.cuptiPmSamplingDecodeData(&decode);
    bool overflowed = result == CUPTI_ERROR_OUT_OF_MEMORY; /* the hardware's buffer */
    if ((!overflowed && rs_cupti_check(result, action) != RS_OK) ||
        !RS_PROFILER(PmSamplingGetCounterDataInfo, &found, action) ||
        rs_cupti_check(rs_cuda.cuptiGetTimestamp(&now_ns), "tell the time") != RS_OK)
        return RS_FAILED;
    bool lost = overflowed || decode.overflow ||
                decode.decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
    if (lost && !sampler->lost_some)
        rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(),
                                  "some PM samples are lost; raise --sample-interval");
    sampler->lost_some |= lost;
    for (size_t i = 0; i < found.numCompletedSamples; i++)
        if (put_sample(session, i, now_ns) != RS_OK)
            return RS_FAILED;
    return clear_data(sampler) ? RS_OK : RS_FAILED;
}

static void close_session(struct rs_counter_session *session) {
    struct sampler *sampler = session->state;
    if (!sampler)
        return;
    RS_PARAMETERS(PmSampling_Stop, stop, .pPmSamplingObject = sampler->object);
    RS_PARAMETERS(PmSampling_Disable, disable, .pPmSamplingObject = sampler->object);
    if (sampler->started_ns &&
        (!RS_PROFILER(PmSamplingStop, &stop, "stop sampling") || drain(session, true) != RS_OK))
        rs_counter_sessions_warn(rs_pm_sampling);
    if (sampler->object)
        rs_profiler.cuptiPmSamplingDisable(&disable);
    rs_vector_free(&sampler->data);
    rs_group_free(&sampler->group);
    rs_metric_list_free(&sampler->metrics);
    free(sampler);
}

const struct rs_instrument *const rs_pm_sampling =
    &(struct rs_instrument){"PM samples", open_session, drain, close_session};
