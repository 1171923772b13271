/* Totals each kernel by placement, which is one rank on one GPU. One thread. */
#pragma once

#include "analysis/graph/graph.h"
#include "analysis/support/phrases.h"

/* One kernel in one placement. */
struct rs_kernel_share {
    size_t placement;
    const struct rs_activity *activity;
    double own_ns; /* the measured time, less an estimate of the preemption and paging in it */
};

struct rs_kernel {
    int32_t symbol;          /* a string number */
    char *name, *short_name; /* demangled; without its parameters */
    bool communication;
    bool untimed; /* in some placement, own_ns follows from its blocks alone */
    RS_VECTOR(struct rs_kernel_share) shares;

    /* Over all placements, those that never ran it too. */
    int64_t launches, preempted;
    double total_ns, least_ns, median_ns, most_ns;
    int32_t slowest_rank;
};

/* For times that are estimates; a warning explains it. */
static inline const char *rs_kernel_mark(const struct rs_kernel *kernel) {
    return kernel->untimed ? "?" : kernel->preempted ? "~" : " ";
}

struct rs_kernel_totals {
    RS_VECTOR(struct rs_kernel) all; /* the most time first */
    rs_rank_list placements;         /* the rank of each */
    rs_rank_list *gpu_ranks;         /* by GPU */
    size_t gpu_count;
};

/* `activities` is from rs_gather_activities(), and the totals point into it. */
struct rs_kernel_totals rs_total_kernels(const struct rs_graph *graph,
                                         const rs_activities *activities);
void rs_kernel_totals_free(struct rs_kernel_totals *totals);

/* The compute kernel with that symbol, or NULL. */
const struct rs_kernel *rs_kernel_of(const struct rs_kernel_totals *totals, int32_t symbol);
