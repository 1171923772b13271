/* The text report's tables of windows, counters and samples. */
#include "analysis/render/activity_text.h"
#include "analysis/render/text.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_KERNELS = 5,
    MOST_METRICS = 16,
    MOST_RANKS = 4,
    MOST_STALLS = 3,
    MOST_SPOTS = 3,
    MOST_GPUS = 8
};

void rs_report_print_windows(const struct rs_report *report, FILE *out) {
    if (!report->compared_windows.count)
        return;
    fprintf(out, "\nWindows (%zu of %zu; --window N reports on any)\n  %6s %9s %9s %7s  %s\n",
            report->compared_windows.count, report->graph.windows.parts.count, "window", "from",
            "length", "lost", "first finding");
    RS_VECTOR_EACH (window, &report->compared_windows) {
        int64_t length_ns = rs_span_length(window->time);
        fprintf(out, "  %6zu %9s %9s", window->number, RS_TIME_TEXT(window->time.start),
                RS_TIME_TEXT(length_ns));
        if (window->rank >= 0)
            fprintf(out, " %6.1f%%  %s on rank %d\n",
                    100 * (double)window->lost_ns / (double)RS_MAX(length_ns, 1),
                    rs_cause_key(window->cause), window->rank);
        else
            fprintf(out, " %7s  none\n", "-");
    }
}

static void print_total(const struct rs_metric_total *total, const char *metric, FILE *out) {
    fprintf(out, "    %6d %8" PRId64 " %10.4g %10.4g %10.4g%s%s\n", total->rank, total->count,
            total->least, rs_metric_mean(total), total->most, *metric ? "  " : "", metric);
}

/* Of many ranks, those with the lowest and the highest mean. */
static void print_metric(const struct rs_report *report, const struct rs_metric_total *totals,
                         size_t count, FILE *out) {
    const struct rs_metric_total *lowest = totals, *highest = totals;
    for (const struct rs_metric_total *total = totals; total < totals + count; total++) {
        double mean = rs_metric_mean(total);
        lowest = mean < rs_metric_mean(lowest) ? total : lowest;
        highest = mean > rs_metric_mean(highest) ? total : highest;
    }
    struct rs_phrase name = rs_phrase_name(report->trace->strings[totals->metric], 72);
    for (const struct rs_metric_total *total = totals; total < totals + count; total++) {
        if (count <= MOST_RANKS || total == lowest || total == highest) {
            print_total(total, name.text, out);
            *name.text = '\0';
        }
    }
}

static void print_metrics(const struct rs_report *report, const struct rs_measured_kernel *kernel,
                          FILE *out) {
    const struct rs_metric_total *first =
        report->kernel_metrics.metrics.items + kernel->metrics.first;
    const struct rs_metric_total *end = first + kernel->metrics.count;
    fprintf(out, "    %6s %8s %10s %10s %10s  %s\n", "rank", "count", "least", "mean", "most",
            "metric");
    for (size_t printed = 0; first < end && printed < MOST_METRICS; printed++) {
        size_t count = 1;
        while (first + count < end && first[count].metric == first->metric)
            count++;
        print_metric(report, first, count, out);
        first += count;
    }
}

static void print_samples(const struct rs_report *report, const struct rs_measured_kernel *kernel,
                          FILE *out) {
    char *const *strings = report->trace->strings;
    for (size_t i = 0; i < RS_MIN(kernel->stalls.count, MOST_STALLS); i++) {
        const struct rs_stall_total *stall =
            &report->kernel_metrics.stalls.items[kernel->stalls.first + i];
        const char *meaning = rs_stall_meaning(strings[stall->reason]);
        if (stall->rank < 0)
            fprintf(out, "    %5.1f%%  %s%s%s\n",
                    100 * (double)stall->samples / (double)kernel->samples,
                    rs_phrase_name(strings[stall->reason], 24).text, *meaning ? ": " : "", meaning);
    }
    for (size_t i = 0; i < RS_MIN(kernel->hot_spots.count, MOST_SPOTS); i++) {
        const struct rs_hot_spot *spot =
            &report->kernel_metrics.hot_spots.items[kernel->hot_spots.first + i];
        fprintf(out, "    %5.1f%%  at ", 100 * (double)spot->samples / (double)kernel->samples);
        if (spot->line)
            fprintf(out, "%s:%d", rs_phrase_name(basename(strings[spot->file]), 40).text,
                    spot->line);
        else
            fprintf(out, "+0x%" PRIx64, (uint64_t)spot->address);
        fprintf(out, ", mostly %s\n", rs_phrase_name(strings[spot->reason], 24).text);
    }
}

static void print_activity(const struct rs_report *report, FILE *out) {
    fprintf(out, "\nGPU activity (sampled)\n  %-14s %9s %12s %12s %12s\n", "GPU", "SMs busy",
            "read/s", "written/s", "peak/s");
    size_t printed = 0;
    for (size_t i = 0; i < report->trace->gpu_count; i++) {
        const struct rs_gpu_activity *gpu = &report->kernel_metrics.gpus[i];
        if (gpu->samples && printed++ < MOST_GPUS)
            fprintf(out, "  %-14s %8.1f%% %12s %12s %12s\n",
                    rs_phrase_gpu(report->trace, (int32_t)i).text,
                    100 * gpu->active_ns / gpu->time_ns,
                    rs_phrase_bytes(gpu->read_bytes * 1e9 / gpu->time_ns).text,
                    rs_phrase_bytes(gpu->written_bytes * 1e9 / gpu->time_ns).text,
                    rs_phrase_bytes(gpu->peak_bytes_per_s).text);
    }
    if (printed > MOST_GPUS)
        fprintf(out, "  --json has %zu more.\n", printed - MOST_GPUS);
}

void rs_report_print_kernel_metrics(const struct rs_report *report, FILE *out) {
    const struct rs_kernel_metrics *kernel_metrics = &report->kernel_metrics;
    if (kernel_metrics->kernels.count)
        fputs("\nInside the kernels (--json has all kernels, metrics and ranks)\n", out);
    for (size_t i = 0; i < RS_MIN(kernel_metrics->kernels.count, MOST_KERNELS); i++) {
        const struct rs_measured_kernel *kernel = &kernel_metrics->kernels.items[i];
        fprintf(out, "  %s", rs_phrase_kernel(kernel->short_name, 50).text);
        if (kernel->samples)
            fprintf(out, ": %s", rs_phrase_count(kernel->samples, "sample").text);
        fprintf(out, "%s%s\n", kernel->bound ? ", bound by " : "",
                kernel->bound ? kernel->bound : "");
        if (kernel->sentence)
            rs_text_print_wrapped("    ", kernel->sentence, out);
        if (kernel->metrics.count)
            print_metrics(report, kernel, out);
        if (kernel->samples)
            print_samples(report, kernel, out);
    }
    if (kernel_metrics->gpus)
        print_activity(report, out);
}
