/* Adds nodes, edges and activities, and orders nodes by time. */
#include "analysis/graph/nodes/builder.h"

uint32_t rs_add_node(struct rs_graph *graph, struct rs_node node) {
    rs_require(graph->nodes.count >> (RS_INDEX_BITS - 1) ? RS_FAILED : RS_OK);
    RS_PUSH(&graph->nodes, node);
    return (uint32_t)graph->nodes.count - 1;
}

void rs_add_edge(struct rs_graph *graph, uint32_t node, uint32_t source, enum rs_edge_kind kind) {
    rs_require(graph->edges.count >> RS_INDEX_BITS ? RS_FAILED : RS_OK);
    uint32_t *first = &graph->nodes.items[node].edges;
    RS_PUSH(&graph->edges, (struct rs_edge){source, *first, kind});
    *first = (uint32_t)graph->edges.count - 1;
}

void rs_pack_edges(struct rs_graph *graph) {
    struct rs_edge *packed = RS_NEW(struct rs_edge, graph->edges.count);
    uint32_t count = 1;
    RS_VECTOR_EACH (node, &graph->nodes) {
        uint32_t first = node->edges ? count : 0;
        RS_EACH_EDGE (edge, graph, node) {
            packed[count] = (struct rs_edge){edge->source, edge->next ? count + 1 : 0, edge->kind};
            count++;
        }
        node->edges = first;
    }
    free(graph->edges.items);
    graph->edges.items = packed;
    graph->edges.count = graph->edges.capacity = count;
}

/* `place` is a call's site, or the GPU of GPU work. */
uint32_t rs_find_activity(struct rs_builder *builder, int kind, int32_t name, int32_t place) {
    struct rs_graph *graph = builder->graph;
    union rs_word *number = rs_map_at(&builder->activity_numbers, rs_label_key(kind, name, place));
    if (!number->number) {
        int32_t site = rs_is_gpu(kind) ? -1 : place;
        struct rs_activity fresh = {.rank = builder->own->rank,
                                    .gpu = rs_is_gpu(kind) ? place : -1,
                                    .name = name,
                                    .site = site,
                                    .label = rs_graph_label(graph, rs_label_key(kind, name, site)),
                                    .counts_for = (uint32_t)graph->activities.count,
                                    .kind = (uint8_t)kind,
                                    .timed = true};
        RS_PUSH(&graph->activities, fresh);
        number->number = graph->activities.count;
    }
    return (uint32_t)number->number - 1;
}

bool rs_is_in_ranges(const struct rs_builder *builder, int64_t time_ns) {
    return !builder->ranges || rs_spans_contain(builder->ranges, time_ns);
}

struct keyed {
    const struct rs_node *nodes;
    int side;
};

static int64_t key_of(struct keyed keys, uint32_t node) {
    return keys.nodes[node].at[keys.side];
}

static size_t end_of_run(struct keyed keys, const uint32_t *list, size_t first, size_t count) {
    size_t end = RS_MIN(first + 1, count);
    while (end < count && key_of(keys, list[end - 1]) <= key_of(keys, list[end]))
        end++;
    return end;
}

void rs_sort_nodes(const struct rs_graph *graph, rs_node_list *nodes, int side) {
    struct keyed keys = {graph->nodes.items, side};
    size_t count = nodes->count;
    while (end_of_run(keys, nodes->items, 0, count) < count) {
        const uint32_t *from = nodes->items;
        uint32_t *to = RS_NEW(uint32_t, count);
        for (size_t out = 0; out < count;) {
            size_t middle = end_of_run(keys, from, out, count);
            size_t end = end_of_run(keys, from, middle, count);
            for (size_t a = out, b = middle; out < end; out++)
                to[out] = b == end || (a < middle && key_of(keys, from[a]) <= key_of(keys, from[b]))
                              ? from[a++]
                              : from[b++];
        }
        free(nodes->items);
        *nodes = (rs_node_list){to, count, count};
    }
}

size_t rs_count_ended(const struct rs_graph *graph, const rs_node_list *nodes, int64_t time_ns) {
    return RS_BISECT(i, 0, nodes->count, graph->nodes.items[nodes->items[i]].at[RS_END] <= time_ns);
}
