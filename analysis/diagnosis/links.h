/* Traces slow transfers to the link, the rank or the host that they share. One thread. */
#pragma once

#include "analysis/diagnosis/cases.h"
#include "analysis/support/thresholds.h"

/* Collective. Returns the suspects by rank, in the first process; none if no few places explain the
 * slowness. `usual` has the times by rs_transfer_key() with rank 0. */
struct rs_suspect *rs_find_slow_links(const struct rs_search *search, const struct rs_map *usual);

static inline bool rs_is_timed_transfer(const struct rs_search *search,
                                        const struct rs_node *node) {
    return (node->edges || node->traffic.size) && rs_shows_network(search->graph, node) &&
           (node->kind == RS_NODE_COMMUNICATION || (node->flags & RS_NODE_MAIN)) && node->stretch;
}

/* NCCL moves nothing before both kernels run. */
static inline bool rs_is_exposed(const struct rs_node *node, struct rs_binding binding) {
    return binding.kind != RS_EDGE_NONE || node->kind == RS_NODE_COMMUNICATION;
}

/* The mean time above which transfers are slow. A call with several partners shows more or less of
 * its slowest transfer, as another partner comes later or not. */
static inline double rs_slow_transfer_ns(const struct rs_graph *graph, double usual_ns,
                                         bool has_several) {
    return (has_several ? RS_SLOW_EXCHANGES : RS_SLOW_TRANSFERS) * usual_ns +
           (double)graph->margin_ns;
}
