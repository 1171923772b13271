#include "analysis/replay/change.h"

#include "analysis/support/thresholds.h"

/* A point, with what is looked up once for all changes. */
struct subject {
    const struct rs_graph *graph;
    const struct rs_remedies *remedies; /* or NULL */
    const struct rs_node *node;
    size_t own;
    struct rs_factors factors; /* of its own time */
    bool is_teamwork;
};

static struct rs_factors factors_of(const struct subject *subject, const struct rs_node *node,
                                    size_t own, int category) {
    if (!subject->remedies || !node->stretch)
        return (struct rs_factors){.changes = false};
    const struct rs_family_work *family = subject->remedies->work->own[own].family;
    const struct rs_stretch *stretch = &family->stretches[node->stretch - 1];
    if (category == RS_CATEGORY_FILES)
        stretch = rs_file_stretch(family, stretch, rs_activity_of(subject->graph, node));
    return rs_factors_of(subject->graph, subject->remedies, own, stretch, category,
                         node->kind == RS_NODE_KERNEL ? node : NULL);
}

/* The category of a point's own time, or -1 if no factor applies to it. */
static int category_of(const struct rs_graph *graph, const struct rs_node *node, int side) {
    if (side == RS_START)
        return (node->flags & RS_NODE_MAIN) && node->amount > 0 ? rs_host_category(graph, node)
                                                                : -1;
    return node->kind == RS_NODE_KERNEL     ? rs_activity_of(graph, node)->category[RS_PART_OWN]
           : rs_is_transfer(node)           ? RS_CATEGORY_TRANSFERS
           : rs_is_file_access(graph, node) ? RS_CATEGORY_FILES
                                            : -1;
}

static uint32_t fixes_of(const struct rs_change *change, size_t own) {
    return change->fixes ? change->fixes[own] : 0;
}

/* A thread that keeps step with the main one is as much faster as all its rank's host code. */
static double teamwork_factor(const struct subject *subject, const struct rs_change *change) {
    const struct rs_work *work = subject->remedies->work;
    const struct rs_own_work *own = &work->own[subject->own];
    double was_ns = 1, now_ns = 1;
    RS_EACH_CELL (cell, category, &own->family->stretches[subject->node->stretch - 1],
                  work->sorts[RS_HOST_CODE]) {
        struct rs_factors factors = factors_of(subject, subject->node, subject->own, (int)category);
        was_ns += own->times_ns[cell];
        now_ns += own->times_ns[cell] * rs_factor_under(&factors, fixes_of(change, subject->own));
    }
    return now_ns / was_ns;
}

static double crowding_of(const struct rs_graph *graph, const struct rs_change *change,
                          const struct rs_node *node) {
    int32_t gpu = change->crowding ? rs_activity_of(graph, node)->gpu : -1;
    return gpu >= 0 && !(node->flags & RS_NODE_OUTSIDE) ? change->crowding[gpu] : 1;
}

bool rs_change_ends_turns(const struct rs_graph *graph, const struct rs_change *change,
                          const struct rs_node *node) {
    return crowding_of(graph, change, node) == 0;
}

/* Beside the remedies'. */
static double kernel_factor(const struct rs_graph *graph, const struct rs_change *change,
                            const struct rs_node *node) {
    double crowding = crowding_of(graph, change, node), scale = 1;
    if (change->scales && graph->ranks[rs_activity_of(graph, node)->rank].selected)
        scale = change->scales[rs_activity_of(graph, node)->name];
    return scale * (crowding > 0 ? crowding : 1);
}

/* Of another rank's kernel, whose time slice this one waited for. */
static double running_factor(const struct subject *subject, const struct rs_change *change,
                             const struct rs_node *running) {
    const struct rs_activity *kernel = rs_activity_of(subject->graph, running);
    size_t own = subject->graph->ranks[kernel->rank].own;
    struct rs_factors factors = factors_of(subject, running, own, kernel->category[RS_PART_OWN]);
    return rs_factor_under(&factors, fixes_of(change, own)) *
           kernel_factor(subject->graph, change, running);
}

