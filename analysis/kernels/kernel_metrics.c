#include "analysis/kernels/kernel_metrics.h"

#include "analysis/trace/scanner.h"
#include "analysis/trace/symbols.h"
#include "base/hash.h"

#include <math.h>
#include <string.h>

struct reading {
    const struct rs_trace *trace;
    const struct rs_selection *selection;
    struct rs_kernel_metrics *kernel_metrics;
    rs_status status;
    struct rs_scanner counters, samples, kernels, activity;
    struct rs_map metric_numbers, stall_numbers, cell_numbers, lines;
    RS_VECTOR(struct rs_hot_spot) cells; /* by instruction and reason */
};

static uint64_t key_of(int64_t kernel, int64_t second, int64_t third) {
    uint64_t seed = rs_hash_combine(rs_hash_combine(0, (uint64_t)kernel), (uint64_t)second);
    return rs_hash_combine(seed, (uint64_t)third) | 1;
}

static bool is_wanted(const struct reading *reading, const struct rs_scanner *rows) {
    struct rs_span span = rs_scanner_span(rows);
    return span.end >= reading->selection->time.start && span.start < reading->selection->time.end;
}

static double real_of(const struct rs_scanner *rows, int column) {
    return (union rs_real){.bits = rs_scanner_get(rows, column)}.value;
}

static void read_counters(struct reading *reading, size_t process, int32_t rank) {
    struct rs_scanner *rows = &reading->counters;
    RS_SCAN (rows, process) {
        double value = real_of(rows, rs_counters_value);
        struct rs_metric_total fresh = {(int32_t)rs_scanner_get(rows, rs_counters_name),
                                        rank,
                                        (int32_t)rs_scanner_get(rows, rs_counters_metric),
                                        0,
                                        value,
                                        0,
                                        value};
        if (!fresh.metric || !(fabs(value) < 1e200) || !is_wanted(reading, rows))
            continue;
        struct rs_metric_total *total =
            RS_ITEM_AT(&reading->metric_numbers, key_of(fresh.kernel, rank, fresh.metric),
                       &reading->kernel_metrics->metrics, fresh);
        total->count++;
        total->sum += value;
        total->least = RS_MIN(total->least, value);
        total->most = RS_MAX(total->most, value);
    }
}

static void add_stall(struct reading *reading, struct rs_stall_total fresh, int64_t samples) {
    RS_ITEM_AT(&reading->stall_numbers, key_of(fresh.kernel, fresh.rank, fresh.reason),
               &reading->kernel_metrics->stalls, fresh)
        ->samples += samples;
}

static void read_samples(struct reading *reading, size_t process, int32_t rank) {
    struct rs_scanner *rows = &reading->samples;
    rs_spans periods = {0};
    RS_SCAN (rows, process) {
        int64_t samples = RS_MIN(rs_scanner_get(rows, rs_pc_samples_samples), INT32_MAX);
        struct rs_hot_spot at = {(int32_t)rs_scanner_get(rows, rs_pc_samples_name),
                                 (int32_t)rs_scanner_get(rows, rs_pc_samples_file),
                                 (int32_t)rs_scanner_get(rows, rs_pc_samples_line),
                                 (int32_t)rs_scanner_get(rows, rs_pc_samples_reason),
                                 rs_scanner_get(rows, rs_pc_samples_address),
                                 0};
        if (samples <= 0 || !is_wanted(reading, rows))
            continue;
        if (!periods.count || RS_LAST(&periods)->start != rs_scanner_span(rows).start)
            RS_PUSH(&periods, rs_scanner_span(rows));
        add_stall(reading, (struct rs_stall_total){at.kernel, rank, at.reason, 0}, samples);
        add_stall(reading, (struct rs_stall_total){at.kernel, -1, at.reason, 0}, samples);
        RS_ITEM_AT(&reading->cell_numbers, key_of(at.kernel, at.address, at.reason),
                   &reading->cells, at)
            ->samples += samples;
        if (at.line > 0) /* not every row of an instruction has it */
            *rs_map_at(&reading->lines, key_of(at.kernel, at.address, 0)) =
                (union rs_word){.halves = {at.file, at.line}};
    }
    rs_spans_merge(&periods);
    rows = &reading->kernels;
    for (rs_scanner_seek(rows, process); periods.count && rs_scanner_has(rows); rows->next++) {
        int64_t start_ns = rs_scanner_get(rows, RS_COLUMN_START);
        if (rs_spans_contain(&periods, start_ns))
            rs_map_at(&reading->kernel_metrics->sampled_launches,
                      rs_label_key(0, (int32_t)rs_scanner_get(rows, rs_kernels_name), rank))
                ->number++;
    }
    rs_vector_free(&periods);
}

