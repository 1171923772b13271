/* Builds the graph: decides which time it covers, and reads this process's ranks one by one. One
 * thread. */
#pragma once

#include "analysis/graph/graph.h"

/* Collective. The run ends by `until_ns`. A child's work counts as its rank's. Free the graph
 * after a failure too. */
rs_status rs_graph_build(const struct rs_trace *trace, const struct rs_team *team,
                         const struct rs_selection *selection, int64_t until_ns,
                         struct rs_graph *graph);
