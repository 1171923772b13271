/* Runs the graph again with changed durations. One thread. */
#pragma once

#include "analysis/replay/change.h"

/* Collective. Gives how much shorter each change, by itself, makes the run. Most of a replay's time
 * goes to fetching the graph, so several changes at once cost much less than one after another. */
void rs_replay(struct rs_graph *graph, const struct rs_change *changes, size_t count,
               int64_t *saved_ns);
