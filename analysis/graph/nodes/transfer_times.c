/* Times the transfers that a call or a kernel saw from their beginning to their end. One that began
 * earlier may have ended at any time since, and the time before its beginning is waiting. Of all
 * that a call completes, only what began last can have decided its end. */
#include "analysis/graph/nodes/builder.h"

void rs_note_sent(struct rs_builder *builder, uint32_t node, int64_t bytes) {
    rs_completions *all = &builder->transfers.completions;
    if (all->count && RS_LAST(all)->node == node && RS_LAST(all)->partner < 0)
        RS_LAST(all)->bytes = RS_MAX(RS_LAST(all)->bytes, bytes);
    else
        RS_PUSH(all, (struct rs_completion){
                         .node = node, .partner = -1, .begin_ns = INT64_MIN, .bytes = bytes});
}

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is declared here
#define EACH_COMPLETION(each, all, first) \
    for (const struct rs_completion *each = (first); each; \
         each = each->next ? &(all)->items[each->next - 1] : NULL)
// NOLINTEND(bugprone-macro-parentheses)

static const struct rs_completion *latest_of(const rs_completions *all,
                                             const struct rs_completion *first) {
    const struct rs_completion *latest = first;
    EACH_COMPLETION (each, all, first) {
        int order = each->begin_ns != latest->begin_ns
                        ? RS_COMPARE(each->begin_ns, latest->begin_ns)
                    : each->bytes != latest->bytes ? RS_COMPARE(each->bytes, latest->bytes)
                                                   : RS_COMPARE(latest->partner, each->partner);
        latest = order > 0 ? each : latest;
    }
    return latest;
}

/* A probe ends when the message is announced, and a call at the run's edge is cut. */
static bool can_time(const struct rs_builder *builder, const struct rs_node *node) {
    const struct rs_graph *graph = builder->graph;
    const struct rs_activity *activity = rs_activity_of(graph, node);
    return rs_shows_network(graph, node) && !(node->flags & RS_NODE_OUTSIDE) &&
           graph->ranks[activity->rank].compared && node->at[RS_END] < builder->covered.end &&
           builder->name_kinds[activity->name] != RS_MEANS_PROBE;
}

/* Whether the node has nothing of another sort, or that goes further, which may take longer. */
static bool is_like_all(const struct rs_node *node, const struct rs_transfer_class *timed) {
    bool is_collective = timed->function >= 0;
    return node->traffic.is_remote == timed->is_remote &&
           (is_collective ? node->traffic.partner : !node->traffic.joins);
}

/* Like transfers with one partner that begin together are timed together. */
static void time_node(struct rs_builder *builder, const struct rs_completion *first) {
    struct rs_graph *graph = builder->graph;
    const rs_completions *all = &builder->transfers.completions;
    const struct rs_node *node = &graph->nodes.items[first->node];
    const struct rs_completion *latest = latest_of(all, first);
    if (latest->partner < 0 || latest->bytes <= 0 || !can_time(builder, node))
        return;
    struct rs_transfer_class *timed = &graph->transfer_classes.items[latest->class_number];
    int64_t count = 0, bytes = 0, other_bytes = 0, begin_ns = latest->begin_ns;
    EACH_COMPLETION (each, all, first) {
        if (each->partner == latest->partner && each->class_number == latest->class_number) {
            count++;
            bytes = rs_add_saturating(bytes, each->bytes);
            begin_ns = RS_MIN(begin_ns, each->begin_ns);
        } else {
            other_bytes = RS_MAX(other_bytes, each->bytes);
        }
    }
    int64_t ready_ns = rs_binding_of(graph, rs_point(first->node, RS_END), RS_WAITS).ready_ns;
    ready_ns = RS_MAX(ready_ns, latest->begin_ns);
    int64_t time_ns = node->at[RS_END] - ready_ns;
    /* NCCL moves next to nothing before a member's kernel runs. */
    bool was_there = (latest->junction && node->kind == RS_NODE_COMMUNICATION) ||
                     (double)(ready_ns - begin_ns) <= RS_MOST_UNSEEN_TRANSFER * (double)time_ns;
    if (time_ns <= 0 || !was_there || begin_ns <= builder->covered.start ||
        (double)other_bytes > RS_LIKE_SIZES * (double)latest->bytes || !is_like_all(node, timed))
        return;
    timed->timed += count;
    timed->timed_bytes = rs_add_saturating(timed->timed_bytes, bytes);
    timed->time_ns = rs_add_saturating(timed->time_ns, time_ns);
}

void rs_time_transfers(struct rs_builder *builder) {
    const struct rs_graph *graph = builder->graph;
    rs_completions *all = &builder->transfers.completions;
    uint32_t *firsts = RS_NEW(uint32_t, graph->nodes.count); /* by node, from 1 */
    RS_VECTOR_EACH (each, all) {
        if (each->junction)
            each->begin_ns = graph->nodes.items[each->junction].at[RS_END];
        each->next = firsts[each->node];
        firsts[each->node] = (uint32_t)(each - all->items) + 1;
    }
    for (size_t node = 1; node < graph->nodes.count; node++)
        if (firsts[node])
            time_node(builder, &all->items[firsts[node] - 1]);
    free(firsts);
}

void rs_transfers_free(struct rs_transfers *transfers) {
    rs_vector_free(&transfers->completions);
    rs_map_free(&transfers->rule_numbers);
    rs_map_free(&transfers->class_numbers);
}
