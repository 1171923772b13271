/* Finds the MPI call that marks a step. */
#include "analysis/structure/boundaries.h"
#include "analysis/support/exchange.h"
#include "base/statistics.h"

#include <string.h>

enum { MOST_CANDIDATES = 32 };

/* One rank's calls of one function from one site. */
struct repeat {
    RS_SUMMED(count, time_us, synchronises, receives, name, site, first_us,
              last_us /* on a clock that runs only outside MPI, and while it computes */
    );
};

/* By activity; returns what that clock reads at the end. */
static int64_t find_repeats(const struct rs_graph *graph, const struct rs_own_rank *own,
                            struct repeat *repeats) {
    struct rs_span computing = own->computing;
    int64_t clock_ns = 0, since_ns = own->lifetime.start;
    size_t next = 0;
    RS_EACH_CALL (call, graph, own) {
        if (!rs_is_mpi(call->kind) && call->kind != RS_NODE_FINISH)
            continue;
        struct rs_span outside = {since_ns, call->at[RS_START]};
        clock_ns += rs_spans_within_next(&own->reported, &next, rs_span_clip(outside, computing));
        since_ns = call->at[RS_END];
        if (call->kind == RS_NODE_FINISH || rs_activity_of(graph, call)->is_file_access ||
            (call->flags & RS_NODE_OUTSIDE))
            continue;
        const struct rs_activity *activity = rs_activity_of(graph, call);
        struct repeat *repeat = &repeats[call->activity];
        if (!repeat->count++)
            *repeat = (struct repeat){1, activity->time_ns / RS_US, .first_us = clock_ns / RS_US,
                                      .name = activity->name, .site = activity->site};
        repeat->synchronises |= (call->flags & RS_NODE_SYNCHRONISES) != 0;
        repeat->receives |= call->traffic.receives;
        repeat->last_us = clock_ns / RS_US;
    }
    return clock_ns / RS_US;
}

static bool is_same_call(const struct repeat *a, const struct repeat *b) {
    return a->name == b->name && a->site == b->site;
}

/* The rank's own call that is most like the candidate, or NULL. Of several it is the last, so that
 * ranks with the same code take the same. */
static const struct repeat *find_like(const struct rs_graph *graph, const struct rs_own_rank *own,
                                      const struct repeat *repeats,
                                      const struct repeat *candidate) {
    const struct repeat *best = NULL;
    for (const struct repeat *each = repeats + own->first_activity;
         each < repeats + own->end_activity; each++) {
        if (each->synchronises != candidate->synchronises ||
            !rs_counts_agree(graph, each->count, candidate->count))
            continue;
        if (is_same_call(each, candidate))
            return each;
        if (!best || (best->receives == each->receives ? each->last_us >= best->last_us
                                                       : each->receives == candidate->receives))
            best = each;
    }
    return best;
}

static int by_falling_time(const struct repeat *a, const struct repeat *b) {
    return a->time_us != b->time_us ? RS_COMPARE(b->time_us, a->time_us) : memcmp(a, b, sizeof *a);
}

/* A rank in the middle, since the first and the last of a chain lack some calls. NULL in the other
 * processes. */
static const struct rs_own_rank *middle_rank(const struct rs_graph *graph) {
    size_t rank = 0;
    for (size_t passed = 0; (passed += graph->ranks[rank].paced) <= graph->paced_count / 2;)
        rank++;
    return rs_own_rank_of(graph, (int32_t)rank);
}

static void list_candidates(const struct rs_graph *graph, const struct repeat *repeats,
                            struct repeat candidates[MOST_CANDIDATES]) {
    const struct rs_own_rank *own = middle_rank(graph);
    if (own) {
        RS_VECTOR(struct repeat) list = {0};
        for (size_t i = own->first_activity; i < own->end_activity; i++)
            if (repeats[i].count >= RS_LEAST_STEPS)
                RS_PUSH(&list, repeats[i]);
        rs_vector_sort(&list, by_falling_time);
        for (size_t i = 0; i < RS_MIN(list.count, MOST_CANDIDATES); i++)
            candidates[i] = list.items[i];
        rs_vector_free(&list);
    }
    RS_TEAM_SUM(graph->team, candidates, MOST_CANDIDATES);
}

