/* The time in the program's own NVTX ranges, by name and rank. One thread. */
#pragma once

#include "analysis/graph/graph.h"

struct rs_region {
    int32_t name; /* a string, whose number at the end does not count */
    int32_t slowest_rank;
    int64_t visits; /* of that rank */
    int64_t median_ns, most_ns;
};
typedef RS_VECTOR(struct rs_region) rs_regions;

/* Collective. The longest few, in the order of their times. */
rs_status rs_find_regions(const struct rs_graph *graph, rs_regions *regions);
