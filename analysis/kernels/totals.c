#include "analysis/kernels/totals.h"

#include "analysis/trace/symbols.h"
#include "base/statistics.h"

#include <string.h>

static void list_shares(const struct rs_graph *graph, const rs_activities *activities,
                        struct rs_kernel_totals *totals) {
    struct rs_map placements = {0}, kernels = {0};
    RS_VECTOR_EACH (work, activities) {
        if (work->gpu < 0)
            continue;
        rs_rank_list *users = &totals->gpu_ranks[work->gpu];
        if (!users->count || *RS_LAST(users) != work->rank)
            RS_PUSH(users, work->rank);
        if (!work->is_kernel || !work->count || !graph->ranks[work->rank].selected)
            continue;
        const int32_t *placement = RS_ITEM_AT(&placements, rs_label_key(0, work->gpu, work->rank),
                                              &totals->placements, work->rank);
        struct rs_kernel *kernel =
            RS_ITEM_AT(&kernels, rs_label_key(work->kind, work->name, 0), &totals->all,
                       (struct rs_kernel){.symbol = work->name,
                                          .communication = work->kind == RS_NODE_COMMUNICATION});
        /* One that waits for partners has no time of its own to estimate. */
        double own_ns =
            kernel->communication ? (double)work->time_ns : work->blocks * work->ns_per_block;
        RS_PUSH(&kernel->shares, (struct rs_kernel_share){
                                     (size_t)(placement - totals->placements.items), work, own_ns});
    }
    rs_map_free(&placements);
    rs_map_free(&kernels);
}

static void summarise(const struct rs_graph *graph, const struct rs_kernel_totals *totals,
                      struct rs_kernel *kernel, double *times) {
    memset(times, 0, totals->placements.count * sizeof *times);
    double most_ns = -1;
    RS_VECTOR_EACH (share, &kernel->shares) {
        times[share->placement] = share->own_ns;
        kernel->launches += share->activity->count;
        kernel->preempted += kernel->communication ? 0 : share->activity->preempted;
        kernel->untimed |= !kernel->communication && !share->activity->timed;
        kernel->total_ns += share->own_ns;
        if (share->own_ns > most_ns) {
            most_ns = share->own_ns;
            kernel->slowest_rank = share->activity->rank;
        }
    }
    struct rs_spread spread = rs_spread_of(times, totals->placements.count);
    kernel->least_ns = spread.least;
    kernel->median_ns = spread.median;
    kernel->most_ns = spread.most;
    kernel->name = rs_symbol_demangle(graph->trace->strings[kernel->symbol]);
    kernel->short_name = rs_symbol_shorten(kernel->name);
}

static int by_falling_time(const struct rs_kernel *a, const struct rs_kernel *b) {
    return a->total_ns != b->total_ns ? RS_COMPARE(b->total_ns, a->total_ns)
                                      : strcmp(a->name, b->name);
}

struct rs_kernel_totals rs_total_kernels(const struct rs_graph *graph,
                                         const rs_activities *activities) {
    struct rs_kernel_totals totals = {.gpu_ranks = RS_NEW(rs_rank_list, graph->trace->gpu_count),
                                      .gpu_count = graph->trace->gpu_count};
    list_shares(graph, activities, &totals);
    double *times = RS_NEW(double, totals.placements.count);
    RS_VECTOR_EACH (kernel, &totals.all)
        summarise(graph, &totals, kernel, times);
    free(times);
    rs_vector_sort(&totals.all, by_falling_time);
    return totals;
}

void rs_kernel_totals_free(struct rs_kernel_totals *totals) {
    RS_VECTOR_EACH (kernel, &totals->all) {
        free(kernel->name);
        free(kernel->short_name);
        rs_vector_free(&kernel->shares);
    }
    rs_vector_free(&totals->all);
    rs_vector_free(&totals->placements);
    for (size_t i = 0; i < totals->gpu_count; i++)
        rs_vector_free(&totals->gpu_ranks[i]);
    free(totals->gpu_ranks);
}

const struct rs_kernel *rs_kernel_of(const struct rs_kernel_totals *totals, int32_t symbol) {
    RS_VECTOR_EACH (kernel, &totals->all)
        if (kernel->symbol == symbol && !kernel->communication)
            return kernel;
    return NULL;
}
