#include "analysis/waits/times.h"

#include "analysis/support/exchange.h"
#include "analysis/waits/rank_waits.h"

enum { KINDS = RS_NODE_JUNCTION - RS_NODE_KERNEL };

/* By kind of node; each kind counts only where no earlier one does. */
struct layers {
    rs_spans spans[KINDS];
};

/* Empties the layers. */
static struct rs_gpu_time_split split_time(const struct rs_graph *graph, struct layers *layers) {
    int64_t covered_ns[KINDS];
    for (size_t i = 0; i < KINDS; i++) {
        rs_spans_merge(&layers->spans[i]);
        if (i > 0) {
            rs_require(rs_spans_add(&layers->spans[0], &layers->spans[i]));
            rs_vector_free(&layers->spans[i]);
        }
        covered_ns[i] = rs_spans_within(&layers->spans[0], graph->run);
    }
    rs_vector_free(&layers->spans[0]);
    return (struct rs_gpu_time_split){.kernels_ns = covered_ns[0],
                                      .copies_ns = covered_ns[1] - covered_ns[0],
                                      .communication_ns = covered_ns[2] - covered_ns[1],
                                      .idle_ns = RS_MAX(graph->reported_ns - covered_ns[2], 0)};
}

/* Also adds its work to that of its GPUs. */
static struct rs_gpu_time_split time_gpu_work(const struct rs_graph *graph,
                                              const struct rs_own_rank *own, struct layers *gpus) {
    struct layers rank = {0};
    RS_EACH_NODE (node, graph, own) {
        if (!rs_is_gpu(node->kind) || (node->flags & RS_NODE_OUTSIDE))
            continue;
        int32_t gpu = rs_activity_of(graph, node)->gpu;
        RS_PUSH(&rank.spans[node->kind - RS_NODE_KERNEL], rs_node_span(node));
        if (gpu >= 0)
            RS_PUSH(&gpus[gpu].spans[node->kind - RS_NODE_KERNEL], rs_node_span(node));
    }
    return split_time(graph, &rank);
}

static void add_communication(const struct rs_graph *graph, const struct rs_own_rank *own,
                              int32_t gpu, struct rs_communication *time) {
    rs_spans all = {0}, waiting = {0}, compute = {0};
    RS_EACH_NODE (node, graph, own) {
        if (!rs_is_gpu(node->kind) || rs_activity_of(graph, node)->gpu != gpu)
            continue;
        if (node->kind == RS_NODE_KERNEL) {
            RS_PUSH(&compute, rs_node_span(node));
        } else if (node->kind == RS_NODE_COMMUNICATION && rs_activity_of(graph, node)->is_kernel &&
                   !(node->flags & RS_NODE_OUTSIDE)) {
            RS_PUSH(&all, rs_node_span(node));
            RS_PUSH(&waiting, rs_wait_of(graph, node));
        }
    }
    rs_spans_merge(&all);
    rs_spans_merge(&waiting);
    rs_spans_merge(&compute);
    rs_require(rs_spans_intersect(&compute, &all));
    time->total_ns += rs_spans_within(&all, graph->run);
    time->waiting_ns += rs_spans_within(&waiting, graph->run);
    time->hidden_ns += rs_spans_within(&compute, graph->run);
    rs_vector_free(&all);
    rs_vector_free(&waiting);
    rs_vector_free(&compute);
}

static struct rs_communication time_communication(const struct rs_graph *graph,
                                                  const struct rs_own_rank *own) {
    struct rs_communication time = {0};
    struct rs_map gpus = {0};
    RS_EACH_ACTIVITY (activity, graph, own) {
        if (activity->kind != RS_NODE_COMMUNICATION)
            continue;
        time.stalled_ns += activity->waiting_ns;
        if (activity->is_kernel && !rs_map_at(&gpus, rs_map_key32(activity->gpu))->number++)
            add_communication(graph, own, activity->gpu, &time);
    }
    rs_map_free(&gpus);
    return time;
}

static void time_rank(const struct rs_graph *graph, const struct rs_own_rank *own,
                      struct rs_rank_time *time) {
    time->has_mpi = own->has_mpi;
    time->has_gpu = own->has_gpu;
    int64_t reported_ns = rs_spans_within(&own->reported, RS_ALL_TIME);
    time->mpi_ns = RS_MIN(own->mpi_ns, reported_ns);
    time->outside_mpi_ns = reported_ns - time->mpi_ns;
    time->others_mpi_ns = own->others_mpi_ns;
    time->unsteady_ns = own->unsteady_ns;
    time->unfollowed = graph->ranks[own->rank].whole ? own->unfollowed : 0;
    for (size_t i = 0; i < RS_WAIT_STATES; i++)
        time->waiting_ns += time->waits_ns[i] = own->waits_ns[i];
    RS_EACH_NODE (node, graph, own)
        if ((node->flags & (RS_NODE_UNMATCHED | RS_NODE_OUTSIDE)) == RS_NODE_UNMATCHED &&
            ((node->flags & RS_NODE_MAIN) || node->kind == RS_NODE_COMMUNICATION))
            time->unmatched_ns += node->at[RS_END] - rs_wait_of(graph, node).end;
}

struct rs_times rs_split_times(const struct rs_graph *graph) {
    struct rs_times times = {RS_NEW(struct rs_rank_time, graph->rank_count),
                             RS_NEW(struct rs_gpu_time_split, graph->rank_count),
                             RS_NEW(struct rs_communication, graph->rank_count),
                             RS_NEW(struct rs_gpu_time_split, graph->trace->gpu_count)};
    struct layers *gpus = RS_NEW(struct layers, graph->trace->gpu_count);
    RS_VECTOR_EACH (own, &graph->own) {
        times.ranks[own->rank].turns_ns = own->turns_ns; /* like blame, also if not selected */
        if (graph->ranks[own->rank].selected) {
            time_rank(graph, own, &times.ranks[own->rank]);
            times.rank_gpus[own->rank] = time_gpu_work(graph, own, gpus);
            times.communication[own->rank] = time_communication(graph, own);
        }
    }
    RS_VECTOR_EACH (activity, &graph->activities) {
        for (size_t part = 0; part < RS_PARTS; part++) {
            times.ranks[activity->rank].blame_ns += activity->blame_ns[part];
            times.ranks[activity->rank].critical_ns += activity->critical_ns[part];
        }
    }
    for (size_t gpu = 0; gpu < graph->trace->gpu_count; gpu++)
        times.gpus[gpu] = split_time(graph, &gpus[gpu]);
    free(gpus);
    RS_TEAM_SUM(graph->team, times.ranks, graph->rank_count);
    RS_TEAM_SUM(graph->team, times.rank_gpus, graph->rank_count);
    RS_TEAM_SUM(graph->team, times.communication, graph->rank_count);
    RS_TEAM_SUM(graph->team, times.gpus, graph->trace->gpu_count);
    for (struct rs_gpu_time_split *gpu = times.gpus; gpu < times.gpus + graph->trace->gpu_count;
         gpu++)
        gpu->idle_ns = RS_MAX(
            graph->reported_ns - gpu->kernels_ns - gpu->copies_ns - gpu->communication_ns, 0);
    return times;
}

void rs_times_free(struct rs_times *times) {
    free(times->ranks);
    free(times->rank_gpus);
    free(times->communication);
    free(times->gpus);
}
