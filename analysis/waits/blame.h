/* Where the waiting comes from, and what the run's length depends on. Both passes are collective,
 * and leave their results in the graph's activities. One thread. */
#pragma once

#include "analysis/graph/graph.h"
#include "store/read/overview.h"

/* Totals the wait states of the compared ranks, and charges each wait to its first causes. What is
 * not charged, to an activity or to the turns on a shared GPU, is unexplained. Adds both to the
 * overview, if there is one. */
void rs_find_blame(struct rs_graph *graph, struct rs_overview *overview);

void rs_find_critical_path(struct rs_graph *graph);
