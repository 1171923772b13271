/* MPI leaves it open whether a send, or a collective other than a barrier, waits for its partners.
 * Such edges begin as guesses, and stay only where the measured times bear them out. */
#include "analysis/graph/nodes/builder.h"

/* The clocks' error gets no benefit of the doubt: two sends would seem to wait for each other. */
bool rs_may_have_awaited(const struct rs_graph *graph, struct rs_span call, int64_t time_ns) {
    return time_ns > call.start + graph->margin_ns + RS_LEAST_GUESSED_WAIT_NS && time_ns < call.end;
}

static void settle_junctions(const struct rs_graph *graph, struct rs_node *node) {
    RS_EACH_EDGE (edge, graph, node) {
        rs_prefetch_sources(graph, edge);
        const struct rs_node *source = rs_node_of(graph, edge->source);
        if (source->kind < RS_NODE_JUNCTION)
            continue;
        if (source->activity)
            node->flags |= RS_NODE_UNMATCHED;
        bool all_came = source->at[RS_END] <= node->at[RS_END] + graph->margin_ns;
        if (!source->origin_point)
            edge->kind = RS_EDGE_NONE;
        else if (edge->kind == RS_EDGE_IF_ALL_CAME)
            edge->kind = all_came ? RS_EDGE_COLLECTIVE : RS_EDGE_NONE;
    }
}

static bool is_better_guess(const struct rs_graph *graph, const struct rs_edge *edge,
                            const struct rs_edge *best) {
    int64_t time_ns = rs_time_of(graph, edge->source), best_ns = rs_time_of(graph, best->source);
    if (time_ns != best_ns)
        return time_ns > best_ns;
    if (edge->kind != best->kind)
        return edge->kind < best->kind;
    return rs_origin_precedes(rs_origin_of(graph, edge->source), rs_origin_of(graph, best->source));
}

static double variance_of(const int64_t sums[2], int64_t count) {
    double mean = (double)sums[0] / (double)count;
    return (double)sums[1] / (double)count - mean * mean;
}

/* Whether such messages move while a partner is away from MPI. Then many end before it is back, or
 * they end at a steadier time after their posting than after its return. */
static bool moves_by_itself(const struct rs_progress_sums *sums) {
    if (sums->ended_alone > sums->overlaps / RS_OVERLAPS_PER_LONE_END)
        return true;
    return sums->overlaps >= RS_LEAST_PROGRESS_SAMPLES &&
           variance_of(sums->since_post_us, sums->overlaps) <
               variance_of(sums->since_return_us, sums->overlaps);
}

/* Drops the guesses that a call waited for its partner's return, where the network needs none. */
static void settle_returns(const struct rs_graph *graph, const struct rs_node *node,
                           const bool is_independent[2]) {
    RS_EACH_EDGE (edge, graph, node) {
        if (edge->kind == RS_EDGE_GUESSED_RETURN)
            edge->kind = is_independent[true] ? RS_EDGE_NONE : RS_EDGE_GUESSED_RECEIVER;
        else if (edge->kind == RS_EDGE_GUESSED_SENDER && node->kind == RS_NODE_MESSAGE &&
                 is_independent[false])
            edge->kind = RS_EDGE_NONE;
    }
}

/* Only the latest guess can have ended the call, and only if nothing certain explains it. */
static void settle_guesses(const struct rs_graph *graph, const struct rs_node *node) {
    struct rs_edge *best = NULL;
    RS_EACH_EDGE (edge, graph, node) {
        if (edge->kind < RS_EDGE_GUESSED_SENDER)
            continue;
        struct rs_edge *loser = edge;
        if (!best || is_better_guess(graph, edge, best)) {
            loser = best;
            best = edge;
        }
        if (loser)
            loser->kind = RS_EDGE_NONE;
    }
    if (!best)
        return;
    uint32_t end = rs_point(rs_node_number(graph, node), RS_END);
    struct rs_span rest = {rs_binding_of(graph, end, RS_WAITS).ready_ns, node->at[RS_END]};
    best->kind = rs_may_have_awaited(graph, rest, rs_time_of(graph, best->source))
                     ? (unsigned)best->kind - RS_EDGE_GUESSED_SENDER + RS_EDGE_LATE_SENDER
                     : RS_EDGE_NONE;
}

void rs_settle_guesses(struct rs_graph *graph, struct rs_progress_tally *progress) {
    bool is_independent[RS_PATHS][2];
    for (size_t path = 0; path < RS_PATHS; path++) {
        RS_TEAM_SUM(graph->team, progress[path].sums, 2);
        for (size_t is_send = 0; is_send < 2; is_send++)
            is_independent[path][is_send] = moves_by_itself(&progress[path].sums[is_send]);
    }
    RS_VECTOR_EACH (node, &graph->nodes) {
        if (node->edges && (rs_is_mpi(node->kind) || node->kind == RS_NODE_COMMUNICATION)) {
            settle_returns(graph, node, is_independent[rs_path_of(node->traffic)]);
            settle_junctions(graph, node);
            settle_guesses(graph, node);
        }
    }
}
