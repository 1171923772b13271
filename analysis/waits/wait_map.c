#include "analysis/waits/wait_map.h"

#include "analysis/support/exchange.h"

#include <string.h>

void rs_wait_map_begin(const struct rs_graph *graph, struct rs_overview *overview) {
    size_t cells = overview->ranks * overview->bins;
    if (!overview->waits_ns) {
        overview->waits_ns = rs_non_null(rs_allocate(cells, sizeof *overview->waits_ns));
        overview->is_analysed = RS_NEW(bool, overview->bins);
    } else if (graph->team->rank > 0) {
        memset(overview->waits_ns, 0, cells * sizeof *overview->waits_ns);
    }
}

void rs_wait_map_add(struct rs_overview *overview, enum rs_wait_layer layer, int32_t rank,
                     struct rs_span time, double rate) {
    struct rs_span bins = rs_overview_bins_of(overview, time);
    for (size_t bin = (size_t)bins.start; rate > 0 && bin < (size_t)bins.end; bin++) {
        int64_t inside_ns = rs_span_length(rs_span_clip(time, rs_overview_bin(overview, bin)));
        overview->waits_ns[(size_t)rank * overview->bins + bin][layer] +=
            rs_whole(rate * (double)inside_ns);
    }
}

void rs_wait_map_end(const struct rs_graph *graph, struct rs_overview *overview) {
    const int64_t unknown = RS_ALL_TIME.start; /* what another window adds leaves it below 0 */
    rs_team_sum(graph->team, *overview->waits_ns,
                overview->ranks * overview->bins * RS_WAIT_LAYERS);
    for (size_t bin = 0; bin < overview->bins; bin++) {
        if (!rs_span_length(rs_span_clip(graph->run, rs_overview_bin(overview, bin))))
            continue;
        overview->is_analysed[bin] = true;
        for (size_t rank = 0; rank < overview->ranks; rank++) {
            int64_t *cell = overview->waits_ns[rank * overview->bins + bin];
            if (!graph->ranks[rank].compared)
                cell[RS_LAYER_WAITING] = cell[RS_LAYER_BLAME] = unknown;
        }
    }
}