static int64_t change_delay(const struct subject *subject, const struct rs_change *change,
                            const struct rs_node *running, int64_t delay_ns) {
    const struct rs_node *node = subject->node;
    if (rs_is_gpu(node->kind) && rs_change_ends_turns(subject->graph, change, node))
        return RS_MIN(delay_ns, RS_LAUNCH_LATENCY_NS);
    if (running && !(running->flags & RS_NODE_OUTSIDE))
        return rs_whole((double)delay_ns * running_factor(subject, change, running));
    if (subject->is_teamwork)
        return rs_whole((double)delay_ns * teamwork_factor(subject, change));
    double factor = rs_factor_under(&subject->factors, fixes_of(change, subject->own));
    if ((fixes_of(change, subject->own) & RS_FIX_OWN_CORE) && (node->flags & RS_NODE_MAIN))
        factor *= subject->remedies->own[subject->own].own_core;
    if (factor == 1)
        return delay_ns;
    double code_ns =
        factor < RS_MOSTLY_EXCESS ? RS_MAX((double)delay_ns, node->amount) : node->amount;
    return delay_ns - rs_whole(code_ns * (1 - factor));
}

static double change_kernel(const struct subject *subject, const struct rs_change *change,
                            double time_ns) {
    const struct rs_node *node = subject->node;
    uint32_t fixes = fixes_of(change, subject->own);
    double factor = rs_factor_under(&subject->factors, fixes) *
                    kernel_factor(subject->graph, change, node) *
                    rs_factor_among_gpus(subject->remedies, node, fixes);
    if (node->flags & RS_NODE_PAGING) {
        double paging_ns = RS_MAX(time_ns - rs_kernel_own_ns(subject->graph, node), 0);
        struct rs_factors transfers =
            factors_of(subject, node, subject->own, RS_CATEGORY_TRANSFERS);
        return (time_ns - paging_ns) * factor + paging_ns * rs_factor_under(&transfers, fixes);
    }
    if ((node->flags & RS_NODE_PREEMPTED) && rs_change_ends_turns(subject->graph, change, node))
        time_ns = rs_kernel_own_ns(subject->graph, node);
    return time_ns * factor;
}

static bool is_network(const struct rs_node *node) {
    return (node->kind == RS_NODE_MESSAGE || node->kind == RS_NODE_COMMUNICATION) &&
           !(node->flags & RS_NODE_UNMATCHED);
}

static int64_t change_duration(const struct subject *subject, const struct rs_change *change,
                               int64_t time_ns) {
    const struct rs_node *node = subject->node;
    uint32_t fixes = fixes_of(change, subject->own);
    if (node->flags & RS_NODE_OUTSIDE)
        return time_ns;
    if (is_network(node))
        return change->ideal_network ||
                       ((fixes & RS_FIX_OWN_CORE) && node->kind == RS_NODE_MESSAGE &&
                        subject->remedies->own[subject->own].has_false_transfers)
                   ? 0
               : fixes & RS_FIX_NETWORK
                   ? time_ns - rs_slowness_ns(subject->graph, subject->remedies, node, time_ns)
                   : time_ns;
    if (node->kind == RS_NODE_KERNEL)
        return rs_whole(change_kernel(subject, change, (double)time_ns));
    return subject->factors.changes
               ? rs_whole((double)time_ns * rs_factor_under(&subject->factors, fixes))
               : time_ns;
}

struct moved {
    int64_t was_ns, now_ns;
};

/* A message can travel before its receive begins. How far is known from the job's other calls. */
static int64_t time_receive(const struct subject *subject, const struct rs_change *change,
                            struct moved start, struct moved sent) {
    const struct rs_node *node = subject->node;
    const struct rs_activity *call = rs_activity_of(subject->graph, node);
    int64_t flight_ns = node->at[RS_END] - sent.was_ns;
    int64_t own_ns = RS_MIN(flight_ns, node->at[RS_END] - start.was_ns);
    int64_t new_ns = change_duration(subject, change, own_ns);
    if (sent.was_ns < start.was_ns && flight_ns > 2 * call->exposed_ns)
        return RS_MAX(start.now_ns + new_ns, sent.now_ns + RS_MAX(new_ns, call->exposed_ns));
    return RS_MAX(sent.now_ns + flight_ns - (own_ns - new_ns),
                  start.now_ns + (call->hidden_ns ? RS_MIN(new_ns, call->hidden_ns) : new_ns));
}

