/* Host code counts only while the rank's GPUs have nothing to do. Beside GPU work it costs nothing,
 * and may be a way of waiting for it that leaves no record. */
#include "analysis/structure/work.h"

/* The time in which the main thread's code does not count. */
static rs_spans find_hidden(const struct rs_graph *graph, const struct rs_own_rank *own) {
    rs_spans hidden = {0}, others = {0};
    int64_t since_ns = RS_ALL_TIME.start;
    RS_VECTOR_EACH (span, &own->reported) {
        RS_PUSH(&others, (struct rs_span){since_ns, span->start});
        since_ns = span->end;
    }
    RS_PUSH(&others, (struct rs_span){since_ns, RS_ALL_TIME.end});
    RS_EACH_NODE (node, graph, own) {
        bool migrates = node->kind == RS_NODE_COPY && (node->flags & RS_NODE_PAGING);
        if (rs_is_gpu(node->kind) && !migrates)
            RS_PUSH(&hidden, rs_node_span(node));
        else if (rs_is_host(node->kind) && !(node->flags & RS_NODE_MAIN) &&
                 (!rs_is_mpi(node->kind) || rs_activity_of(graph, node)->is_teamwork))
            RS_PUSH(&others, rs_node_span(node));
    }
    rs_spans_merge(&hidden);
    rs_spans_merge(&others);
    rs_require(rs_spans_add(&hidden, &others));
    rs_vector_free(&others);
    return hidden;
}

/* How long the rank's other threads worked on during a call, if they then rested until its end.
 * `next` is the first rest that no earlier call has passed. */
static int64_t work_beside(const struct rs_own_rank *own, const struct rs_node *call,
                           size_t *next) {
    int64_t until_ns = call->at[RS_START];
    for (; *next < own->rests.count && own->rests.items[*next].start < call->at[RS_END]; ++*next)
        if (own->rests.items[*next].end >= call->at[RS_END])
            until_ns = RS_MAX(until_ns, own->rests.items[*next].start);
    return until_ns - call->at[RS_START];
}

void rs_measure_host_code(const struct rs_graph *graph, const struct rs_own_rank *own) {
    rs_spans hidden = find_hidden(graph, own);
    size_t next = 0, next_rest = 0;
    int64_t since_ns = graph->cut[RS_START] ? own->steady.start : own->lifetime.start;
    int64_t beside_ns = 0;
    RS_EACH_CALL (call, graph, own) {
        struct rs_span code = {since_ns, RS_MAX(call->at[RS_START], since_ns)};
        if (!(call->flags & RS_NODE_OUTSIDE))
            call->amount = (float)(beside_ns + rs_span_length(code) -
                                   rs_spans_within_next(&hidden, &next, code));
        since_ns = RS_MAX(since_ns, call->at[RS_END]);
        beside_ns = own->has_gpu ? 0 : work_beside(own, call, &next_rest);
    }
    rs_vector_free(&hidden);
}
