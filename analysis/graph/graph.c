#include "analysis/graph/graph.h"

#include "analysis/support/exchange.h"

static bool outranks(const struct rs_graph *graph, const struct rs_edge *edge,
                     const struct rs_binding *best) {
    if (edge->kind != best->kind)
        return edge->kind < best->kind;
    return rs_origin_precedes(rs_origin_of(graph, edge->source), rs_origin_of(graph, best->source));
}

struct rs_binding rs_binding_of(const struct rs_graph *graph, uint32_t point, unsigned kinds) {
    const struct rs_node *node = rs_node_of(graph, point);
    bool is_end = point % 2 == RS_END;
    struct rs_binding best = {is_end ? point - 1 : node->previous, RS_EDGE_NONE, INT64_MIN};
    if (best.source)
        best.ready_ns = rs_time_of(graph, best.source);
    int64_t base_ns = best.ready_ns;
    kinds &= is_end ? RS_TO_END : RS_TO_START;
    RS_EACH_EDGE (edge, graph, node) {
        rs_prefetch_sources(graph, edge);
        if (!(kinds >> edge->kind & 1))
            continue;
        int64_t time_ns = rs_time_of(graph, edge->source);
        if (time_ns > base_ns + (edge->kind >= RS_FIRST_WAIT ? graph->margin_ns : 0) &&
            (time_ns > best.ready_ns || (time_ns == best.ready_ns && outranks(graph, edge, &best))))
            best = (struct rs_binding){edge->source, edge->kind, time_ns};
    }
    if (!best.source)
        best.ready_ns = graph->run.start;
    best.ready_ns = RS_MIN(best.ready_ns, node->at[is_end]);
    return best;
}

uint32_t rs_graph_label(struct rs_graph *graph, uint64_t key) {
    const uint64_t *label = RS_ITEM_AT(&graph->label_numbers, key, &graph->labels, key);
    return (uint32_t)(label - graph->labels.items);
}

void rs_graph_free(struct rs_graph *graph) {
    rs_windows_free(&graph->windows);
    RS_VECTOR_EACH (own, &graph->own) {
        rs_vector_free(&own->reported);
        rs_vector_free(&own->rests);
    }
    rs_vector_free(&graph->own);
    rs_graph_free_nodes(graph);
    rs_vector_free(&graph->activities);
    rs_vector_free(&graph->labels);
    rs_vector_free(&graph->pairs);
    rs_vector_free(&graph->transfer_classes);
    rs_map_free(&graph->label_numbers);
    free(graph->ranks);
    free(graph->sharers);
    free(graph->on_path);
}

void rs_graph_free_nodes(struct rs_graph *graph) {
    rs_vector_free(&graph->nodes);
    rs_vector_free(&graph->edges);
    rs_vector_free(&graph->relays);
}

rs_activities rs_gather_activities(const struct rs_graph *graph) {
    rs_activities joined = {0};
    RS_VECTOR_EACH (activity, &graph->activities)
        RS_PUSH(&joined, *activity);
    RS_TEAM_JOIN(graph->team, &joined);
    size_t *starts = RS_NEW(size_t, graph->rank_count + 1);
    RS_VECTOR_EACH (activity, &joined)
        starts[activity->rank + 1]++;
    for (size_t rank = 0; rank < graph->rank_count; rank++)
        starts[rank + 1] += starts[rank];
    rs_activities all = {RS_NEW(struct rs_activity, joined.count), joined.count, joined.count};
    RS_VECTOR_EACH (activity, &joined)
        all.items[starts[activity->rank]++] = *activity;
    free(starts);
    rs_vector_free(&joined);
    return all;
}
