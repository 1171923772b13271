/* A rank's waits for other ranks: those of its main thread, and those of its communication kernels
 * as far as nothing hides them. One thread. */
#pragma once

#include "analysis/graph/graph.h"

struct rs_rank_wait {
    int64_t ready_ns; /* when the late rank came */
    int64_t length_ns;
    uint32_t node;
};
typedef RS_VECTOR(struct rs_rank_wait) rs_rank_waits;

/* In the order of their ends; no moment is in two of them. */
rs_rank_waits rs_rank_waits_of(const struct rs_graph *graph, const struct rs_own_rank *own);

/* From the node's start until its last partner came. */
struct rs_span rs_wait_of(const struct rs_graph *graph, const struct rs_node *node);

/* The point at which the rank's own work was ready for the node. That is before its start for a
 * kernel that queued behind other communication, as the buckets of a backward pass do. */
uint32_t rs_ready_point(const struct rs_graph *graph, uint32_t node);
