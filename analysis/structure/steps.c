/* Tells the steady steps from start-up and wind-down, and puts every node into its step. */
#include "analysis/structure/steps.h"

#include "analysis/structure/boundaries.h"
#include "analysis/structure/hash_range.h"
#include "analysis/support/exchange.h"
#include "analysis/support/progress.h"
#include "analysis/support/thresholds.h"
#include "base/hash.h"
#include "base/statistics.h"

/* So that what is kept by step takes little memory beside the graph. */
enum { LEAST_GROUPS = 256, MOST_GROUPS = 16384, EVENTS_PER_GROUP = 4 };

static struct rs_span computing_span(const struct rs_graph *graph, const struct rs_own_rank *own) {
    const struct rs_node *first = NULL, *last = NULL;
    RS_EACH_NODE (node, graph, own) {
        if (node->kind == RS_NODE_KERNEL && !(node->flags & RS_NODE_OUTSIDE)) {
            first = first && first->at[RS_START] <= node->at[RS_START] ? first : node;
            last = last && last->at[RS_END] >= node->at[RS_END] ? last : node;
        }
    }
    if (!first)
        return own->lifetime;
    return rs_span_clip((struct rs_span){rs_launch_time(graph, first), last->at[RS_END]},
                        own->lifetime);
}

static bool has_boundaries(const struct rs_graph *graph, const struct rs_steps *steps,
                           const rs_boundaries *boundaries, size_t own) {
    return graph->ranks[graph->own.items[own].rank].paced &&
           (int64_t)boundaries[own].count == steps->count + 1;
}

static double time_outside_mpi(const struct rs_graph *graph, const struct rs_own_rank *own,
                               const int64_t *boundary) {
    struct rs_span step = {boundary[0], boundary[1]};
    int64_t time_ns = rs_span_length(step);
    /* From the nearer end of the run. */
    bool is_late = step.start - own->lifetime.start > own->lifetime.end - step.end;
    for (const struct rs_node *call = &graph->nodes.items[is_late ? own->finish : own->first_call];
         call > graph->nodes.items &&
         (is_late ? call->at[RS_END] > step.start : call->at[RS_START] < step.end);
         call = is_late ? rs_node_of(graph, call->previous) : &graph->nodes.items[call->next]) {
        time_ns -=
            rs_is_mpi(call->kind) ? rs_span_length(rs_span_clip(rs_node_span(call), step)) : 0;
    }
    return (double)time_ns;
}

/* Over NCCL the host runs ahead of its GPU, so only the mean tells a step's length; and it waits
 * for other ranks in calls that synchronise. With no operation before it, the step holds the
 * start-up. */
static bool is_warm_up(const struct rs_graph *graph, const struct rs_own_rank *own,
                       const rs_boundaries *boundaries) {
    const int64_t *boundary = boundaries->items;
    struct rs_span first = {boundary[0], boundary[1]};
    int64_t time_ns = rs_span_length(first);
    RS_EACH_CALL (call, graph, own) {
        if (call->at[RS_START] >= first.end)
            break;
        uint32_t end = rs_point(rs_node_number(graph, call), RS_END);
        struct rs_span blocked = {call->at[RS_START],
                                  rs_binding_of(graph, end, RS_TO_END).ready_ns};
        time_ns -= rs_span_length(rs_span_clip(blocked, first));
    }
    double mean_ns = (double)(*RS_LAST(boundaries) - first.end) / (double)(boundaries->count - 2);
    return first.start <= own->lifetime.start || (double)time_ns > RS_MOST_STEP_LENGTHS * mean_ns;
}

/* The work before the first of MPI's marks, and after the last, as a share of a step's; the most of
 * any rank, in percent. Before NCCL's first, only whether there is any. */
enum { HEAD, TAIL, WARM_UP, ENDS };

