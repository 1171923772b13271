/* Ranks that share a GPU take turns on it. Each kernel gets an edge from the other ranks' kernel
 * that ended last before it, so that they still take turns, in the same order, in a replay. */
#include "analysis/graph/build/preemption.h"
#include "analysis/graph/nodes/builder.h"

static int32_t rank_of(const struct rs_graph *graph, uint32_t node) {
    return rs_activity_of(graph, &graph->nodes.items[node])->rank;
}

static void mark_preempted(struct rs_graph *graph, const rs_node_list *work) {
    RS_VECTOR(struct rs_turn) turns = {0};
    RS_VECTOR_EACH (number, work) {
        const struct rs_node *node = &graph->nodes.items[*number];
        if (rs_activity_of(graph, node)->is_kernel)
            RS_PUSH(&turns,
                    (struct rs_turn){rs_node_span(node), rank_of(graph, *number), *number, false});
    }
    rs_mark_preempted(turns.items, turns.count);
    RS_VECTOR_EACH (turn, &turns)
        graph->nodes.items[turn->node].flags |= turn->preempted ? RS_NODE_PREEMPTED : 0;
    rs_vector_free(&turns);
}

/* Whether all ranks' kernels would fit into the pauses between one rank's, as where the launches
 * are the limit. The kernels must be in the order of their ends. */
static bool has_room(const struct rs_graph *graph, const rs_node_list *work) {
    double busy_ns = 0, pauses_ns = 0;
    int64_t sharers = 0;
    const struct rs_node *last = NULL;
    RS_VECTOR_EACH (number, work) {
        const struct rs_node *node = &graph->nodes.items[*number];
        if (node->kind != RS_NODE_KERNEL || (node->flags & RS_NODE_PREEMPTED))
            continue;
        busy_ns += (double)rs_span_length(rs_node_span(node));
        int64_t pause_ns = last ? node->at[RS_START] - last->at[RS_END] : 0;
        pauses_ns += pause_ns > 0 && pause_ns < RS_LONGEST_LAUNCH_PAUSE_NS ? (double)pause_ns : 0;
        sharers = graph->sharers[rs_activity_of(graph, node)->gpu];
        last = node;
    }
    return pauses_ns > RS_LEAST_ROOM * (double)(sharers - 1) * busy_ns;
}

/* Where there is room, a kernel that did not wait for its turn could have had an earlier one. */
static void link_turns(struct rs_graph *graph, rs_node_list *work) {
    rs_sort_nodes(graph, work, RS_END);
    bool keeps_order = !has_room(graph, work);
    uint32_t last = 0,
             last_of_another = 0; /* kernels; the second is of another rank than the first */
    RS_VECTOR_EACH (number, work) {
        const struct rs_node *node = &graph->nodes.items[*number];
        bool same_rank = last && rank_of(graph, last) == rank_of(graph, *number);
        uint32_t source = rs_point(same_rank ? last_of_another : last, RS_END);
        int64_t time_ns = rs_time_of(graph, source);
        bool inside = time_ns > node->at[RS_START] + RS_GPU_TOLERANCE_NS;
        /* A copy has an engine of its own, and needs a turn only where it was seen to wait. */
        bool waits = node->kind == RS_NODE_KERNEL && (keeps_order || inside);
        if (!waits && !inside && node->edges && node->kind != RS_NODE_COMMUNICATION)
            waits =
                time_ns > rs_binding_of(graph, rs_point(*number, RS_START), RS_ALL_EDGES).ready_ns;
        if (source > 1 && waits)
            rs_add_edge(graph, *number, source, inside ? RS_EDGE_TURN_INSIDE : RS_EDGE_TURN);
        if (node->kind == RS_NODE_KERNEL) {
            last_of_another = same_rank ? last_of_another : last;
            last = *number;
        }
    }
}

/* A kernel that began in the middle of another rank's had waited for that one's time slice. */
static void link_slices(struct rs_graph *graph, rs_node_list *work) {
    rs_sort_nodes(graph, work, RS_START);
    uint32_t last = 0; /* the preempted kernel that began last */
    RS_VECTOR_EACH (number, work) {
        const struct rs_node *node = &graph->nodes.items[*number];
        if (node->kind != RS_NODE_KERNEL)
            continue;
        if (last && rank_of(graph, last) != rank_of(graph, *number) &&
            graph->nodes.items[last].at[RS_END] > node->at[RS_START] + RS_GPU_TOLERANCE_NS)
            rs_add_edge(graph, *number, rs_point(last, RS_START), RS_EDGE_TURN);
        last = node->flags & RS_NODE_PREEMPTED ? *number : last;
    }
}

static void count_sharers(struct rs_graph *graph, size_t gpu_count) {
    int32_t *last_user = RS_NEW(int32_t, gpu_count); /* plus 1 */
    RS_VECTOR_EACH (activity, &graph->activities) {
        if (activity->gpu >= 0 && last_user[activity->gpu] != activity->rank + 1) {
            last_user[activity->gpu] = activity->rank + 1;
            graph->sharers[activity->gpu]++;
        }
    }
    free(last_user);
    rs_team_sum(graph->team, graph->sharers, gpu_count);
}

void rs_find_sharing(struct rs_graph *graph) {
    size_t gpu_count = graph->trace->gpu_count;
    graph->sharers = RS_NEW(int64_t, gpu_count);
    count_sharers(graph, gpu_count);
    rs_node_list *work = RS_NEW(rs_node_list, gpu_count);
    RS_VECTOR_EACH (node, &graph->nodes)
        if (rs_is_gpu(node->kind) && rs_is_shared(graph, rs_activity_of(graph, node)->gpu))
            RS_PUSH(&work[rs_activity_of(graph, node)->gpu], rs_node_number(graph, node));
    for (size_t gpu = 0; gpu < gpu_count; gpu++) {
        mark_preempted(graph, &work[gpu]);
        link_turns(graph, &work[gpu]);
        link_slices(graph, &work[gpu]);
        rs_vector_free(&work[gpu]);
    }
    free(work);
}
