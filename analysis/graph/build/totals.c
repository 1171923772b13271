/* Totals each activity's nodes, and estimates what the kernels that were disturbed by preemption or
 * paging would have cost alone. */
#include "analysis/graph/nodes/builder.h"

#include <string.h>

static void total_work(struct rs_activity *activity, const struct rs_node *node) {
    int64_t time_ns = rs_span_length(rs_node_span(node));
    activity->count++;
    activity->time_ns = rs_add_saturating(activity->time_ns, time_ns);
    if (!activity->is_kernel) {
        activity->bytes = rs_add_saturating(activity->bytes, rs_whole(node->amount));
        return;
    }
    bool disturbed = node->flags & (RS_NODE_PREEMPTED | RS_NODE_PAGING);
    activity->disturbed += disturbed;
    activity->preempted += (node->flags & RS_NODE_PREEMPTED) != 0;
    activity->blocks += node->amount;
    activity->clean_blocks += disturbed ? 0 : node->amount;
    activity->clean_ns += disturbed ? 0 : (double)time_ns;
}

static void spend(const struct rs_graph *graph, int64_t *total_ns, int64_t start, int64_t end) {
    *total_ns = rs_add_saturating(
        *total_ns, rs_span_length(rs_span_clip((struct rs_span){start, end}, graph->run)));
}

static void total_node(const struct rs_graph *graph, struct rs_node *node) {
    if (node->at[RS_END] < graph->run.start || node->at[RS_START] > graph->run.end)
        node->flags |= RS_NODE_OUTSIDE;
    if (node->flags & RS_NODE_OUTSIDE)
        return;
    struct rs_activity *activity = rs_activity_of(graph, node);
    uint32_t start = rs_point(rs_node_number(graph, node), RS_START);
    spend(graph, &activity->spent_ns[RS_PART_OWN],
          rs_binding_of(graph, start + 1, RS_ALL_EDGES).ready_ns, node->at[RS_END]);
    if (rs_is_gpu(node->kind))
        total_work(activity, node);
    else
        spend(graph, &activity->spent_ns[RS_PART_HOST],
              rs_binding_of(graph, start, RS_ALL_EDGES).ready_ns, node->at[RS_START]);
}

/* What all ranks together know of one kernel. */
struct sums {
    RS_SUMMED(untimed, lone_ns, lone_blocks); /* lone: of ranks that nothing ever disturbed */
};

static bool has_own_time(const struct rs_activity *kernel) {
    int64_t clean = kernel->count - kernel->disturbed;
    return !kernel->disturbed || (clean >= RS_LEAST_CLEAN_LAUNCHES &&
                                  100 * clean >= RS_LEAST_CLEAN_PERCENT * kernel->count);
}

static bool is_lone(const struct rs_graph *graph, const struct rs_activity *kernel) {
    return !kernel->disturbed && !rs_is_shared(graph, kernel->gpu);
}

/* A disturbed launch is taken to cost what the rank's other launches cost per block. Where any rank
 * has too few of those, all that may be disturbed get one cost per block, so that only their grids
 * differ: that of the ranks with a GPU to themselves, or else the least measured. */
static void estimate_costs(struct rs_graph *graph) {
    size_t count = graph->trace->string_count;
    struct sums *sums = RS_NEW(struct sums, count);
    int64_t *least = RS_NEW(int64_t, count); /* the bits of positive doubles have their order */
    memset(least, 0x7f, count * sizeof *least);
    RS_VECTOR_EACH (kernel, &graph->activities) {
        if (!kernel->is_kernel || !kernel->count)
            continue;
        struct sums *sum = &sums[kernel->name];
        sum->untimed += !has_own_time(kernel);
        if (is_lone(graph, kernel)) {
            sum->lone_ns += rs_whole(kernel->clean_ns);
            sum->lone_blocks += rs_whole(kernel->clean_blocks);
        }
        union rs_real measured = {.value = (double)kernel->time_ns / kernel->blocks};
        least[kernel->name] = RS_MIN(least[kernel->name], measured.bits);
    }
    RS_TEAM_SUM(graph->team, sums, count);
    rs_team_reduce(graph->team, least, (int)count, MPI_MIN);
    RS_VECTOR_EACH (kernel, &graph->activities) {
        if (!kernel->is_kernel || !kernel->count)
            continue;
        const struct sums *sum = &sums[kernel->name];
        kernel->timed = !sum->untimed || is_lone(graph, kernel);
        kernel->ns_per_block = kernel->timed ? kernel->clean_ns / kernel->clean_blocks
                               : sum->lone_blocks
                                   ? (double)sum->lone_ns / (double)sum->lone_blocks
                                   : (union rs_real){.bits = least[kernel->name]}.value;
    }
    free(least);
    free(sums);
}

void rs_total_activities(struct rs_graph *graph) {
    RS_VECTOR_EACH (own, &graph->own)
        RS_EACH_NODE (node, graph, own)
            if (node->kind < RS_NODE_JUNCTION)
                total_node(graph, node);
    estimate_costs(graph);
}
