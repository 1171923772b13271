/* Walks back from the last rank's finish, always to whatever a point waited for last. The walk
 * moves from process to process, and only one of them has it at a time. */
#include "analysis/support/exchange.h"

#include "analysis/waits/blame.h"

struct position {
    int64_t time_ns;
    uint32_t point;
};

struct path {
    struct rs_graph *graph;
    struct rs_exchange exchange;
};

static void follow(void *context, const void *item) {
    struct path *path = context;
    struct rs_graph *graph = path->graph;
    struct position at = *(const struct position *)item;
    while (at.time_ns > graph->run.start) {
        const struct rs_node *node = rs_node_of(graph, at.point);
        bool is_end = at.point % 2 == RS_END;
        struct rs_binding binding = rs_binding_of(graph, at.point, RS_ALL_EDGES);
        /* A cycle, which a thread or a stream alone cannot have. */
        if (rs_is_on_path(graph, at.point))
            binding = rs_binding_of(graph, at.point, 0);
        graph->on_path[at.point / 64] |= UINT64_C(1) << at.point % 64;
        int64_t ready_ns = RS_MAX(RS_MIN(binding.ready_ns, at.time_ns), graph->run.start);
        int part = is_end || rs_is_gpu(node->kind) ? RS_PART_OWN : RS_PART_HOST;
        if (!(node->flags & RS_NODE_OUTSIDE))
            rs_activity_of(graph, node)->critical_ns[part] += at.time_ns - ready_ns;
        if (!binding.source)
            return;
        struct rs_origin origin = rs_origin_of(graph, binding.source);
        at = (struct position){ready_ns, origin.point};
        if (graph->ranks[origin.rank].owner != graph->team->rank) {
            rs_exchange_queue(&path->exchange, graph->ranks[origin.rank].owner, &at);
            return;
        }
    }
}

void rs_find_critical_path(struct rs_graph *graph) {
    graph->on_path = RS_NEW(uint64_t, 2 * graph->nodes.count / 64 + 1);
    struct path path = {graph, {graph->team, sizeof(struct position), follow, &path, NULL, 0}};
    int64_t last = INT64_MAX;
    RS_VECTOR_EACH (own, &graph->own)
        if (graph->nodes.items[own->finish].at[RS_START] == graph->run.end)
            last = RS_MIN(last, own->rank);
    rs_team_reduce(graph->team, &last, 1, MPI_MIN);
    RS_VECTOR_EACH (own, &graph->own)
        if (own->rank == last)
            follow(&path, &(struct position){graph->run.end, rs_point(own->finish, RS_START)});
    rs_exchange_drain(&path.exchange);
    rs_exchange_free(&path.exchange);
}
