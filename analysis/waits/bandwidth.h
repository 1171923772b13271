/* The whole job's transfers by operation and size, and their bandwidth. One thread. */
#pragma once

#include "analysis/graph/graph.h"

/* Collective. The first process gets all, with most bytes first. A class whose times the clocks
 * cannot vouch for has none. */
rs_transfer_classes rs_total_transfers(const struct rs_graph *graph);

/* In bytes a second; 0 if it is not known. For a collective it is the algorithm bandwidth. */
static inline double rs_bandwidth_of(const struct rs_transfer_class *each) {
    return each->timed ? 1e9 * (double)each->timed_bytes / (double)each->time_ns : 0;
}
