#include "analysis/replay/change.h"

#include "analysis/support/thresholds.h"

static uint32_t fixes_of(const struct rs_graph *graph, const struct rs_change *change,
                         const struct rs_node *node) {
    return change->fixes ? change->fixes[graph->ranks[rs_activity_of(graph, node)->rank].own] : 0;
}

static double factor_of(const struct rs_graph *graph, const struct rs_change *change,
                        const struct rs_node *node, int category) {
    uint32_t fixes = fixes_of(graph, change, node);
    uint32_t number = fixes ? change->remedies->work->stretch_of[rs_node_number(graph, node)] : 0;
    if (!number)
        return 1;
    const struct rs_activity *activity = rs_activity_of(graph, node);
    size_t own = graph->ranks[activity->rank].own;
    const struct rs_family_work *family = change->remedies->work->own[own].family;
    const struct rs_stretch *stretch = &family->stretches[number - 1];
    if (category == RS_CATEGORY_FILES)
        stretch = rs_file_stretch(family, stretch, activity);
    return rs_remedy_factor(graph, change->remedies, fixes, own, stretch, category,
                            node->kind == RS_NODE_KERNEL ? node : NULL);
}

/* A thread that keeps step with the main one is as much faster as all its rank's host code. */
static double teamwork_factor(const struct rs_graph *graph, const struct rs_change *change,
                              const struct rs_node *node) {
    const struct rs_work *work = change->remedies->work;
    uint32_t number = work->stretch_of[rs_node_number(graph, node)];
    if (!number || !rs_activity_of(graph, node)->is_teamwork)
        return 1;
    const struct rs_own_work *own = &work->own[graph->ranks[rs_activity_of(graph, node)->rank].own];
    double was_ns = 1, now_ns = 1;
    RS_EACH_CELL(cell, category, &own->family->stretches[number - 1], work->sorts[RS_HOST_CODE]) {
        was_ns += own->times_ns[cell];
        now_ns += own->times_ns[cell] * factor_of(graph, change, node, (int)category);
    }
    return now_ns / was_ns;
}

static double crowding_of(const struct rs_graph *graph, const struct rs_change *change,
                          const struct rs_node *node) {
    int32_t gpu = change->crowding ? rs_activity_of(graph, node)->gpu : -1;
    return gpu >= 0 && !(node->flags & RS_NODE_OUTSIDE) ? change->crowding[gpu] : 1;
}

static double kernel_factor(const struct rs_graph *graph, const struct rs_change *change,
                            const struct rs_node *node) {
    const struct rs_activity *kernel = rs_activity_of(graph, node);
    double crowding = crowding_of(graph, change, node);
    return factor_of(graph, change, node, kernel->category[RS_PART_OWN]) *
           (change->scales && graph->ranks[kernel->rank].selected ? change->scales[kernel->name]
                                                                  : 1) *
           (crowding > 0 ? crowding : 1);
}

static int64_t change_delay(const struct rs_graph *graph, const struct rs_change *change,
                            const struct rs_node *node, const struct rs_node *running,
                            int64_t delay_ns) {
    if (rs_is_gpu(node->kind) && rs_change_ends_turns(graph, change, node))
        return RS_MIN(delay_ns, RS_LAUNCH_LATENCY_NS);
    if (running && !(running->flags & RS_NODE_OUTSIDE))
        return rs_whole((double)delay_ns * kernel_factor(graph, change, running));
    if (rs_is_gpu(node->kind))
        return delay_ns;
    if (!fixes_of(graph, change, node))
        return delay_ns;
    if (!(node->flags & RS_NODE_MAIN))
        return rs_whole((double)delay_ns * teamwork_factor(graph, change, node));
    double factor = factor_of(graph, change, node, rs_host_category(graph, node));
    double code_ns =
        factor < RS_MOSTLY_EXCESS ? RS_MAX((double)delay_ns, node->amount) : node->amount;
    return delay_ns - rs_whole(code_ns * (1 - factor));
}

static double change_kernel(const struct rs_graph *graph, const struct rs_change *change,
                            const struct rs_node *node, double time_ns) {
    double paging_ns = 0;
    if (node->flags & RS_NODE_PAGING)
        paging_ns = RS_MAX(time_ns - rs_kernel_own_ns(graph, node), 0);
    else if (rs_change_ends_turns(graph, change, node) && (node->flags & RS_NODE_PREEMPTED))
        time_ns = rs_kernel_own_ns(graph, node);
    return (time_ns - paging_ns) * kernel_factor(graph, change, node) +
           paging_ns * factor_of(graph, change, node, RS_CATEGORY_TRANSFERS);
}

