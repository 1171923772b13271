/* The tables of waiting, blame and the critical path, from all ranks' activities. One thread. */
#pragma once

#include "analysis/support/phrases.h"
#include "analysis/waits/times.h"

/* One part of an activity's time, with what it caused: on one rank, or on all. */
struct rs_cost {
    const struct rs_activity *activity; /* of the rank with the largest share */
    enum rs_part part;
    double cost_ns;
    double largest_ns, mean_ns; /* that share; and the mean time that ranks spend on this */
};
typedef RS_VECTOR(struct rs_cost) rs_costs;

/* Scalasca's critical-path imbalance. */
static inline double rs_path_imbalance_ns(const struct rs_cost *cost) {
    return RS_MAX(cost->cost_ns - cost->mean_ns, 0);
}

extern const struct rs_named rs_wait_names[RS_WAIT_STATES];

/* Summed over the compared ranks. Unmatched time is in calls whose partner is missing. */
struct rs_waiting {
    double states_ns[RS_WAIT_STATES];
    double total_ns, unexplained_ns, unmatched_ns, unsteady_ns, turns_ns;
    struct rs_communication communication;
    int64_t unfollowed; /* NCCL's operations */
    rs_costs blame;     /* the largest first */
};

struct rs_critical_path {
    int64_t length_ns;
    rs_costs costs; /* over all ranks, the largest first */
};

/* `all` is from rs_gather_activities(), and the costs point into it. */
struct rs_waiting rs_total_waiting(const struct rs_graph *graph, const struct rs_times *times,
                                   const rs_activities *all);
struct rs_critical_path rs_total_critical_path(const struct rs_graph *graph,
                                               const rs_activities *all);