/* A point that follows no other. Without MPI, host code comes before a rank's first call. */
static int64_t time_first(const struct subject *subject, const struct rs_change *change, int side) {
    const struct rs_node *node = subject->node;
    if (side == RS_END || !(node->flags & RS_NODE_MAIN))
        return node->at[side];
    int64_t code_ns = rs_whole(node->amount);
    return node->at[RS_START] - code_ns + change_delay(subject, change, NULL, code_ns);
}

struct rs_changes rs_changes_of(const struct rs_change *each, size_t count) {
    struct rs_changes changes = {each, count, NULL, false};
    for (size_t i = 0; i < count; i++) {
        changes.remedies = each[i].fixes ? each[i].remedies : changes.remedies;
        changes.reach_gpus |=
            each[i].scales || each[i].crowding || (each[i].fixes && each[i].remedies->among_gpus);
    }
    return changes;
}

static int64_t in_range(int64_t time_ns) {
    return RS_MAX(RS_MIN(time_ns, RS_LATEST_TIME), -RS_LATEST_TIME);
}

static void change_point(const struct subject *subject, const struct rs_changes *changes, int side,
                         const struct rs_awaited *awaited, int64_t own_ns) {
    const struct rs_latest base = awaited->base, sources = awaited->sources;
    for (size_t i = 0; i < changes->count; i++) {
        const struct rs_change *change = &changes->each[i];
        int64_t ready_ns = RS_MAX(base.now_ns[i], sources.now_ns[i]), time_ns;
        if (awaited->kinds == 1U << RS_EDGE_LATE_SENDER && !change->ideal_network &&
            !(fixes_of(change, subject->own) & RS_FIX_OWN_CORE))
            time_ns = time_receive(subject, change, (struct moved){base.was_ns, base.now_ns[i]},
                                   (struct moved){sources.was_ns, sources.now_ns[i]});
        else if (ready_ns == -RS_LATEST_TIME)
            time_ns = time_first(subject, change, side);
        else if (own_ns <= 0)
            time_ns = ready_ns + own_ns;
        else if (side == RS_END)
            time_ns = ready_ns + change_duration(subject, change, own_ns);
        else
            time_ns = RS_MAX(ready_ns + change_delay(subject, change, awaited->running, own_ns),
                             base.now_ns[i]);
        base.now_ns[i] = in_range(time_ns);
    }
}

void rs_change_times(const struct rs_graph *graph, const struct rs_changes *changes, uint32_t point,
                     const struct rs_awaited *awaited) {
    const struct rs_node *node = rs_node_of(graph, point);
    const struct rs_latest base = awaited->base, sources = awaited->sources;
    int side = (int)(point % 2), category = category_of(graph, node, side);
    struct subject subject = {graph, changes->remedies, node, awaited->own, .is_teamwork = false};
    if (category >= 0)
        subject.factors = factors_of(&subject, node, awaited->own, category);
    subject.is_teamwork = side == RS_START && rs_is_mpi(node->kind) &&
                          !(node->flags & RS_NODE_MAIN) && changes->remedies && node->stretch &&
                          rs_activity_of(graph, node)->is_teamwork;
    int64_t ready_ns = RS_MAX(base.was_ns, sources.was_ns), own_ns = node->at[side] - ready_ns;
    if (base.was_ns == -RS_LATEST_TIME || subject.is_teamwork || awaited->running ||
        awaited->kinds == 1U << RS_EDGE_LATE_SENDER || (side == RS_END && is_network(node)) ||
        (rs_is_gpu(node->kind) && (changes->reach_gpus || (node->flags & RS_NODE_PAGING))) ||
        ((subject.factors.changes || (changes->remedies && changes->remedies->has_shared_cores)) &&
         side == RS_START)) {
        change_point(&subject, changes, side, awaited, own_ns);
        return;
    }
    /* Most points keep their own time, or multiply it. */
    bool multiplies = subject.factors.changes && own_ns > 0;
    for (size_t i = 0; i < changes->count; i++) {
        uint32_t fixes = multiplies ? fixes_of(&changes->each[i], awaited->own) : 0;
        int64_t new_ns =
            fixes ? rs_whole((double)own_ns * rs_factor_under(&subject.factors, fixes)) : own_ns;
        base.now_ns[i] = in_range(RS_MAX(base.now_ns[i], sources.now_ns[i]) + new_ns);
    }
}