static void measure_ends(const struct rs_graph *graph, const struct rs_own_rank *own,
                         const struct rs_steps *steps, const rs_boundaries *boundaries,
                         int64_t *ends) {
    const int64_t *boundary = boundaries->items;
    size_t count = (size_t)steps->count;
    double *lengths = RS_NEW(double, count);
    for (size_t step = 1; step + 1 < count; step++)
        lengths[step - 1] = (double)(boundary[step + 1] - boundary[step]);
    double usual_ns = RS_MAX(rs_select(lengths, count - 2, (count - 2) / 2), 1);
    free(lengths);
    double head_ns = time_outside_mpi(graph, own, boundary);
    ends[WARM_UP] |= steps->source == RS_STEPS_FROM_NCCL
                         ? is_warm_up(graph, own, boundaries)
                         : head_ns > RS_MOST_STEP_LENGTHS * usual_ns;
    if (steps->source == RS_STEPS_FROM_NCCL)
        ends[HEAD] |= own->computing.start < boundary[1];
    if (steps->source != RS_STEPS_FROM_MPI)
        return;
    struct rs_span computing = own->computing;
    double tail_ns = time_outside_mpi(graph, own, &boundary[count - 1]);
    if (tail_ns <= RS_MOST_STEP_LENGTHS * usual_ns)
        tail_ns = RS_MIN(tail_ns, (double)(computing.end - boundary[count - 1]));
    ends[HEAD] =
        RS_MAX(ends[HEAD],
               rs_whole(100 * RS_MIN(head_ns, (double)(boundary[1] - computing.start)) / usual_ns));
    ends[TAIL] = RS_MAX(ends[TAIL], rs_whole(100 * tail_ns / usual_ns));
}

/* Sets `first` and the counts. A mark of MPI's may lie anywhere in a step, so the work before the
 * first and after the last is one step together, unless each is a whole one. Returns how many
 * boundaries at the start are none of a step. */
static size_t find_steady_steps(const struct rs_graph *graph, struct rs_steps *steps,
                                const rs_boundaries *boundaries) {
    int64_t ends[ENDS] = {0};
    for (size_t i = 0; i < graph->own.count; i++)
        if (has_boundaries(graph, steps, boundaries, i))
            measure_ends(graph, &graph->own.items[i], steps, &boundaries[i], ends);
    rs_team_reduce(graph->team, ends, ENDS, MPI_MAX);
    bool from_mpi = steps->source == RS_STEPS_FROM_MPI;
    bool has_tail =
        !rs_is_cut(graph) && (!from_mpi || (ends[TAIL] > RS_LEAST_LAST_STEP_PERCENT &&
                                            (double)ends[TAIL] <= 100 * RS_MOST_STEP_LENGTHS));
    bool lacks_head =
        from_mpi ? has_tail &&
                       (ends[WARM_UP] || ends[HEAD] + ends[TAIL] < 100 + RS_LEAST_LAST_STEP_PERCENT)
                 : steps->source == RS_STEPS_FROM_NCCL && !ends[HEAD] && !graph->cut[RS_START];
    bool is_cut = steps->source != RS_STEPS_FROM_NVTX && graph->cut[RS_START];
    steps->first = (ends[WARM_UP] && !lacks_head) || is_cut;
    steps->count -= steps->first + lacks_head + !has_tail;
    steps->all = steps->count + (is_cut ? 0 : steps->first);
    return lacks_head;
}

/* At a cut the ranks may be in different parts of the program, so the time that is fair to compare
 * ends at the nearest barrier. It is empty without one. */
static struct rs_span find_fair_time(const struct rs_graph *graph) {
    int64_t latest_ns[2] = {RS_ALL_TIME.start, -RS_ALL_TIME.end}; /* the end is negated */
    RS_VECTOR_EACH (own, &graph->own) {
        struct rs_span met = {RS_ALL_TIME.end, RS_ALL_TIME.start};
        RS_EACH_CALL (call, graph, own) {
            if ((call->flags & RS_NODE_SYNCHRONISES) && call->at[RS_END] >= graph->run.start &&
                call->at[RS_END] <= graph->run.end)
                met = (struct rs_span){RS_MIN(met.start, call->at[RS_END]), call->at[RS_END]};
        }
        if (graph->ranks[own->rank].paced && graph->cut[RS_START])
            latest_ns[RS_START] = RS_MAX(latest_ns[RS_START], met.start);
        if (graph->ranks[own->rank].paced && graph->cut[RS_END])
            latest_ns[RS_END] = RS_MAX(latest_ns[RS_END], -met.end);
    }
    rs_team_reduce(graph->team, latest_ns, 2, MPI_MAX);
    return (struct rs_span){latest_ns[RS_START], -latest_ns[RS_END]};
}

/* Of its barriers, each known by when the last rank came, and of the steps that they are in. It is
 * 0 without any. The steps at the cuts may lack some. */
static uint64_t hash_barriers(const struct rs_graph *graph, const struct rs_steps *steps,
                              const struct rs_own_rank *own) {
    uint64_t hash = 0;
    size_t left_out = steps->group_count > 2;
    RS_EACH_NODE (node, graph, own) {
        if (!(node->flags & RS_NODE_SYNCHRONISES) || node->step <= left_out ||
            node->step > steps->group_count - left_out)
            continue;
        RS_EACH_EDGE (edge, graph, node)
            if (edge->kind == RS_EDGE_COLLECTIVE)
                hash += rs_hash_combine(node->step, (uint64_t)rs_time_of(graph, edge->source));
    }
    return hash;
}

