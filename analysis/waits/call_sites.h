/* Totals the MPI calls by function and site. One thread. */
#pragma once

#include "analysis/graph/graph.h"

/* All ranks' calls of one function from one site. */
struct rs_call_site {
    int32_t function, site;
    int64_t calls;
    double time_ns, waiting_ns, bytes;
};
typedef RS_VECTOR(struct rs_call_site) rs_call_sites;

/* The most time comes first. `all` is from rs_gather_activities(). */
rs_call_sites rs_total_call_sites(const struct rs_graph *graph, const rs_activities *all);
