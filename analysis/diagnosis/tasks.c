#include "analysis/diagnosis/tasks.h"

#include "analysis/structure/steps.h"
#include "analysis/support/exchange.h"

static void read_calls(const struct rs_graph *graph, const struct rs_own_rank *own,
                       rs_tasks *tasks) {
    size_t first = tasks->count;
    int32_t round = 0;
    int64_t since_ns = INT64_MAX;
    RS_EACH_CALL (call, graph, own) {
        if (call->traffic.sends && since_ns <= call->at[RS_START] &&
            !(call->flags & RS_NODE_OUTSIDE)) {
            struct rs_task *last = tasks->count > first ? RS_LAST(tasks) : NULL;
            if (last && last->round == round)
                last->pause_ns = (float)(since_ns - last->start_ns) - last->parts_ns[RS_TASK_REST];
            RS_PUSH(tasks, (struct rs_task){since_ns,
                                            {0, (float)(call->at[RS_START] - since_ns)},
                                            .rank = own->rank,
                                            .round = round});
        }
        round += call->traffic.joins;
        if (call->traffic.sends || call->traffic.receives || call->traffic.joins)
            since_ns = call->traffic.receives ? call->at[RS_END] : INT64_MAX;
    }
}

static void read_kernels(const struct rs_graph *graph, const struct rs_own_rank *own,
                         struct rs_task *tasks, size_t count) {
    RS_EACH_NODE (node, graph, own) {
        if (node->kind != RS_NODE_KERNEL)
            continue;
        int64_t time_ns = rs_launch_time(graph, node);
        size_t begun = RS_BISECT(i, 0, count, tasks[i].start_ns <= time_ns);
        if (!begun)
            continue;
        float *parts_ns = tasks[begun - 1].parts_ns;
        float own_ns = RS_MIN((float)rs_span_length(rs_node_span(node)), parts_ns[RS_TASK_REST]);
        parts_ns[RS_TASK_KERNELS] += own_ns;
        parts_ns[RS_TASK_REST] -= own_ns;
        tasks[begun - 1].blocks += node->amount;
    }
}

static int by_round_then_start(const struct rs_task *a, const struct rs_task *b) {
    return a->round != b->round         ? RS_COMPARE(a->round, b->round)
           : a->start_ns != b->start_ns ? RS_COMPARE(a->start_ns, b->start_ns)
                                        : RS_COMPARE(a->rank, b->rank);
}

rs_tasks rs_read_tasks(const struct rs_graph *graph, const struct rs_roles *roles,
                       const struct rs_family *workers) {
    rs_tasks tasks = {0};
    RS_VECTOR_EACH (own, &graph->own) {
        size_t first = tasks.count;
        if (rs_family_of(roles, own->rank) == workers)
            read_calls(graph, own, &tasks);
        if (tasks.count > first)
            read_kernels(graph, own, tasks.items + first, tasks.count - first);
    }
    RS_TEAM_JOIN(graph->team, &tasks);
    rs_vector_sort(&tasks, by_round_then_start);
    return tasks;
}

double rs_task_length_ns(const struct rs_task *task, const struct rs_slowness *slowness) {
    double length_ns = 0;
    for (size_t part = 0; part < RS_TASK_PARTS; part++)
        length_ns += task->parts_ns[part] / slowness[task->rank].parts[part];
    return length_ns;
}

struct worker {
    double free_ns;
    int32_t rank;
};

/* In a heap whose first worker is free soonest, after that one's time has grown. */
static void sink_first(struct worker *heap, size_t count) {
    for (size_t at = 0, child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].free_ns < heap[child].free_ns;
        if (heap[at].free_ns <= heap[child].free_ns)
            return;
        struct worker moved = heap[at];
        heap[at] = heap[child];
        heap[child] = moved;
    }
}

static int by_falling_length(const void *left, const void *right, void *slowness) {
    const struct rs_task *a = left, *b = right;
    int order = RS_COMPARE(rs_task_length_ns(b, slowness), rs_task_length_ns(a, slowness));
    return order ? order : by_round_then_start(a, b);
}

double rs_deal_tasks(const rs_tasks *tasks, size_t rank_count, const struct rs_slowness *was,
                     const struct rs_slowness *now, bool longest_first, bool pauses) {
    struct worker *heap = RS_NEW(struct worker, rank_count);
    size_t *joined = RS_NEW(size_t, rank_count); /* the round's first task, from 1 */
    struct rs_task *queue = RS_NEW(struct rs_task, tasks->count);
    double sum_ns = 0;
    for (size_t first = 0, end = 0; first < tasks->count; first = end) {
        size_t workers = 0, count = 0;
        /* They come in the order of their first tasks, which is a heap's. */
        for (; end < tasks->count && tasks->items[end].round == tasks->items[first].round; end++) {
            const struct rs_task *task = &tasks->items[end];
            if (joined[task->rank] != first + 1)
                heap[workers++] = (struct worker){(double)task->start_ns, task->rank};
            joined[task->rank] = first + 1;
            queue[count++] = *task;
        }
        if (longest_first)
            qsort_r(queue, count, sizeof *queue, by_falling_length, (void *)was);
        double end_ns = 0;
        for (const struct rs_task *task = queue; task < queue + count; task++) {
            for (size_t part = 0; part < RS_TASK_PARTS; part++)
                heap->free_ns += task->parts_ns[part] / was[task->rank].parts[part] *
                                 now[heap->rank].parts[part];
            end_ns = RS_MAX(end_ns, heap->free_ns);
            heap->free_ns += pauses ? task->pause_ns : 0;
            sink_first(heap, workers);
        }
        sum_ns += end_ns;
    }
    free(queue);
    free(joined);
    free(heap);
    return sum_ns;
}
