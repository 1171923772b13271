/* How evenly each step loads the ranks. One thread. */
#pragma once

#include "analysis/structure/work.h"

enum rs_load { RS_LOAD_WORK, RS_LOAD_OUTSIDE_MPI, RS_LOAD_KERNELS, RS_LOADS };

/* Summed over the steps. */
struct rs_step_loads {
    double all_ns[RS_LOADS];  /* of all compared ranks */
    double most_ns[RS_LOADS]; /* of the rank with most in each step */
};

/* Collective. It gives each group of steps its busiest rank and its imbalance. That is the most
 * work of any paced rank less the mean; or the sum of that over one family's stretches, if it is
 * more. */
struct rs_step_loads rs_find_step_loads(const struct rs_graph *graph, const struct rs_work *work,
                                        struct rs_steps *steps);
