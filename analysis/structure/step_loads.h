/* How evenly each step loads the ranks. Both functions are collective. One thread. */
#pragma once

#include "analysis/structure/work.h"

/* Summed over the steps. */
struct rs_step_loads {
    double all_ns;  /* of all compared ranks */
    double most_ns; /* of the rank with most in each step */
};

struct rs_step_loads rs_loads_outside_mpi(const struct rs_graph *graph,
                                          const struct rs_steps *steps);

/* Returns the loads of kernels, and gives each group of steps its busiest rank and its imbalance.
 * That is the most work of any paced rank less the mean; or the sum of that over one family's
 * stretches, if it is more. */
struct rs_step_loads rs_find_step_loads(const struct rs_graph *graph, const struct rs_work *work,
                                        struct rs_steps *steps);
