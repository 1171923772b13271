/* One function of the program's may make several calls of a step, and a pipeline may have no other
 * operations than those of its microbatches. Then the marks repeat in a cycle, which is the step.
 */
#include "analysis/structure/boundaries.h"
#include "base/statistics.h"

#include <math.h>

enum { MOST_TURNS = 512, LONGEST_CYCLE_OF_WORK = 6, LEAST_CYCLES_OF_WORK = 8 };

/* What a rank does from each boundary to the next. */
struct turns {
    size_t count;
    double outside_mpi_ns[MOST_TURNS];
    int64_t receives[MOST_TURNS];
};

/* The first and the last are left out, since they may hold other things. */
static void read_turns(const struct rs_graph *graph, const struct rs_own_rank *own,
                       const rs_boundaries *boundaries, bool is_pipeline, struct turns *turns) {
    const int64_t *starts = boundaries->items + 1;
    turns->count = RS_MIN(boundaries->count - 3, MOST_TURNS);
    for (size_t i = 0; i < turns->count; i++) {
        turns->outside_mpi_ns[i] = (double)(starts[i + 1] - starts[i]);
        turns->receives[i] = 0;
    }
    RS_EACH_NODE (node, graph, own) {
        if (!is_pipeline && node->at[RS_START] >= starts[turns->count] && rs_is_host(node->kind))
            break;
        bool is_call = rs_is_mpi(node->kind) && (node->flags & RS_NODE_MAIN);
        if (!is_call && !node->traffic.receives)
            continue;
        int64_t time_ns = is_call ? node->at[RS_START] : rs_launch_time(graph, node);
        size_t passed = RS_BISECT(i, 0, turns->count + 1, starts[i] <= time_ns);
        if (!passed || passed > turns->count)
            continue;
        turns->outside_mpi_ns[passed - 1] -=
            is_call ? (double)rs_span_length(rs_node_span(node)) : 0;
        turns->receives[passed - 1] += node->traffic.receives;
    }
}

/* While a pipeline fills, its first stage sends without receiving. */
static int64_t cycle_of_messages(const struct turns *turns) {
    for (size_t cycle = 1; cycle <= turns->count / 2; cycle++) {
        size_t same = cycle;
        while (same < turns->count && turns->receives[same] == turns->receives[same - cycle])
            same++;
        if (same == turns->count)
            return (int64_t)cycle;
    }
    return 1;
}

/* Whether each place in the cycle has a steady time of its own. Where most places are alike, those
 * are the steps, and something more happens in the others. */
static bool has_cycle_of_work(const struct turns *turns, size_t cycle) {
    double usual_ns[LONGEST_CYCLE_OF_WORK], column[MOST_TURNS];
    size_t near = 0;
    for (size_t place = 0; place < cycle; place++) {
        size_t count = 0;
        for (size_t i = place; i < turns->count; i += cycle)
            column[count++] = turns->outside_mpi_ns[i];
        usual_ns[place] = rs_spread_of(column, count).median;
        for (size_t i = 0; i < count; i++)
            near += fabs(column[i] - usual_ns[place]) <= RS_ALIKE_IN_CYCLE * usual_ns[place];
    }
    for (size_t place = 0; place < cycle; place++) {
        size_t alike = 0;
        for (size_t other = 0; other < cycle; other++)
            alike += fabs(usual_ns[other] - usual_ns[place]) <=
                     2 * RS_ALIKE_IN_CYCLE * RS_MAX(usual_ns[other], usual_ns[place]);
        if (3 * alike > 2 * cycle)
            return false;
    }
    return 4 * near >= 3 * turns->count;
}

static size_t cycle_of_work(const struct turns *turns) {
    for (size_t cycle = 2;
         cycle <= RS_MIN(turns->count / LEAST_CYCLES_OF_WORK, LONGEST_CYCLE_OF_WORK); cycle++)
        if (has_cycle_of_work(turns, cycle))
            return cycle;
    return 1;
}

static int64_t find_cycle(const struct rs_graph *graph, bool is_pipeline,
                          const struct rs_steps *steps, const rs_boundaries *boundaries) {
    int64_t longest = 1, votes[LONGEST_CYCLE_OF_WORK + 1] = {0};
    struct turns *turns = RS_NEW(struct turns, 1);
    for (size_t i = 0; i < graph->own.count; i++) {
        if ((int64_t)boundaries[i].count != steps->count + 1)
            continue;
        read_turns(graph, &graph->own.items[i], &boundaries[i], is_pipeline, turns);
        if (is_pipeline)
            longest = RS_MAX(longest, cycle_of_messages(turns));
        else if (!graph->own.items[i].has_gpu)
            votes[cycle_of_work(turns)]++;
    }
    free(turns);
    rs_team_reduce(graph->team, &longest, 1, MPI_MAX);
    rs_team_sum(graph->team, votes, RS_COUNT_OF(votes));
    for (size_t cycle = 2; cycle < RS_COUNT_OF(votes); cycle++)
        longest = 2 * votes[cycle] > (int64_t)graph->paced_count ? (int64_t)cycle : longest;
    return longest;
}

void rs_merge_cycles(const struct rs_graph *graph, bool is_pipeline, struct rs_steps *steps,
                     rs_boundaries *boundaries) {
    if (!is_pipeline && steps->source != RS_STEPS_FROM_MPI)
        return;
    int64_t cycle = find_cycle(graph, is_pipeline, steps, boundaries);
    int64_t count = (steps->count + cycle - 1) / cycle;
    if (count < RS_LEAST_STEPS)
        return;
    for (size_t i = 0; i < graph->own.count; i++) {
        if ((int64_t)boundaries[i].count != steps->count + 1)
            continue;
        for (int64_t step = 0; step <= count; step++)
            boundaries[i].items[step] = boundaries[i].items[RS_MIN(step * cycle, steps->count)];
        boundaries[i].count = (size_t)count + 1;
    }
    steps->count = count;
}
