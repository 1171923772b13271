#include "analysis/waits/rank_waits.h"

struct rs_span rs_wait_of(const struct rs_graph *graph, const struct rs_node *node) {
    uint32_t end = rs_point(rs_node_number(graph, node), RS_END);
    return (struct rs_span){node->at[RS_START], node->edges
                                                    ? rs_binding_of(graph, end, RS_WAITS).ready_ns
                                                    : node->at[RS_START]};
}

uint32_t rs_ready_point(const struct rs_graph *graph, uint32_t node) {
    uint32_t start = rs_point(node, RS_START), latest = 0;
    bool follows_work = false;
    if (graph->nodes.items[node].kind != RS_NODE_COMMUNICATION ||
        rs_node_of(graph, rs_binding_of(graph, start, RS_ALL_EDGES).source)->kind !=
            RS_NODE_COMMUNICATION)
        return start;
    RS_EACH_EDGE (edge, graph, &graph->nodes.items[node]) {
        int kind = rs_node_of(graph, edge->source)->kind;
        if (edge->kind != RS_EDGE_ORDER || kind == RS_NODE_COMMUNICATION)
            continue;
        follows_work |= rs_is_gpu(kind);
        latest = latest && rs_time_of(graph, latest) >= rs_time_of(graph, edge->source)
                     ? latest
                     : edge->source;
    }
    return follows_work ? latest : start;
}

static int by_end(const struct rs_rank_wait *a, const struct rs_rank_wait *b) {
    return a->ready_ns != b->ready_ns ? RS_COMPARE(a->ready_ns, b->ready_ns)
                                      : RS_COMPARE(a->node, b->node);
}

/* While the rank computes, a kernel's waiting costs it nothing. */
static void add_kernels(const struct rs_graph *graph, const struct rs_own_rank *own,
                        rs_rank_waits *waits) {
    rs_spans hidden = {0};
    RS_VECTOR_EACH (wait, waits)
        RS_PUSH(&hidden, (struct rs_span){wait->ready_ns - wait->length_ns, wait->ready_ns});
    RS_EACH_NODE (node, graph, own)
        if (node->kind == RS_NODE_KERNEL)
            RS_PUSH(&hidden, rs_node_span(node));
    rs_spans_merge(&hidden);
    struct rs_span left = graph->run;
    RS_EACH_NODE (node, graph, own) {
        if (node->kind != RS_NODE_COMMUNICATION)
            continue;
        struct rs_span wait = rs_span_clip(rs_wait_of(graph, node), left);
        int64_t length_ns = rs_span_length(wait) - rs_spans_within(&hidden, wait);
        if (length_ns > 0) {
            RS_PUSH(waits, (struct rs_rank_wait){wait.end, length_ns, rs_node_number(graph, node)});
            left.start = wait.end;
        }
    }
    rs_vector_free(&hidden);
    rs_vector_sort(waits, by_end);
}

rs_rank_waits rs_rank_waits_of(const struct rs_graph *graph, const struct rs_own_rank *own) {
    rs_rank_waits waits = {0};
    RS_EACH_CALL (call, graph, own) {
        struct rs_span wait = rs_wait_of(graph, call);
        if (wait.end > wait.start)
            RS_PUSH(&waits, (struct rs_rank_wait){wait.end, rs_span_length(wait),
                                                  rs_node_number(graph, call)});
    }
    bool communicates = false;
    RS_EACH_ACTIVITY (activity, graph, own)
        communicates |= activity->kind == RS_NODE_COMMUNICATION;
    if (communicates)
        add_kernels(graph, own, &waits);
    return waits;
}