/* How one call's loop lies inside another's. */
struct nesting {
    bool varies;      /* in its number of turns */
    double own_share; /* of the work, that which the outer loop does once in each of its turns */
};

static struct nesting find_nesting(const struct rs_graph *graph, const struct rs_own_rank *own,
                                   const struct repeat *outer, const struct repeat *inner) {
    enum { MOST_TURNS = 32 };
    RS_VECTOR(double) pieces = {0}; /* the work between two inner calls */
    double piece_ns = 0, longest_ns = 0, sum_longest_ns = 0, all_ns = 0;
    size_t turns = 0, first = 0;
    struct rs_tally lengths = {0};
    RS_EACH_CALL (call, graph, own) {
        const struct rs_activity *activity = rs_activity_of(graph, call);
        struct repeat seen = {.name = activity->name, .site = activity->site};
        if (turns)
            piece_ns += (double)(call->at[rs_is_mpi(call->kind) ? RS_START : RS_END] -
                                 rs_time_of(graph, call->previous));
        if (turns && is_same_call(&seen, inner)) {
            RS_PUSH(&pieces, piece_ns);
            longest_ns = RS_MAX(longest_ns, piece_ns);
            all_ns += piece_ns;
            piece_ns = 0;
        }
        if (!is_same_call(&seen, outer) || !turns++)
            continue;
        rs_require(rs_tally_add(&lengths, (int64_t)(pieces.count - first)));
        first = pieces.count;
        sum_longest_ns += longest_ns;
        longest_ns = 0;
        if (turns > (size_t)RS_MIN(outer->count - 1, MOST_TURNS))
            break;
    }
    double usual_ns = rs_spread_of(pieces.items, pieces.count).median;
    rs_vector_free(&pieces);
    rs_map_free(&lengths.counts);
    return (struct nesting){3 * lengths.most < 2 * (turns - 1),
                            (sum_longest_ns - usual_ns * (double)(turns - 1)) / RS_MAX(all_ns, 1)};
}

/* A solver's iterations lie inside a step, which has work of its own. A call that comes after every
 * so many turns, with no such work, is for a log. Returns the number of a candidate. */
static size_t choose_loop(const struct rs_graph *graph, const struct rs_own_rank *own,
                          const struct repeat *candidates, const bool *is_fit, size_t chosen) {
    const struct repeat *first = &candidates[chosen];
    size_t outer = chosen, inner = chosen;
    for (size_t i = 0; i < MOST_CANDIDATES; i++) {
        const struct repeat *other = &candidates[i];
        if (is_fit[i] && 2 * other->count <= first->count &&
            (outer == chosen || other->count > candidates[outer].count)) {
            struct nesting nesting = find_nesting(graph, own, other, first);
            outer = nesting.varies && nesting.own_share >= RS_LEAST_OUTER_WORK ? i : outer;
        }
        if (is_fit[i] && other->count >= RS_LEAST_STEPS * (first->count - 1) &&
            (inner == chosen || other->count < candidates[inner].count - 1))
            inner = i;
    }
    if (outer != chosen || inner == chosen)
        return outer;
    struct nesting nesting = find_nesting(graph, own, first, &candidates[inner]);
    bool may_be_stages = candidates[inner].count < RS_LEAST_STEPS_PER_LOG * (first->count - 1);
    return !nesting.varies &&
                   nesting.own_share < (may_be_stages ? RS_MOST_WORK_FOR_LOG : RS_LEAST_OUTER_WORK)
               ? inner
               : chosen;
}

/* Rather one that synchronises all ranks, and one that repeats often; then the one in which most
 * time passes. Its count is 0 if there is none. */
