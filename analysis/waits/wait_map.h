/* Puts waiting and blame into the cells of an overview. One thread. */
#pragma once

#include "analysis/graph/graph.h"
#include "store/read/overview.h"

/* Collective, around the additions from one graph. The sums end up in the first process. */
void rs_wait_map_begin(const struct rs_graph *graph, struct rs_overview *overview);
void rs_wait_map_end(const struct rs_graph *graph, struct rs_overview *overview);

/* Adds `rate` for each ns of the time. */
void rs_wait_map_add(struct rs_overview *overview, enum rs_wait_layer layer, int32_t rank,
                     struct rs_span time, double rate);
