/* Finds out, before the graph is built, whether it will fit into the memory that this process may
 * take. Under a cgroup's limit no allocation fails: the kernel kills. One thread. */
#pragma once

#include "analysis/graph/graph.h"

/* Collective, once the ranks have their owners. `time` is what the graph is to cover. The failure
 * says what to run instead. */
rs_status rs_check_memory_need(const struct rs_graph *graph, struct rs_span time,
                               const char *leaner_option);
