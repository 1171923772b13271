#include "cuda/counters/counters.h"

#include "cuda/control/launch_gate.h"
#include "cuda/counters/metric_groups.h"
#include "cuda/counters/selection.h"
#include "preload/interface.h"

#include <math.h>
#include <stdio.h>

/* For the kernels that are between two passes of one group. Beyond it, they skip that group. */
#define MOST_HELD_BYTES (64 * RS_MIB)

enum { MOST_FAILURES_IN_A_ROW = 64 };

struct profiler {
    CUpti_RangeProfiler_Object *object;
    rs_metric_list metrics;
    rs_metric_groups groups;
    const struct rs_metric_group *configured; /* or NULL */
    int failures;                             /* of launches, since the last value */
};

/* Behind the shut gate. */
static struct {
    struct rs_counter_session *session;
    struct rs_kernel_progress *kernel;
    struct rs_counters_record row;
    int64_t held_bytes;
} measuring;

static rs_status enable(const struct rs_counter_session *session) {
    struct profiler *profiler = session->state;
    RS_PARAMETERS_UP_TO(pRangeProfilerObject, RangeProfiler_Enable, ask, .ctx = session->context);
    if (!RS_PROFILER(RangeProfilerEnable, &ask, "take the counters"))
        return RS_FAILED;
    profiler->object = ask.pRangeProfilerObject;
    return RS_OK;
}

static void disable(struct profiler *profiler) {
    RS_PARAMETERS(RangeProfiler_Disable, ask, .pRangeProfilerObject = profiler->object);
    if (profiler->object)
        rs_profiler.cuptiRangeProfilerDisable(&ask);
    profiler->object = NULL;
}

static rs_status open_session(struct rs_counter_session *session) {
    struct profiler *profiler = session->state = rs_allocate(1, sizeof *profiler);
    const char *chip;
    if (!profiler || rs_profiler_chip(session->ordinal, &chip) != RS_OK)
        return RS_FAILED;
    if (rs_metrics_resolve(chip, rankscope_runtime.prepare()->metrics, &profiler->metrics) !=
        RS_OK) {
        char text[RS_MESSAGE_BYTES];
        if (!profiler->metrics.count)
            return RS_FAILED;
        snprintf(text, sizeof text, "%.900s. The other metrics are measured", rs_failure());
        rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(), text);
    }
    return rs_groups_plan(chip, &profiler->metrics, &profiler->groups) == RS_OK ? enable(session)
                                                                                : RS_FAILED;
}

static void close_session(struct rs_counter_session *session) {
    struct profiler *profiler = session->state;
    if (!profiler)
        return;
    disable(profiler);
    rs_groups_free(&profiler->groups);
    rs_metric_list_free(&profiler->metrics);
    free(profiler);
}

const struct rs_instrument *const rs_counters =
    &(struct rs_instrument){"hardware counters", open_session, NULL, close_session};

static rs_status make_data(const struct profiler *profiler, struct rs_metric_group *group,
                           rs_bytes *data) {
    const char *action = "make room for the counters";
    RS_PARAMETERS(RangeProfiler_GetCounterDataSize, size, .pRangeProfilerObject = profiler->object,
                  .pMetricNames = group->names, .numMetrics = group->count, .maxNumOfRanges = 1,
                  .maxNumRangeTreeNodes = 1);
    if (!RS_PROFILER(RangeProfilerGetCounterDataSize, &size, action) ||
        !(data->items = rs_allocate(size.counterDataSize, 1)))
        return RS_FAILED;
    data->count = data->capacity = size.counterDataSize;
    measuring.held_bytes += (int64_t)data->count;
    RS_PARAMETERS(RangeProfiler_CounterDataImage_Initialize, clear,
                  .pRangeProfilerObject = profiler->object, .counterDataSize = data->count,
                  .pCounterData = data->items);
    return RS_PROFILER(RangeProfilerCounterDataImageInitialize, &clear, action) ? RS_OK : RS_FAILED;
}

static void drop_data(struct rs_kernel_progress *kernel) {
    measuring.held_bytes -= (int64_t)kernel->data.count;
    rs_vector_free(&kernel->data);
    kernel->pass = 0;
}

static void finish_group(const struct profiler *profiler, struct rs_kernel_progress *kernel) {
    drop_data(kernel);
    kernel->group = (kernel->group + 1) % profiler->groups.count;
    kernel->rounds += kernel->group == 0;
}

/* In the mode for replaying an application, CUPTI takes up a pass where the data says it left
 * off. */