/* Collective. Where earlier steps are missing, only barriers show that the ranks are level: each
 * must lie in the same step on all of them. */
static bool may_be_offset(const struct rs_graph *graph, const struct rs_steps *steps) {
    if (!graph->cut[RS_START] || rs_knows_earlier_steps(graph))
        return false;
    struct rs_hash_range hashes = RS_EMPTY_HASH_RANGE;
    RS_VECTOR_EACH (own, &graph->own)
        if (graph->ranks[own->rank].paced)
            rs_hash_range_add(&hashes, hash_barriers(graph, steps, own));
    rs_hash_ranges_join(graph->team, &hashes, 1);
    return hashes.most <= 0 || !rs_is_one_hash(hashes);
}

/* A rank without kernels starts up for as long as the slowest one with kernels. */
static void mark_one_step(const struct rs_graph *graph, rs_boundaries *boundaries) {
    int64_t latest_ns = graph->run.start;
    for (size_t i = 0; i < graph->own.count; i++) {
        const struct rs_own_rank *own = &graph->own.items[i];
        RS_PUSH(&boundaries[i], own->computing.start);
        RS_PUSH(&boundaries[i], own->lifetime.end + 1);
        if (boundaries[i].items[0] > own->lifetime.start)
            latest_ns = RS_MAX(latest_ns, boundaries[i].items[0]);
    }
    rs_team_reduce(graph->team, &latest_ns, 1, MPI_MAX);
    struct rs_span fair = find_fair_time(graph);
    for (size_t i = 0; i < graph->own.count; i++) {
        int64_t *boundary = boundaries[i].items;
        int64_t start_ns =
            RS_MAX(graph->own.items[i].has_gpu ? boundary[0] : latest_ns, fair.start);
        boundary[1] = RS_MAX(RS_MIN(boundary[1], fair.end), boundary[0]);
        boundary[0] = RS_MIN(RS_MAX(boundary[0], start_ns), boundary[1]);
    }
}

/* Keeps only the boundaries of the groups. */
static void group_boundaries(const struct rs_steps *steps, size_t skipped,
                             rs_boundaries *boundaries) {
    for (size_t group = 0; group < steps->group_count; group++)
        boundaries->items[group] =
            boundaries->items[(int64_t)skipped + rs_first_step_of(steps, group)];
    boundaries->items[steps->group_count] =
        boundaries->items[(int64_t)skipped + steps->first + steps->count];
    boundaries->count = steps->group_count + 1;
}

static void assign_steps(const struct rs_graph *graph, struct rs_own_rank *own,
                         const rs_boundaries *boundaries) {
    own->steady = (struct rs_span){boundaries->items[0], *RS_LAST(boundaries)};
    size_t passed = 0; /* nodes come nearly in order, so this moves little */
    RS_EACH_NODE (node, graph, own) {
        if (node->kind >= RS_NODE_JUNCTION || (node->flags & RS_NODE_OUTSIDE))
            continue;
        int64_t time_ns = rs_launch_time(graph, node);
        while (passed < boundaries->count && boundaries->items[passed] <= time_ns)
            passed++;
        while (passed && boundaries->items[passed - 1] > time_ns)
            passed--;
        node->step = passed < boundaries->count ? (uint16_t)passed : 0;
    }
}

static void time_groups(const struct rs_graph *graph, struct rs_steps *steps) {
    RS_TEAM_SUM(graph->team, steps->groups, steps->group_count);
    int64_t ranks = RS_MAX((int64_t)graph->paced_count, 1);
    for (struct rs_step_group *group = steps->groups; group < steps->groups + steps->group_count;
         group++) {
        group->start_ns = graph->run.start + group->start_ns / ranks;
        group->duration_ns /= ranks;
        steps->steady_ns += group->duration_ns;
    }
    steps->steady_ns = RS_MIN(steps->steady_ns, graph->reported_ns);
    steps->startup_ns = steps->groups[0].start_ns - graph->run.start;
}