static void read_activity(struct reading *reading, size_t process) {
    struct rs_scanner *rows = &reading->activity;
    RS_SCAN (rows, process) {
        int64_t number = rs_scanner_get(rows, rs_pm_samples_gpu);
        double time_ns = (double)rs_span_length(rs_scanner_span(rows)),
               active = real_of(rows, rs_pm_samples_sm_active);
        if (number < 0 || time_ns == 0 || !is_wanted(reading, rows))
            continue;
        if (!reading->kernel_metrics->gpus)
            reading->kernel_metrics->gpus =
                RS_NEW(struct rs_gpu_activity, reading->trace->gpu_count);
        struct rs_gpu_activity *gpu = &reading->kernel_metrics->gpus[number];
        double read = (double)rs_scanner_get(rows, rs_pm_samples_read_bytes);
        double written = (double)rs_scanner_get(rows, rs_pm_samples_written_bytes);
        gpu->samples++;
        gpu->time_ns += time_ns;
        gpu->active_ns += active > 0 ? time_ns * RS_MIN(active, 1) : 0;
        gpu->read_bytes += read;
        gpu->written_bytes += written;
        gpu->peak_bytes_per_s = RS_MAX(gpu->peak_bytes_per_s, (read + written) * 1e9 / time_ns);
    }
}

static int by_kernel_then_heat(const struct rs_hot_spot *a, const struct rs_hot_spot *b) {
    return a->kernel != b->kernel     ? RS_COMPARE(a->kernel, b->kernel)
           : a->samples != b->samples ? RS_COMPARE(b->samples, a->samples)
           : a->address != b->address ? RS_COMPARE(a->address, b->address)
                                      : RS_COMPARE(a->reason, b->reason);
}

/* The hottest cell comes first, and gives a spot its address. */
static void fold_hot_spots(struct reading *reading) {
    struct rs_map numbers = {0}, reasons = {0};
    rs_vector_sort(&reading->cells, by_kernel_then_heat);
    RS_VECTOR_EACH (cell, &reading->cells) {
        const struct rs_map_slot *line =
            rs_map_find(&reading->lines, key_of(cell->kernel, cell->address, 0));
        struct rs_hot_spot fresh = {cell->kernel,
                                    line ? line->value.halves[0] : 0,
                                    line ? line->value.halves[1] : 0,
                                    cell->reason,
                                    cell->address,
                                    0};
        uint64_t key = line ? key_of(fresh.kernel, fresh.file, fresh.line)
                            : key_of(fresh.kernel, -1, fresh.address);
        struct rs_hot_spot *spot =
            RS_ITEM_AT(&numbers, key, &reading->kernel_metrics->hot_spots, fresh);
        spot->samples += cell->samples;
        uint64_t own =
            rs_map_at(&reasons, rs_hash_combine(key, (uint64_t)cell->reason) | 1)->number +=
            (uint64_t)cell->samples;
        if (own > rs_map_at(&reasons, rs_hash_combine(key, (uint64_t)spot->reason) | 1)->number)
            spot->reason = cell->reason;
    }
    rs_vector_sort(&reading->kernel_metrics->hot_spots, by_kernel_then_heat);
    rs_map_free(&numbers);
    rs_map_free(&reasons);
}

static int by_kernel_metric_and_rank(const struct rs_metric_total *a,
                                     const struct rs_metric_total *b) {
    return a->kernel != b->kernel   ? RS_COMPARE(a->kernel, b->kernel)
           : a->metric != b->metric ? RS_COMPARE(a->metric, b->metric)
                                    : RS_COMPARE(a->rank, b->rank);
}

static int by_kernel_rank_and_count(const struct rs_stall_total *a,
                                    const struct rs_stall_total *b) {
    return a->kernel != b->kernel     ? RS_COMPARE(a->kernel, b->kernel)
           : a->rank != b->rank       ? RS_COMPARE(a->rank, b->rank)
           : a->samples != b->samples ? RS_COMPARE(b->samples, a->samples)
                                      : RS_COMPARE(a->reason, b->reason);
}

static int by_falling_weight(const struct rs_measured_kernel *a,
                             const struct rs_measured_kernel *b) {
    return a->weight != b->weight ? RS_COMPARE(b->weight, a->weight)
                                  : RS_COMPARE(a->symbol, b->symbol);
}