static int64_t change_duration(const struct rs_graph *graph, const struct rs_change *change,
                               const struct rs_node *node, int64_t time_ns) {
    bool is_network = (node->kind == RS_NODE_MESSAGE || node->kind == RS_NODE_COMMUNICATION) &&
                      !(node->flags & RS_NODE_UNMATCHED);
    if (node->flags & RS_NODE_OUTSIDE)
        return time_ns;
    if (is_network && change->ideal_network)
        return 0;
    if (node->kind == RS_NODE_KERNEL)
        return rs_whole(change_kernel(graph, change, node, (double)time_ns));
    if (is_network && (fixes_of(graph, change, node) & RS_FIX_NETWORK))
        return time_ns - rs_slowness_ns(graph, change->remedies, node, time_ns);
    if (rs_is_file_access(graph, node))
        return rs_whole((double)time_ns * factor_of(graph, change, node, RS_CATEGORY_FILES));
    return rs_is_transfer(node)
               ? rs_whole((double)time_ns * factor_of(graph, change, node, RS_CATEGORY_TRANSFERS))
               : time_ns;
}

struct moved {
    int64_t was_ns, now_ns;
};

/* A message can travel before its receive begins. How far is known from the job's other calls. */
static int64_t time_receive(const struct rs_graph *graph, const struct rs_change *change,
                            const struct rs_node *node, struct moved start, struct moved sent) {
    const struct rs_activity *call = rs_activity_of(graph, node);
    int64_t flight_ns = node->at[RS_END] - sent.was_ns;
    int64_t own_ns = RS_MIN(flight_ns, node->at[RS_END] - start.was_ns);
    int64_t new_ns = change_duration(graph, change, node, own_ns);
    if (sent.was_ns < start.was_ns && flight_ns > 2 * call->exposed_ns)
        return RS_MAX(start.now_ns + new_ns, sent.now_ns + RS_MAX(new_ns, call->exposed_ns));
    return RS_MAX(sent.now_ns + flight_ns - (own_ns - new_ns),
                  start.now_ns + (call->hidden_ns ? RS_MIN(new_ns, call->hidden_ns) : new_ns));
}

bool rs_change_ends_turns(const struct rs_graph *graph, const struct rs_change *change,
                          const struct rs_node *node) {
    return crowding_of(graph, change, node) == 0;
}

/* A point that follows no other. Without MPI, host code comes before a rank's first call. */
static int64_t time_first(const struct rs_graph *graph, const struct rs_change *change,
                          const struct rs_node *node, uint32_t point) {
    if (point % 2 == RS_END || !(node->flags & RS_NODE_MAIN))
        return node->at[point % 2];
    int64_t code_ns = rs_whole(node->amount);
    return node->at[RS_START] - code_ns + change_delay(graph, change, node, NULL, code_ns);
}

/* Most changes are to a few ranks. */
static bool may_touch(const struct rs_change *change, const struct rs_node *node, size_t own) {
    return change->scales || change->crowding || (change->fixes && change->fixes[own]) ||
           (change->ideal_network &&
            (node->kind == RS_NODE_MESSAGE || node->kind == RS_NODE_COMMUNICATION));
}

void rs_change_times(const struct rs_graph *graph, const struct rs_change *changes, size_t count,
                     uint32_t point, const struct rs_awaited *awaited) {
    const struct rs_node *node = rs_node_of(graph, point);
    const struct rs_latest base = awaited->base, sources = awaited->sources;
    int64_t own_ns = node->at[point % 2] - RS_MAX(base.was_ns, sources.was_ns);
    for (size_t i = 0; i < count; i++) {
        const struct rs_change *change = &changes[i];
        int64_t ready_ns = RS_MAX(base.now_ns[i], sources.now_ns[i]), time_ns;
        if (awaited->kinds == 1U << RS_EDGE_LATE_SENDER && !change->ideal_network)
            time_ns = time_receive(graph, change, node, (struct moved){base.was_ns, base.now_ns[i]},
                                   (struct moved){sources.was_ns, sources.now_ns[i]});
        else if (ready_ns == -RS_LATEST_TIME)
            time_ns = time_first(graph, change, node, point);
        else if (own_ns <= 0 || !(awaited->running || may_touch(change, node, awaited->own)))
            time_ns = ready_ns + own_ns;
        else if (point % 2 == RS_END)
            time_ns = ready_ns + change_duration(graph, change, node, own_ns);
        else
            time_ns = RS_MAX(ready_ns + change_delay(graph, change, node, awaited->running, own_ns),
                             base.now_ns[i]);
        base.now_ns[i] = RS_MAX(RS_MIN(time_ns, RS_LATEST_TIME), -RS_LATEST_TIME);
    }
}
