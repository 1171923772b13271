/* Windows, counters and samples as JSON. */
#include "analysis/render/json_values.h"

enum { MOST_HOT_SPOTS = 20 };

/* Fractions are printed with six digits, which is too few for a count. */
static json_t *value_of(double value) {
    return value >= 1e5 && value < 1e18 ? json_integer(rs_round(value)) : json_real(value);
}

/* A key and its value on each line. */
/* clang-format off */

json_t *rs_json_windows(const struct rs_report *report) {
    const struct rs_windows *windows = &report->graph.windows;
    if (!windows->has_pauses && !windows->distorted_ns)
        return json_null();
    json_t *compared_windows = json_array();
    RS_VECTOR_EACH (window, &report->compared_windows)
        compared_windows = rs_json_append(compared_windows, json_pack("{sI sI sI sI ss? so}",
                                                      "window", (json_int_t)window->number,
                                                      "start_ns", (json_int_t)window->time.start,
                                                      "duration_ns", (json_int_t)rs_span_length(window->time),
                                                      "lost_ns", (json_int_t)window->lost_ns,
                                                      "cause", window->rank < 0 ? NULL : rs_cause_key(window->cause),
                                                      "rank", rs_json_number(window->rank)));
    return json_pack("{sI so sb sI sI so}",
                     "count", (json_int_t)windows->program_count + (json_int_t)windows->parts.count,
                     "window", rs_json_number(windows->chosen ? (int64_t)windows->chosen : -1),
                     "comparable", windows->state == RS_COMPARABLE,
                     "start_ns", (json_int_t)report->graph.run.start,
                     "distorted_ns", (json_int_t)windows->distorted_ns,
                     "surveyed", compared_windows);
}

static json_t *metrics_of(const struct rs_report *report, const struct rs_measured_kernel *kernel) {
    json_t *array = json_array();
    for (size_t i = 0; i < kernel->metrics.count; i++) {
        const struct rs_metric_total *total = &report->kernel_metrics.metrics.items[kernel->metrics.first + i];
        array = rs_json_append(array, json_pack("{ss si sI so so so}",
                                                "metric", report->trace->strings[total->metric],
                                                "rank", total->rank,
                                                "count", (json_int_t)total->count,
                                                "min", value_of(total->least),
                                                "mean", value_of(rs_metric_mean(total)),
                                                "max", value_of(total->most)));
    }
    return array;
}

static json_t *stalls_of(const struct rs_report *report, const struct rs_measured_kernel *kernel) {
    json_t *array = json_array();
    for (size_t i = 0; i < kernel->stalls.count; i++) {
        const struct rs_stall_total *total = &report->kernel_metrics.stalls.items[kernel->stalls.first + i];
        if (total->rank >= 0)
            array = rs_json_append(array, json_pack("{si ss sI}",
                                                    "rank", total->rank,
                                                    "reason", report->trace->strings[total->reason],
                                                    "samples", (json_int_t)total->samples));
    }
    return array;
}

static json_t *hot_spots_of(const struct rs_report *report, const struct rs_measured_kernel *kernel) {
    json_t *array = json_array();
    for (size_t i = 0; i < RS_MIN(kernel->hot_spots.count, MOST_HOT_SPOTS); i++) {
        const struct rs_hot_spot *spot = &report->kernel_metrics.hot_spots.items[kernel->hot_spots.first + i];
        array = rs_json_append(array, json_pack("{ss? so sI ss sI}",
                                                "file", spot->line ? report->trace->strings[spot->file] : NULL,
                                                "line", rs_json_number(spot->line ? spot->line : -1),
                                                "address", (json_int_t)spot->address,
                                                "reason", report->trace->strings[spot->reason],
                                                "samples", (json_int_t)spot->samples));
    }
    return array;
}

static json_t *comparison_of(const struct rs_measured_kernel *kernel) {
    if (kernel->verdict == RS_NO_VERDICT)
        return json_null();
    return json_pack("{ss si si sf sf ss? ss}",
                     "verdict", rs_verdict_key(kernel->verdict),
                     "slowest_rank", kernel->slow_rank,
                     "typical_rank", kernel->typical_rank,
                     "time_ratio", kernel->time_ratio,
                     "instruction_ratio", kernel->work_ratio,
                     "reason", kernel->reason,
                     "summary", kernel->sentence);
}

json_t *rs_json_kernel_metrics(const struct rs_report *report) {
    json_t *array = json_array();
    RS_VECTOR_EACH (kernel, &report->kernel_metrics.kernels)
        array = rs_json_append(array, json_pack("{ss ss so so sI ss? so so}",
                                                "name", kernel->name,
                                                "symbol", report->trace->strings[kernel->symbol],
                                                "comparison", comparison_of(kernel),
                                                "metrics", metrics_of(report, kernel),
                                                "samples", (json_int_t)kernel->samples,
                                                "bound", kernel->bound,
                                                "stalls", stalls_of(report, kernel),
                                                "hot_spots", hot_spots_of(report, kernel)));
    return array;
}

json_t *rs_json_activity(const struct rs_report *report, size_t number) {
    const struct rs_gpu_activity *gpu = report->kernel_metrics.gpus ? &report->kernel_metrics.gpus[number] : NULL;
    if (!gpu || !gpu->samples)
        return json_null();
    return json_pack("{sI sf sf sf sf}",
                     "samples", (json_int_t)gpu->samples,
                     "sm_active", gpu->active_ns / gpu->time_ns,
                     "read_bytes_per_s", gpu->read_bytes * 1e9 / gpu->time_ns,
                     "written_bytes_per_s", gpu->written_bytes * 1e9 / gpu->time_ns,
                     "peak_bytes_per_s", gpu->peak_bytes_per_s);
}
/* clang-format on */