static rs_status start_pass(const struct rs_counter_session *session,
                            struct rs_kernel_progress *kernel) {
    struct profiler *profiler = session->state;
    struct rs_metric_group *group = &profiler->groups.items[kernel->group];
    /* A profiler keeps its first configuration and its own count of passes, whatever it is told
     * later; the values are then NaN. */
    if (profiler->configured && (profiler->configured != group || group->passes > 1)) {
        disable(profiler);
        if (enable(session) != RS_OK)
            return RS_FAILED;
    }
    profiler->configured = group;
    if (!kernel->pass && make_data(profiler, group, &kernel->data) != RS_OK)
        return RS_FAILED;
    RS_PARAMETERS(RangeProfiler_SetConfig, configure, .pRangeProfilerObject = profiler->object,
                  .configSize = group->configuration.count, .pConfig = group->configuration.items,
                  .counterDataImageSize = kernel->data.count,
                  .pCounterDataImage = kernel->data.items, .range = CUPTI_AutoRange,
                  .replayMode = group->passes > 1 ? CUPTI_ApplicationReplay : CUPTI_UserReplay,
                  .maxRangesPerPass = 1, .numNestingLevels = 1, .minNestingLevel = 1,
                  .passIndex = kernel->pass, .targetNestingLevel = 1);
    RS_PARAMETERS(RangeProfiler_Start, start, .pRangeProfilerObject = profiler->object);
    return RS_PROFILER(RangeProfilerSetConfig, &configure, "take the counters") &&
                   RS_PROFILER(RangeProfilerStart, &start, "take the counters")
               ? RS_OK
               : RS_FAILED;
}

bool rs_counters_begin(const struct rs_launch *launch) {
    int64_t start_ticks = rankscope_runtime.ticks();
    struct rs_kernel_progress *kernel = rs_gate_captures ? NULL : rs_selection_choose(launch);
    struct rs_counter_session *session =
        kernel ? rs_counter_sessions_before_launch(launch->context) : NULL;
    if (!session || !rs_gate_shut())
        return false;
    /* Another thread may have taken the kernel's last turn meanwhile. */
    if (rs_counter_session_is_open(session) && rs_selection_choose(launch) &&
        rs_selection_is_safe(launch)) {
        measuring.session = session;
        measuring.kernel = kernel;
        measuring.row = (struct rs_counters_record){.start = start_ticks,
                                                    .name = kernel->name,
                                                    .correlation = launch->correlation,
                                                    .value = NAN};
        if (start_pass(session, kernel) == RS_OK)
            return true;
        rs_counter_session_fail(session);
        drop_data(kernel);
    }
    rs_gate_open();
    return false;
}

static void put_row(const char *metric, double value, size_t passes) {
    struct rs_counters_record row = measuring.row;
    row.metric = rankscope_runtime.string(metric);
    row.value = value;
    row.passes = (int16_t)passes;
    rankscope_runtime.put_row(rs_table_counters, &row, sizeof row);
}

static rs_status end_pass(struct profiler *profiler, struct rs_kernel_progress *kernel) {
    const char *action = "read the counters";
    const struct rs_metric_group *group = &profiler->groups.items[kernel->group];
    RS_PARAMETERS(RangeProfiler_Stop, stop, .pRangeProfilerObject = profiler->object);
    RS_PARAMETERS(RangeProfiler_DecodeData, decode, .pRangeProfilerObject = profiler->object);
    RS_PARAMETERS(RangeProfiler_GetCounterDataInfo, found, .pCounterDataImage = kernel->data.items,
                  .counterDataImageSize = kernel->data.count);
    if (!RS_PROFILER(RangeProfilerStop, &stop, action) ||
        !RS_PROFILER(RangeProfilerDecodeData, &decode, action) ||
        !RS_PROFILER(RangeProfilerGetCounterDataInfo, &found, action))
        return RS_FAILED;
    /* The launch may have failed, or another may have tired of waiting at the gate. */
    bool is_last = kernel->pass + 1 == group->passes;
    bool is_sound = !decode.numOfRangeDropped &&
                    (is_last ? found.numTotalRanges == 1 : found.numTotalRanges <= 1);
    if (!is_sound && ++profiler->failures == MOST_FAILURES_IN_A_ROW)
        return rs_fail("CUPTI gave no counts, %d times in a row", MOST_FAILURES_IN_A_ROW);
    bool is_whole = is_sound && ++kernel->pass == group->passes;
    profiler->failures = is_whole ? 0 : profiler->failures;
    double values[RS_MOST_METRICS];
    if (is_whole && rs_group_evaluate(group, &kernel->data, 0, values) != RS_OK)
        return RS_FAILED;
    measuring.row.duration = rankscope_runtime.ticks() - measuring.row.start;
    for (size_t i = 0; i < (is_whole ? group->count : 1); i++)
        put_row(is_whole ? group->names[i] : NULL, is_whole ? values[i] : NAN, group->passes);
    if (is_whole || measuring.held_bytes > MOST_HELD_BYTES)
        finish_group(profiler, kernel);
    else if (!is_sound)
        drop_data(kernel);
    return RS_OK;
}

void rs_counters_end(void) {
    if (end_pass(measuring.session->state, measuring.kernel) != RS_OK) {
        rs_counter_session_fail(measuring.session);
        drop_data(measuring.kernel);
    }
    rs_gate_open();
}
