#include "analysis/queries/loop.h"

#include "analysis/support/thresholds.h"
#include "analysis/trace/ranges.h"
#include "base/hash.h"

enum { NCCL_KEY = 2 }; /* the hashes are odd */

static uint64_t key_of_name(const struct rs_trace *trace, size_t name) {
    return rs_hash_bytes(0, trace->strings[name], rs_range_stem_length(trace->strings[name])) | 1;
}

static uint64_t key_of_site(const struct rs_trace *trace, size_t site) {
    return rs_hash_combine(0, (uint64_t)RS_JOB(trace, sites, address)[site]) | 1;
}

static void count_calls(const struct rs_graph *graph, struct rs_loop *loop) {
    const struct rs_trace *trace = graph->trace;
    size_t names = trace->string_count, sites = trace->job[rs_table_sites].count;
    int64_t *by_name = RS_NEW(int64_t, names + sites + 1), *by_site = by_name + names,
            *of_nccl = by_site + sites;
    RS_VECTOR_EACH (activity, &graph->activities) {
        if (!graph->ranks[activity->rank].paced)
            continue;
        if (activity->kind == RS_NODE_COMMUNICATION && activity->is_kernel)
            *of_nccl += activity->count;
        if (rs_is_mpi(activity->kind))
            by_name[activity->name] += activity->count;
        if (rs_is_mpi(activity->kind) && activity->site >= 0)
            by_site[activity->site] += activity->count;
    }
    rs_team_sum(graph->team, by_name, names + sites + 1);
    for (size_t i = 0; i <= names + sites; i++) {
        if (!by_name[i])
            continue;
        uint64_t key = i < names           ? key_of_name(trace, i)
                       : i < names + sites ? key_of_site(trace, i - names)
                                           : NCCL_KEY;
        rs_map_at(&loop->calls, key)->number += (uint64_t)by_name[i];
    }
    free(by_name);
}

bool rs_is_short_step(const struct rs_steps *steps, size_t group) {
    return (double)steps->groups[group].duration_ns / (double)rs_steps_in(steps, group) <
           RS_SHORT_STEP * (double)steps->steady_ns / (double)steps->count;
}

/* A short step is set-up that makes the same call, or one whose GPU work a later step waits for.
 * Either way, whole steps lie between the ends of two long ones. */
static void trim_ends(const struct rs_steps *steps, struct rs_loop *loop) {
    size_t first = 0, end = steps->group_count;
    while (end && rs_is_short_step(steps, end - 1))
        end--;
    while (first < end && rs_is_short_step(steps, first))
        first++;
    bool has_short = false;
    for (size_t group = 0; group < end; group++)
        has_short |= rs_is_short_step(steps, group);
    first += has_short;
    bool is_enough = (double)(end - first) >= RS_LEAST_KEPT_STEPS * (double)steps->group_count;
    loop->first_group = is_enough ? first : 0;
    loop->end_group = is_enough ? end : steps->group_count;
}

static bool is_loop(const struct rs_steps *steps) {
    for (size_t group = 0; group < steps->group_count; group++)
        if ((double)steps->groups[group].duration_ns >
            RS_MOST_IN_ONE_STEP * (double)steps->steady_ns)
            return false;
    return steps->source != RS_NO_STEPS && steps->steady_ns > 0;
}

/* Collective. Where the program opens windows, a group's duration leaves the pauses out. */
static int64_t end_of_group(const struct rs_graph *graph, const struct rs_steps *steps,
                            size_t group) {
    if (!graph->windows.program_count)
        return steps->groups[group].start_ns + steps->groups[group].duration_ns;
    if (group + 1 < steps->group_count)
        return steps->groups[group + 1].start_ns;
    int64_t ends_ns = 0;
    RS_VECTOR_EACH (own, &graph->own)
        if (graph->ranks[own->rank].paced)
            ends_ns += own->steady.end - graph->run.start;
    rs_team_sum(graph->team, &ends_ns, 1);
    return graph->run.start + ends_ns / RS_MAX((int64_t)graph->paced_count, 1);
}

struct rs_loop rs_loop_of(const struct rs_graph *graph, const struct rs_steps *steps) {
    struct rs_loop loop = {0};
    if (!is_loop(steps))
        return loop;
    loop.steps = steps->all;
    trim_ends(steps, &loop);
    for (size_t group = loop.first_group; group < loop.end_group; group++)
        loop.kept_steps += rs_steps_in(steps, group);
    loop.time = (struct rs_span){steps->groups[loop.first_group].start_ns,
                                 end_of_group(graph, steps, loop.end_group - 1)};
    loop.mark = steps->source == RS_STEPS_FROM_NCCL
                    ? NCCL_KEY
                    : key_of_name(graph->trace, (size_t)steps->name);
    if (steps->source == RS_STEPS_FROM_MPI && steps->site >= 0)
        loop.marking_site = key_of_site(graph->trace, (size_t)steps->site);
    loop.rank_steps = (double)steps->all * (double)graph->paced_count;
    count_calls(graph, &loop);
    return loop;
}

void rs_loop_free(struct rs_loop *loop) {
    rs_map_free(&loop->calls);
}

static double calls_per_step(const struct rs_loop *loop, uint64_t key) {
    const struct rs_map_slot *slot = key ? rs_map_find(&loop->calls, key) : NULL;
    return slot ? (double)slot->value.number / loop->rank_steps : 0;
}

/* By its site, unless a new build has moved that. A range is no call, and must mark both. */
static bool has_mark_as_often(const struct rs_loop *marked, const struct rs_loop *other) {
    uint64_t key =
        calls_per_step(other, marked->marking_site) > 0 ? marked->marking_site : marked->mark;
    double own = calls_per_step(marked, key), others = calls_per_step(other, key);
    return own > 0 ? RS_MAX(own, others) <= RS_LIKE_MARKS * RS_MIN(own, others)
                   : marked->mark == other->mark;
}

/* Of several calls that come once in a step, it is chance which one marks it. */
bool rs_is_same_loop(const struct rs_loop *a, const struct rs_loop *b) {
    int64_t fewest = RS_MIN(a->steps, b->steps), apart = llabs(a->steps - b->steps);
    return fewest && (apart <= RS_MIN(RS_MOST_STEPS_APART, fewest / RS_STEPS_PER_STEP_APART) ||
                      has_mark_as_often(a, b) || has_mark_as_often(b, a));
}
