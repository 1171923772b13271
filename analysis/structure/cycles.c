/* One function of the program's may make several calls of a step, and a model may have no other
 * operations than those of its layers or microbatches. Then the marks repeat in a cycle, which is
 * the step.
 */
#include "analysis/structure/boundaries.h"
#include "base/hash.h"
#include "base/statistics.h"

#include <math.h>
#include <string.h>

enum {
    MOST_TURNS = 512,
    MOST_VOTERS = 16,
    KERNEL_NAMES = 32,
    LONGEST_CYCLE_OF_WORK = 6,
    LEAST_CYCLES_OF_WORK = 8
};

/* What a rank does from each boundary to the next. */
struct turns {
    size_t count;
    double outside_mpi_ns[MOST_TURNS];
    int64_t receives[MOST_TURNS];
    int64_t kernels[MOST_TURNS];                /* a hash of their names, in any order */
    float kernels_ns[MOST_TURNS][KERNEL_NAMES]; /* by a hash of the name */
};

/* The first and the last are left out, since they may hold other things. */
static void read_turns(const struct rs_graph *graph, const struct rs_own_rank *own,
                       const rs_boundaries *boundaries, struct turns *turns) {
    const int64_t *starts = boundaries->items + 1;
    turns->count = RS_MIN(boundaries->count - 3, MOST_TURNS);
    memset(turns->kernels_ns, 0, turns->count * sizeof *turns->kernels_ns);
    for (size_t i = 0; i < turns->count; i++) {
        turns->outside_mpi_ns[i] = (double)(starts[i + 1] - starts[i]);
        turns->receives[i] = turns->kernels[i] = 0;
    }
    size_t passed = 0; /* nodes come nearly in order, so this moves little */
    RS_EACH_NODE (node, graph, own) {
        bool is_call = rs_is_mpi(node->kind) && (node->flags & RS_NODE_MAIN);
        if (!is_call && !node->traffic.receives && node->kind != RS_NODE_KERNEL)
            continue;
        int64_t time_ns = rs_launch_time(graph, node);
        while (passed <= turns->count && starts[passed] <= time_ns)
            passed++;
        while (passed && starts[passed - 1] > time_ns)
            passed--;
        if (passed > turns->count && !own->has_gpu)
            break;
        if (!passed || passed > turns->count)
            continue;
        turns->outside_mpi_ns[passed - 1] -=
            is_call ? (double)rs_span_length(rs_node_span(node)) : 0;
        turns->receives[passed - 1] += node->traffic.receives;
        if (node->kind == RS_NODE_KERNEL) {
            uint64_t hash = rs_hash_combine(0, (uint64_t)rs_activity_of(graph, node)->name);
            turns->kernels[passed - 1] += (int64_t)(hash >> 32);
            turns->kernels_ns[passed - 1][hash % KERNEL_NAMES] +=
                (float)rs_span_length(rs_node_span(node));
        }
    }
}

static size_t period_of(const int64_t *values, size_t count) {
    for (size_t cycle = 1; cycle <= count / 2; cycle++) {
        size_t same = cycle;
        while (same < count && values[same] == values[same - cycle])
            same++;
        if (same == count)
            return cycle;
    }
    return 1;
}

/* Where each turn does nearly all that the others do, those are the steps, and something more
 * happens in some. */
static size_t cycle_of_kernels(const struct turns *turns, double most_in_common) {
    size_t cycle = period_of(turns->kernels, turns->count);
    double common_ns = 0, all_ns = 0;
    for (size_t name = 0; name < KERNEL_NAMES && cycle <= turns->count; name++) {
        double least_ns = INFINITY;
        for (size_t place = 0; place < cycle; place++) {
            double sum_ns = 0;
            for (size_t i = place; i < turns->count / cycle * cycle; i += cycle)
                sum_ns += turns->kernels_ns[i][name];
            least_ns = RS_MIN(least_ns, sum_ns);
            all_ns += sum_ns;
        }
        common_ns += (double)cycle * least_ns;
    }
    return common_ns < most_in_common * all_ns ? cycle : 1;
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
    int64_t longest = 1, votes[MOST_TURNS / 2 + 1] = {0}; /* by cycle; the first counts all */
    double most_in_common =
        steps->source == RS_STEPS_FROM_NCCL ? RS_MOST_IN_EACH_LAYER : RS_MOST_IN_EACH_PART;
    struct turns *turns = RS_NEW(struct turns, 1);
    for (size_t i = 0; i < graph->own.count; i++) {
        /* A few ranks tell what most do. */
        size_t stride = is_pipeline ? 1 : graph->rank_count / MOST_VOTERS | 1;
        if ((int64_t)boundaries[i].count != steps->count + 1 ||
            (size_t)graph->own.items[i].rank % stride)
            continue;
        votes[0]++;
        read_turns(graph, &graph->own.items[i], &boundaries[i], turns);
        /* While a pipeline fills, its first stage sends without receiving. */
        if (is_pipeline)
            longest = RS_MAX(longest, (int64_t)period_of(turns->receives, turns->count));
        else
            votes[graph->own.items[i].has_gpu ? cycle_of_kernels(turns, most_in_common)
                                              : cycle_of_work(turns)]++;
    }
    free(turns);
    rs_team_reduce(graph->team, &longest, 1, MPI_MAX);
    rs_team_sum(graph->team, votes, RS_COUNT_OF(votes));
    for (size_t cycle = 2; cycle < RS_COUNT_OF(votes); cycle++)
        longest = 2 * votes[cycle] > votes[0] ? (int64_t)cycle : longest;
    return longest;
}

struct launch {
    int64_t time_ns, name;
};

static int by_time(const struct launch *a, const struct launch *b) {
    return a->time_ns != b->time_ns ? RS_COMPARE(a->time_ns, b->time_ns)
                                    : RS_COMPARE(a->name, b->name);
}

/* Each stage has its mark at another place in the step. The kernels that follow its last mark as
 * they follow the one before are the rest of that step, so all its boundaries move behind those. */
static void end_with_work(const struct rs_graph *graph, const struct rs_own_rank *own,
                          rs_boundaries *boundaries) {
    RS_VECTOR(struct launch) launches = {0};
    RS_EACH_NODE (node, graph, own)
        if (node->kind == RS_NODE_KERNEL && !(node->flags & RS_NODE_OUTSIDE))
            RS_PUSH(&launches, (struct launch){rs_launch_time(graph, node),
                                               rs_activity_of(graph, node)->name});
    rs_vector_sort(&launches, by_time);
    const struct launch *all = launches.items;
    int64_t *last = RS_LAST(boundaries);
    size_t before = RS_BISECT(i, 0, launches.count, all[i].time_ns < last[-1]);
    size_t after = RS_BISECT(i, before, launches.count, all[i].time_ns < *last), rest = 0;
    while (before + rest < after && after + rest < launches.count &&
           all[before + rest].name == all[after + rest].name)
        rest++;
    for (int64_t *boundary = boundaries->items + 1; rest && boundary <= last; boundary++) {
        size_t first = RS_BISECT(i, 0, after, all[i].time_ns < *boundary);
        *boundary = RS_MAX(all[first + rest - 1].time_ns + 1, boundary[-1]);
    }
    rs_vector_free(&launches);
}

void rs_merge_cycles(const struct rs_graph *graph, bool is_pipeline, struct rs_steps *steps,
                     rs_boundaries *boundaries) {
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
        if (is_pipeline && cycle > 1 && steps->source == RS_STEPS_FROM_NCCL && !rs_is_cut(graph))
            end_with_work(graph, &graph->own.items[i], &boundaries[i]);
    }
    steps->count = count;
}
