/* Tells the steady steps from start-up and wind-down, and puts every node into its step. */
#include "analysis/structure/steps.h"

#include "analysis/structure/boundaries.h"
#include "analysis/support/exchange.h"
#include "analysis/support/progress.h"
#include "analysis/support/thresholds.h"
#include "base/statistics.h"

/* So that the loads take little memory beside the graph. */
enum { LEAST_GROUPS = 256, MOST_GROUPS = 16384, EVENTS_PER_GROUP = 4 };

static bool has_boundaries(const struct rs_graph *graph, const struct rs_steps *steps,
                           const rs_boundaries *boundaries, size_t own) {
    return graph->ranks[graph->own.items[own].rank].compared &&
           (int64_t)boundaries[own].count == steps->count + 1;
}

static double time_outside_mpi(const struct rs_graph *graph, const struct rs_own_rank *own,
                               const int64_t *boundary) {
    struct rs_span step = {boundary[0], boundary[1]};
    int64_t time_ns = rs_span_length(step);
    RS_EACH_CALL (call, graph, own) {
        if (call->at[RS_START] >= step.end)
            break;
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

/* Leaves `count` as it is, and returns the number of steady steps. */
static int64_t find_steady_steps(const struct rs_graph *graph, struct rs_steps *steps,
                                 const rs_boundaries *boundaries) {
    enum { LONG_FIRST, LONG_LAST, REAL_LAST, VOTES };
    int64_t votes[VOTES] = {0};
    size_t count = (size_t)steps->count;
    double *lengths = RS_NEW(double, count);
    for (size_t i = 0; i < graph->own.count; i++) {
        if (!has_boundaries(graph, steps, boundaries, i))
            continue;
        const int64_t *boundary = boundaries[i].items;
        for (size_t step = 1; step + 1 < count; step++)
            lengths[step - 1] = (double)(boundary[step + 1] - boundary[step]);
        double usual_ns = rs_select(lengths, count - 2, (count - 2) / 2);
        double last_ns = time_outside_mpi(graph, &graph->own.items[i], &boundary[count - 1]);
        votes[LONG_FIRST] += steps->source == RS_STEPS_FROM_NCCL
                                 ? is_warm_up(graph, &graph->own.items[i], &boundaries[i])
                                 : time_outside_mpi(graph, &graph->own.items[i], boundary) >
                                       RS_MOST_STEP_LENGTHS * usual_ns;
        votes[LONG_LAST] += last_ns > RS_MOST_STEP_LENGTHS * usual_ns;
        int64_t computing_ns =
            rs_computing_span(graph, &graph->own.items[i]).end - boundary[count - 1];
        votes[REAL_LAST] += RS_MIN(last_ns, (double)computing_ns) > RS_LEAST_LAST_STEP * usual_ns;
    }
    free(lengths);
    rs_team_sum(graph->team, votes, VOTES);
    bool from_mpi = steps->source == RS_STEPS_FROM_MPI;
    steps->first =
        votes[LONG_FIRST] || (steps->source != RS_STEPS_FROM_NVTX && graph->cut[RS_START]);
    return steps->count - steps->first -
           (rs_is_cut(graph) || (from_mpi && (votes[LONG_LAST] || !votes[REAL_LAST])));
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
        if (graph->ranks[own->rank].compared && graph->cut[RS_START])
            latest_ns[RS_START] = RS_MAX(latest_ns[RS_START], met.start);
        if (graph->ranks[own->rank].compared && graph->cut[RS_END])
            latest_ns[RS_END] = RS_MAX(latest_ns[RS_END], -met.end);
    }
    rs_team_reduce(graph->team, latest_ns, 2, MPI_MAX);
    return (struct rs_span){latest_ns[RS_START], -latest_ns[RS_END]};
}

/* Where earlier steps are missing, only a barrier in each step shows that the ranks are level. */
static bool may_be_offset(const struct rs_graph *graph, const struct rs_steps *steps) {
    if (!graph->cut[RS_START] || rs_knows_earlier_steps(graph))
        return false;
    int64_t fewest = INT64_MAX;
    RS_VECTOR_EACH (own, &graph->own) {
        int64_t barriers = 0;
        RS_EACH_CALL (call, graph, own)
            barriers += (call->flags & RS_NODE_SYNCHRONISES) != 0;
        fewest = graph->ranks[own->rank].compared ? RS_MIN(fewest, barriers) : fewest;
    }
    rs_team_reduce(graph->team, &fewest, 1, MPI_MIN);
    return fewest < steps->count;
}

/* A rank without kernels starts up for as long as the slowest one with kernels. */
static void mark_one_step(const struct rs_graph *graph, rs_boundaries *boundaries) {
    int64_t latest_ns = graph->run.start;
    for (size_t i = 0; i < graph->own.count; i++) {
        const struct rs_own_rank *own = &graph->own.items[i];
        RS_PUSH(&boundaries[i], rs_computing_span(graph, own).start);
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
static void group_boundaries(const struct rs_steps *steps, rs_boundaries *boundaries) {
    for (size_t group = 0; group < steps->group_count; group++)
        boundaries->items[group] = boundaries->items[rs_first_step_of(steps, group)];
    boundaries->items[steps->group_count] = boundaries->items[steps->first + steps->count];
    boundaries->count = steps->group_count + 1;
}

static void assign_steps(const struct rs_graph *graph, const struct rs_own_rank *own,
                         const rs_boundaries *boundaries) {
    size_t passed = 0; /* nodes come nearly in order, so this moves little */
    RS_EACH_NODE (node, graph, own) {
        if (node->kind >= RS_NODE_JUNCTION || (node->flags & RS_NODE_OUTSIDE))
            continue;
        int64_t time_ns = rs_is_gpu(node->kind) ? rs_launch_time(graph, node) : node->at[RS_START];
        while (passed < boundaries->count && boundaries->items[passed] <= time_ns)
            passed++;
        while (passed && boundaries->items[passed - 1] > time_ns)
            passed--;
        node->step = passed < boundaries->count ? (uint16_t)passed : 0;
    }
}

/* Host code counts only while the rank's GPUs have nothing to do. Beside GPU work it costs nothing,
 * and may be a way of waiting for it that leaves no record. */
static void measure_host_code(const struct rs_graph *graph, const struct rs_own_rank *own,
                              const rs_boundaries *boundaries) {
    rs_spans hidden = {0}, others = {0};
    int64_t since_ns = RS_ALL_TIME.start;
    RS_VECTOR_EACH (span, &own->reported) {
        RS_PUSH(&others, (struct rs_span){since_ns, span->start});
        since_ns = span->end;
    }
    RS_PUSH(&others, (struct rs_span){since_ns, RS_ALL_TIME.end});
    RS_EACH_NODE (node, graph, own) {
        bool migrates = node->kind == RS_NODE_COPY && (node->flags & RS_NODE_PAGING);
        if (rs_is_gpu(node->kind) && !migrates)
            RS_PUSH(&hidden, rs_node_span(node));
        else if (rs_is_host(node->kind) && !rs_is_mpi(node->kind) && !(node->flags & RS_NODE_MAIN))
            RS_PUSH(&others, rs_node_span(node));
    }
    rs_spans_merge(&hidden);
    rs_spans_merge(&others);
    rs_require(rs_spans_add(&hidden, &others));
    size_t next = 0;
    since_ns = boundaries->items[0];
    RS_EACH_CALL (call, graph, own) {
        struct rs_span code = {since_ns, call->at[RS_START]};
        if (call->step && code.end > code.start)
            call->amount =
                (float)(rs_span_length(code) - rs_spans_within_next(&hidden, &next, code));
        since_ns = RS_MAX(since_ns, call->at[RS_END]);
    }
    rs_vector_free(&hidden);
    rs_vector_free(&others);
}

static void time_groups(const struct rs_graph *graph, struct rs_steps *steps) {
    RS_TEAM_SUM(graph->team, steps->groups, steps->group_count);
    int64_t ranks = RS_MAX((int64_t)graph->compared_count, 1);
    for (struct rs_step_group *group = steps->groups; group < steps->groups + steps->group_count;
         group++) {
        group->start_ns = graph->run.start + group->start_ns / ranks;
        group->duration_ns /= ranks;
        steps->steady_ns += group->duration_ns;
    }
    steps->steady_ns = RS_MIN(steps->steady_ns, graph->reported_ns);
    steps->startup_ns = steps->groups[0].start_ns - graph->run.start;
}

rs_status rs_find_steps(struct rs_graph *graph, struct rs_steps *steps) {
    rs_progress("finding the steps", 0, 0);
    rs_boundaries *boundaries = RS_NEW(rs_boundaries, graph->own.count);
    rs_status status = rs_find_step_boundaries(graph, steps, boundaries);
    struct rs_steps marked = *steps;
    if (steps->source == RS_NO_STEPS)
        mark_one_step(graph, boundaries);
    else
        steps->count = find_steady_steps(graph, steps, boundaries);
    steps->may_be_offset = steps->source != RS_NO_STEPS && may_be_offset(graph, steps);
    int64_t most_groups = graph->events / (int64_t)graph->rank_count / EVENTS_PER_GROUP;
    most_groups = RS_MIN(RS_MAX(most_groups, LEAST_GROUPS), MOST_GROUPS);
    steps->per_group = (steps->count + most_groups - 1) / most_groups;
    steps->group_count = (size_t)((steps->count + steps->per_group - 1) / steps->per_group);
    steps->groups = RS_NEW(struct rs_step_group, steps->group_count);
    for (size_t i = 0; i < graph->own.count; i++) {
        if (has_boundaries(graph, &marked, boundaries, i)) {
            group_boundaries(steps, &boundaries[i]);
            assign_steps(graph, &graph->own.items[i], &boundaries[i]);
            measure_host_code(graph, &graph->own.items[i], &boundaries[i]);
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
    time_groups(graph, steps);
    return status;
}