static struct repeat choose_call(const struct rs_graph *graph, const struct repeat *repeats,
                                 int64_t clock_us, enum rs_flow flow) {
    struct repeat candidates[MOST_CANDIDATES] = {{0}};
    struct {
        RS_SUMMED(ranks, time_us, covered_us);
    } votes[MOST_CANDIDATES] = {{0}};
    list_candidates(graph, repeats, candidates);
    RS_VECTOR_EACH (own, &graph->own) {
        for (size_t i = 0; graph->ranks[own->rank].paced && i < MOST_CANDIDATES; i++) {
            const struct repeat *like = find_like(graph, own, repeats, &candidates[i]);
            votes[i].ranks += like != NULL;
            votes[i].time_us += like ? like->time_us : 0;
            votes[i].covered_us += like ? like->last_us - like->first_us : 0;
        }
    }
    RS_TEAM_SUM(graph->team, votes, MOST_CANDIDATES);
    int best_class = -1;
    size_t best = 0;
    bool is_fit[MOST_CANDIDATES];
    for (size_t i = 0; i < MOST_CANDIDATES; i++) {
        /* In a sweep, a message does not lie at the same place of the work on all ranks. */
        int class = 2 * (candidates[i].count >= RS_ENOUGH_STEPS) +
                    (flow == RS_SWEEP ? 3 : 1) * (int)candidates[i].synchronises;
        is_fit[i] = votes[i].ranks == (int64_t)graph->paced_count &&
                    (double)votes[i].covered_us >= RS_LEAST_STEP_COVERAGE * (double)clock_us;
        if (is_fit[i] && (class > best_class ||
                          (class == best_class && votes[i].time_us > votes[best].time_us))) {
            best = i;
            best_class = class;
        }
    }
    if (best_class < 0)
        return (struct repeat){0};
    const struct rs_own_rank *own = middle_rank(graph);
    int64_t chosen = !own ? 0
                     : flow != RS_NO_FLOW
                         ? (int64_t)best
                         : (int64_t)choose_loop(graph, own, candidates, is_fit, best);
    rs_team_sum(graph->team, &chosen, 1);
    return candidates[chosen];
}

/* A step ends with the call, and whatever follows the last call is one more. */
static void mark_calls(const struct rs_graph *graph, const struct rs_own_rank *own, size_t activity,
                       int64_t count, rs_boundaries *boundaries) {
    rs_boundaries ends = {0};
    size_t first_boundary = 0;
    RS_PUSH(boundaries, own->lifetime.start);
    RS_EACH_CALL (call, graph, own) {
        if (rs_is_mpi(call->kind) && boundaries->count < 3)
            RS_PUSH(&ends, call->at[RS_END]);
        if (call->activity != activity || (call->flags & RS_NODE_OUTSIDE) ||
            (int64_t)boundaries->count > count)
            continue;
        first_boundary = first_boundary ? first_boundary : ends.count;
        RS_PUSH(boundaries, RS_MAX(call->at[RS_END], call->at[RS_START] + 1));
    }
    rs_begin_first_step(boundaries, &ends, first_boundary);
    RS_PUSH(boundaries, own->lifetime.end + 1);
}

void rs_find_mpi_boundaries(const struct rs_graph *graph, enum rs_flow flow, struct rs_steps *steps,
                            rs_boundaries *boundaries, int64_t *earlier) {
    struct repeat *repeats = RS_NEW(struct repeat, graph->activities.count);
    int64_t clock_us = 0, fewest = INT64_MAX;
    RS_VECTOR_EACH (own, &graph->own)
        clock_us += graph->ranks[own->rank].paced ? find_repeats(graph, own, repeats) : 0;
    rs_team_sum(graph->team, &clock_us, 1);
    struct repeat chosen = choose_call(graph, repeats, clock_us, flow);
    RS_VECTOR_EACH (own, &graph->own) {
        const struct repeat *like = find_like(graph, own, repeats, &chosen);
        fewest = like ? RS_MIN(fewest, like->count) : fewest;
    }
    rs_team_reduce(graph->team, &fewest, 1, MPI_MIN);
    for (size_t i = 0; i < graph->own.count; i++) {
        const struct repeat *like = find_like(graph, &graph->own.items[i], repeats, &chosen);
        if (!like)
            continue;
        size_t activity = (size_t)(like - repeats);
        mark_calls(graph, &graph->own.items[i], activity, fewest, &boundaries[i]);
        earlier[i] = rs_knows_earlier_steps(graph) ? graph->activities.items[activity].earlier : 0;
        /* At the ends of a pipeline: a rank sends after a step's work, but receives before it. */
        earlier[i] += is_same_call(like, &chosen) ? 0 : chosen.receives - like->receives;
    }
    if (chosen.count)
        *steps = (struct rs_steps){RS_STEPS_FROM_MPI, (int32_t)chosen.name, (int32_t)chosen.site,
                                   .count = fewest + 1};
    free(repeats);
}