static void list_kernels(const struct rs_trace *trace, struct rs_kernel_metrics *kernel_metrics) {
    struct rs_map numbers = {0};
#define ADD_PARTS(list, weight_of) \
    RS_VECTOR_EACH (item, &kernel_metrics->list) { \
        struct rs_measured_kernel *kernel = \
            RS_ITEM_AT(&numbers, rs_map_key32(item->kernel), &kernel_metrics->kernels, \
                       (struct rs_measured_kernel){.symbol = item->kernel}); \
        if (!kernel->list.count++) \
            kernel->list.first = (size_t)(item - kernel_metrics->list.items); \
        kernel->weight += (weight_of); \
    }
    ADD_PARTS(metrics, strcmp(trace->strings[item->metric], RS_TIME_METRIC) ? (double)item->count
                                                                            : item->sum)
    ADD_PARTS(stalls, 0)
    ADD_PARTS(hot_spots, (double)item->samples)
    rs_map_free(&numbers);
    RS_VECTOR_EACH (kernel, &kernel_metrics->kernels) {
        kernel->name = rs_symbol_demangle(trace->strings[kernel->symbol]);
        kernel->short_name = rs_symbol_shorten(kernel->name);
        for (size_t i = 0; i < kernel->hot_spots.count; i++)
            kernel->samples += kernel_metrics->hot_spots.items[kernel->hot_spots.first + i].samples;
        rs_find_bottleneck(trace, kernel_metrics, kernel);
    }
    rs_vector_sort(&kernel_metrics->kernels, by_falling_weight);
}

rs_status rs_kernel_metrics_read(const struct rs_trace *trace, const struct rs_selection *selection,
                                 struct rs_kernel_metrics *kernel_metrics) {
    struct reading reading = {trace, selection, kernel_metrics, .status = RS_OK};
    reading.counters = rs_scanner_of(trace, rs_table_counters, RS_ALL_BITS, &reading.status);
    reading.samples = rs_scanner_of(trace, rs_table_pc_samples, RS_ALL_BITS, &reading.status);
    reading.activity = rs_scanner_of(trace, rs_table_pm_samples, RS_ALL_BITS, &reading.status);
    reading.kernels =
        rs_scanner_of(trace, rs_table_kernels, RS_BIT(rs_kernels_start) | RS_BIT(rs_kernels_name),
                      &reading.status);
    for (size_t process = 0; process < trace->process_count; process++) {
        int32_t rank = (int32_t)RS_JOB(trace, processes, rank)[process];
        if (!rs_selects_process(trace, selection, process))
            continue;
        read_counters(&reading, process, rank);
        read_samples(&reading, process, rank);
        read_activity(&reading, process);
    }
    fold_hot_spots(&reading);
    rs_vector_sort(&kernel_metrics->metrics, by_kernel_metric_and_rank);
    rs_vector_sort(&kernel_metrics->stalls, by_kernel_rank_and_count);
    list_kernels(trace, kernel_metrics);
    struct rs_scanner *scanners[] = {&reading.counters, &reading.samples, &reading.kernels,
                                     &reading.activity};
    struct rs_map *maps[] = {&reading.metric_numbers, &reading.stall_numbers, &reading.cell_numbers,
                             &reading.lines};
    for (size_t i = 0; i < RS_COUNT_OF(scanners); i++)
        rs_scanner_free(scanners[i]);
    for (size_t i = 0; i < RS_COUNT_OF(maps); i++)
        rs_map_free(maps[i]);
    rs_vector_free(&reading.cells);
    return reading.status;
}

const struct rs_measured_kernel *
rs_measured_kernel_of(const struct rs_kernel_metrics *kernel_metrics, int32_t symbol) {
    RS_VECTOR_EACH (kernel, &kernel_metrics->kernels)
        if (kernel->symbol == symbol)
            return kernel;
    return NULL;
}

void rs_kernel_metrics_free(struct rs_kernel_metrics *kernel_metrics) {
    RS_VECTOR_EACH (kernel, &kernel_metrics->kernels) {
        free(kernel->name);
        free(kernel->short_name);
        free(kernel->reason);
        free(kernel->sentence);
    }
    rs_vector_free(&kernel_metrics->kernels);
    rs_vector_free(&kernel_metrics->metrics);
    rs_vector_free(&kernel_metrics->stalls);
    rs_vector_free(&kernel_metrics->hot_spots);
    rs_map_free(&kernel_metrics->sampled_launches);
    free(kernel_metrics->gpus);
}
