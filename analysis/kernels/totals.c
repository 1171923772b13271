/* Totals each kernel on each lane, and its spread over the lanes. */
#include "analysis/report/report.h"
#include "analysis/trace/symbols.h"
#include "base/statistics.h"

#include <string.h>

static void list_shares(struct rs_report *report) {
    struct rs_map lanes = {0}, kernels = {0};
    report->gpu_ranks = RS_NEW(rs_rank_list, report->gpu_count);
    RS_VECTOR_EACH (work, &report->activities) {
        if (work->gpu < 0)
            continue;
        rs_rank_list *users = &report->gpu_ranks[work->gpu];
        if (!users->count || *RS_LAST(users) != work->rank)
            RS_PUSH(users, work->rank);
        if (!work->is_kernel || !work->count || !report->graph.ranks[work->rank].selected)
            continue;
        const int32_t *lane =
            RS_ITEM_AT(&lanes, rs_label_key(0, work->gpu, work->rank), &report->lanes, work->rank);
        struct rs_kernel *kernel =
            RS_ITEM_AT(&kernels, rs_label_key(work->kind, work->name, 0), &report->kernels,
                       (struct rs_kernel){.symbol = work->name,
                                          .communication = work->kind == RS_NODE_COMMUNICATION});
        /* One that waits for partners has no time of its own to estimate. */
        double own_ns =
            kernel->communication ? (double)work->time_ns : work->blocks * work->ns_per_block;
        RS_PUSH(&kernel->shares,
                (struct rs_kernel_share){(size_t)(lane - report->lanes.items), work, own_ns});
    }
    rs_map_free(&lanes);
    rs_map_free(&kernels);
}

static void summarise(const struct rs_report *report, struct rs_kernel *kernel, double *times) {
    memset(times, 0, report->lanes.count * sizeof *times);
    double most_ns = -1;
    RS_VECTOR_EACH (share, &kernel->shares) {
        times[share->lane] = share->own_ns;
        kernel->launches += share->activity->count;
        kernel->preempted += kernel->communication ? 0 : share->activity->preempted;
        kernel->untimed |= !kernel->communication && !share->activity->timed;
        kernel->total_ns += share->own_ns;
        if (share->own_ns > most_ns) {
            most_ns = share->own_ns;
            kernel->slowest_rank = share->activity->rank;
        }
    }
    struct rs_spread spread = rs_spread_of(times, report->lanes.count);
    kernel->least_ns = spread.least;
    kernel->median_ns = spread.median;
    kernel->most_ns = spread.most;
    kernel->name = rs_symbol_demangle(report->trace->strings[kernel->symbol]);
    kernel->short_name = rs_symbol_shorten(kernel->name);
}

static int by_falling_time(const void *left, const void *right) {
    const struct rs_kernel *a = left, *b = right;
    return a->total_ns != b->total_ns ? RS_COMPARE(b->total_ns, a->total_ns)
                                      : strcmp(a->name, b->name);
}

void rs_report_kernels(struct rs_report *report) {
    list_shares(report);
    double *times = RS_NEW(double, report->lanes.count);
    RS_VECTOR_EACH (kernel, &report->kernels)
        summarise(report, kernel, times);
    free(times);
    rs_vector_sort(&report->kernels, by_falling_time);
}

const struct rs_kernel *rs_report_kernel(const struct rs_report *report, int32_t symbol) {
    RS_VECTOR_EACH (kernel, &report->kernels)
        if (kernel->symbol == symbol && !kernel->communication)
            return kernel;
    return NULL;
}
