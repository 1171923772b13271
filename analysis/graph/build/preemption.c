#include "analysis/graph/build/preemption.h"

#include "analysis/support/allocation.h"
#include "format/schema.h"

/* A kernel's start or end. */
struct edge {
    int64_t time_ns;
    int32_t rank;
    size_t next_of_another_rank;
};

static int by_time(const void *left, const void *right) {
    return RS_COMPARE(((const struct edge *)left)->time_ns, ((const struct edge *)right)->time_ns);
}

static bool is_interrupted(const struct rs_turn *kernel, const struct edge *edges, size_t count) {
    size_t low =
        RS_BISECT(i, 0, count, edges[i].time_ns <= kernel->span.start + RS_GPU_TOLERANCE_NS);
    if (low < count && edges[low].rank == kernel->rank)
        low = edges[low].next_of_another_rank;
    return low < count && edges[low].time_ns < kernel->span.end - RS_GPU_TOLERANCE_NS;
}

void rs_mark_preempted(struct rs_turn *turns, size_t count) {
    size_t edge_count = 2 * count;
    struct edge *edges = RS_NEW(struct edge, edge_count);
    for (size_t i = 0; i < count; i++) {
        edges[2 * i] = (struct edge){.time_ns = turns[i].span.start, .rank = turns[i].rank};
        edges[2 * i + 1] = (struct edge){.time_ns = turns[i].span.end, .rank = turns[i].rank};
    }
    qsort(edges, edge_count, sizeof *edges, by_time);
    for (size_t i = edge_count; i-- > 0;)
        edges[i].next_of_another_rank = i + 1 < edge_count && edges[i + 1].rank == edges[i].rank
                                            ? edges[i + 1].next_of_another_rank
                                            : i + 1;
    for (size_t i = 0; i < count; i++)
        turns[i].preempted = is_interrupted(&turns[i], edges, edge_count);
    free(edges);
}