/* Steps are looked for on all families that keep a pace, or else on the one that is given. */
static void choose_paced(struct rs_graph *graph, const struct rs_roles *roles,
                         const struct rs_family *only, bool takes_all) {
    graph->paced_count = 0;
    for (int32_t rank = 0; (size_t)rank < graph->rank_count; rank++) {
        const struct rs_family *family = rs_family_of(roles, rank);
        graph->ranks[rank].paced =
            family && (takes_all ||
                       (!family->is_master && !family->is_on_demand && (!only || family == only)));
        graph->paced_count += graph->ranks[rank].paced;
    }
}

static rs_status find_boundaries(struct rs_graph *graph, const struct rs_roles *roles,
                                 struct rs_steps *steps, rs_boundaries *boundaries) {
    const struct rs_family *largest = roles->families.items + roles->largest;
    enum rs_flow flow = !roles->families.count ? RS_NO_FLOW
                        : largest->stages      ? RS_PIPELINE
                        : largest->is_sweep    ? RS_SWEEP
                                               : RS_NO_FLOW;
    choose_paced(graph, roles, NULL, false);
    size_t all = graph->paced_count;
    rs_status status = rs_find_step_boundaries(graph, flow, steps, boundaries);
    if (status == RS_OK && steps->source == RS_NO_STEPS && all && all > largest->size) {
        for (size_t i = 0; i < graph->own.count; i++)
            boundaries[i].count = 0;
        choose_paced(graph, roles, largest, false);
        status = rs_find_step_boundaries(graph, flow, steps, boundaries);
    }
    if (steps->source == RS_NO_STEPS)
        choose_paced(graph, roles, NULL, true);
    return status;
}

/* A rank that keeps no pace, such as a master, is in the step that the others are in. */
static void follow_paced(const struct rs_graph *graph, const struct rs_steps *steps) {
    rs_boundaries boundaries = {0};
    for (size_t group = 0; group < steps->group_count; group++)
        RS_PUSH(&boundaries, steps->groups[group].start_ns);
    const struct rs_step_group *last = &steps->groups[steps->group_count - 1];
    RS_PUSH(&boundaries, last->start_ns + last->duration_ns);
    RS_VECTOR_EACH (own, &graph->own)
        if (graph->ranks[own->rank].compared && !graph->ranks[own->rank].paced)
            assign_steps(graph, own, &boundaries);
    rs_vector_free(&boundaries);
}

rs_status rs_find_steps(struct rs_graph *graph, struct rs_roles *roles, struct rs_steps *steps) {
    rs_progress("finding the steps", 0, 0);
    rs_find_families(graph, roles);
    RS_VECTOR_EACH (own, &graph->own) {
        own->steady = own->lifetime;
        own->computing = own->has_gpu ? computing_span(graph, own) : own->lifetime;
    }
    if (!graph->cut[RS_START])
        rs_find_roles(graph, roles);
    rs_boundaries *boundaries = RS_NEW(rs_boundaries, graph->own.count);
    rs_status status = find_boundaries(graph, roles, steps, boundaries);
    struct rs_steps marked = *steps;
    size_t skipped = 0;
    if (steps->source == RS_NO_STEPS)
        mark_one_step(graph, boundaries);
    else
        skipped = find_steady_steps(graph, steps, boundaries);
    int64_t most_groups = graph->events / (int64_t)graph->rank_count / EVENTS_PER_GROUP;
    most_groups = RS_MIN(RS_MAX(most_groups, LEAST_GROUPS), MOST_GROUPS);
    steps->per_group = (steps->count + most_groups - 1) / most_groups;
    steps->group_count = (size_t)((steps->count + steps->per_group - 1) / steps->per_group);
    steps->groups = RS_NEW(struct rs_step_group, steps->group_count);
    for (size_t i = 0; i < graph->own.count; i++) {
        if (has_boundaries(graph, &marked, boundaries, i)) {
            group_boundaries(steps, skipped, &boundaries[i]);
            assign_steps(graph, &graph->own.items[i], &boundaries[i]);

            for (size_t group = 0; group < steps->group_count; group++) {
                steps->groups[group].start_ns += boundaries[i].items[group] - graph->run.start;
                struct rs_span time = {boundaries[i].items[group], boundaries[i].items[group + 1]};
                steps->groups[group].duration_ns +=
                    graph->windows.program_count
                        ? rs_spans_within(&graph->own.items[i].reported, time)
                        : rs_span_length(time);
            }
        }
        rs_vector_free(&boundaries[i]);
    }
    free(boundaries);
    steps->may_be_offset = steps->source != RS_NO_STEPS && may_be_offset(graph, steps);
    time_groups(graph, steps);
    follow_paced(graph, steps);
    if (graph->cut[RS_START])
        rs_find_roles(graph, roles);
    return status;
}
