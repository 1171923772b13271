/* Makes one rank of its threads and child processes: picks the thread that stands for it, ends
 * that thread, and finds where one thread went on from another. */
#include "analysis/graph/nodes/builder.h"
#include "store/read/overview.h"

static struct rs_thread_summary find_main(const struct rs_builder *builder) {
    struct rs_thread_summary main = {0};
    RS_VECTOR_EACH (thread, &builder->threads) {
        if (thread->initialised && thread->turns >= RS_LEAST_MAIN_TURNS)
            return *thread;
        if (thread->mpi_calls > main.mpi_calls || (!main.mpi_calls && thread->calls > main.calls))
            main = *thread;
    }
    return main;
}

/* Whether one thread rests whenever the other works, many times over, as PyTorch's does during a
 * backward pass. Nodes are numbered in the order of their starts. */
static bool take_turns(const struct rs_node *nodes, const struct rs_thread_summary *a,
                       const struct rs_thread_summary *b) {
    int64_t turns = 0;
    uint32_t next[2] = {a->first, b->first}, last = 0;
    for (bool side = b->first < a->first; next[side]; turns++, side = !side) {
        if (last && nodes[next[side]].at[RS_START] < nodes[last].at[RS_END])
            return false;
        do
            next[side] = nodes[last = next[side]].next;
        while (next[side] && (!next[!side] || next[side] < next[!side]));
    }
    return turns >= RS_LEAST_THREAD_TURNS &&
           2 * RS_MIN(a->calls, b->calls) >= RS_LEAST_CALLS_A_TURN * turns;
}

/* Such threads are one line of work. As one thread, a replay can shorten the host code of both. */
static void join_turn_takers(struct rs_builder *builder, struct rs_thread_summary *main) {
    struct rs_node *nodes = builder->graph->nodes.items;
    struct rs_thread_summary *own = NULL;
    RS_VECTOR_EACH (thread, &builder->threads)
        own = thread->first == main->first ? thread : own;
    RS_VECTOR_EACH (thread, &builder->threads) {
        if (!own || !own->first || thread == own || !thread->first || thread->mpi_calls ||
            !take_turns(nodes, own, thread))
            continue;
        uint32_t next[2] = {own->first, thread->first}, last = 0;
        own->first = RS_MIN(own->first, thread->first);
        while (next[0] || next[1]) {
            bool side = !next[0] || (next[1] && next[1] < next[0]);
            uint32_t call = next[side];
            next[side] = nodes[call].next;
            nodes[call].previous = last ? rs_point(last, RS_END) : 0;
            if (last)
                nodes[last].next = call;
            last = call;
        }
        own->last = last;
        own->calls += thread->calls;
        own->id = thread->id == RS_JOB(builder->graph->trace, processes, pid)[builder->own->rank]
                      ? thread->id
                      : own->id;
        *thread = (struct rs_thread_summary){0};
        *main = *own;
    }
}

static void add_finish(struct rs_builder *builder, struct rs_thread_summary main) {
    struct rs_graph *graph = builder->graph;
    struct rs_own_rank *own = builder->own;
    int64_t start_ns = own->lifetime.end;
    if (main.last)
        start_ns = RS_MAX(start_ns, graph->nodes.items[main.last].at[RS_END]);
    struct rs_node finish = {.at = {start_ns, start_ns},
                             .previous = main.last ? rs_point(main.last, RS_END) : 0,
                             .activity = rs_find_activity(builder, RS_NODE_FINISH, -1, -1),
                             .kind = RS_NODE_FINISH,
                             .flags = builder->ranges ? RS_NODE_OUTSIDE : 0};
    own->finish = rs_add_node(graph, finish);
    own->thread = main.first ? main.id : (int32_t)RS_JOB(graph->trace, processes, pid)[own->rank];
    own->first_call = main.first ? main.first : own->finish;
    if (main.last)
        graph->nodes.items[main.last].next = own->finish;
    struct rs_operation joining = {
        .comm = RS_COMM_OF_FINISHES, .posted = own->finish, .done = own->finish};
    rs_collectives_add(builder->collectives, &joining);
}

static void insert_pause(struct rs_builder *builder, uint32_t call, struct rs_span time,
                         uint8_t flags) {
    struct rs_graph *graph = builder->graph;
    uint32_t previous = graph->nodes.items[call].previous;
    uint32_t node = rs_add_node(
        graph, (struct rs_node){.at = {time.start, time.end},
                                .previous = previous,
                                .next = call,
                                .activity = rs_find_activity(builder, RS_NODE_PAUSE, -1, -1),
                                .kind = RS_NODE_PAUSE,
                                .flags = flags});
    *(previous ? &rs_node_of(graph, previous)->next : &builder->own->first_call) = node;
    graph->nodes.items[call].previous = rs_point(node, RS_END);
}

/* Host code belongs to the call after it. The last in a chosen range has none there, and gets an
 * empty pause. */
static void end_ranges(struct rs_builder *builder) {
    const struct rs_graph *graph = builder->graph;
    const rs_spans *ranges = &builder->own->reported;
    int64_t since_ns = RS_ALL_TIME.start;
    size_t next = 0;
    for (uint32_t call = builder->own->first_call; call; call = graph->nodes.items[call].next) {
        for (; next < ranges->count &&
               ranges->items[next].end <= graph->nodes.items[call].at[RS_START];
             next++) {
            int64_t end_ns = ranges->items[next].end - 1;
            if (end_ns > since_ns)
                insert_pause(builder, call, (struct rs_span){end_ns, end_ns}, 0);
        }
        since_ns = RS_MAX(since_ns, graph->nodes.items[call].at[RS_END]);
    }
}

/* So that the time between two windows is not taken for host code. */
static void add_pauses(struct rs_builder *builder) {
    struct rs_graph *graph = builder->graph;
    const rs_spans *windows = &builder->windows;
    size_t passed = 0; /* windows that have begun */
    for (uint32_t call = builder->own->first_call; call; call = graph->nodes.items[call].next) {
        struct rs_node after = graph->nodes.items[call];
        struct rs_span code = {after.previous ? rs_time_of(graph, after.previous)
                                              : after.at[RS_START],
                               after.at[RS_START]};
        while (passed < windows->count && windows->items[passed].start <= code.start)
            passed++;
        struct rs_span pause = {passed ? windows->items[passed - 1].end : RS_ALL_TIME.start, 0};
        while (passed < windows->count && windows->items[passed].start <= code.end)
            passed++;
        bool is_inside = passed && windows->items[passed - 1].end >= code.end;
        pause.end = is_inside ? windows->items[passed - 1].start : code.end;
        pause = rs_span_clip(pause, code);
        if (!rs_span_length(pause))
            continue;
        insert_pause(builder, call, pause, RS_NODE_OUTSIDE);
    }
}

/* A brief MPI call of another thread wakes nobody. Nor does any of a thread that is hardly ever in
 * MPI, such as a heartbeat: a long one there has only lost its core. */
static void list_waking_calls(const struct rs_graph *graph, const struct rs_thread_summary *thread,
                              rs_node_list *calls) {
    const struct rs_node *nodes = graph->nodes.items;
    int64_t life_ns = nodes[thread->last].at[RS_END] - nodes[thread->first].at[RS_START];
    bool is_light = thread->mpi_ns < life_ns / 100 * RS_LEAST_MPI_PERCENT;
    for (uint32_t call = thread->first; call; call = nodes[call].next)
        if (!rs_is_mpi(nodes[call].kind) || (nodes[call].flags & RS_NODE_MAIN) ||
            (!is_light && rs_span_length(rs_node_span(&nodes[call])) >= RS_LEAST_SLEEP_NS))
            RS_PUSH(calls, call);
}

/* Joins, queues and condition variables are not recorded. A call after a pause is taken to follow
 * the rank's latest call, if that was another thread's and has ended. */
static void link_threads(const struct rs_builder *builder, struct rs_thread_summary main) {
    struct rs_graph *graph = builder->graph;
    rs_node_list calls = {0};
    RS_VECTOR_EACH (thread, &builder->threads)
        list_waking_calls(graph, thread, &calls);
    if (!main.last)
        RS_PUSH(&calls, builder->own->finish);
    rs_sort_nodes(graph, &calls, RS_START);
    for (size_t i = 1; i < calls.count; i++) {
        const struct rs_node *call = &graph->nodes.items[calls.items[i]];
        uint32_t source = rs_point(calls.items[i - 1], RS_END);
        int64_t time_ns = rs_time_of(graph, source);
        if (time_ns <= call->at[RS_START] &&
            (!call->previous || time_ns > rs_time_of(graph, call->previous) + RS_LEAST_SLEEP_NS))
            rs_add_edge(graph, calls.items[i], source, RS_EDGE_ORDER);
    }
    rs_vector_free(&calls);
}

/* Whether the thread makes each of its calls equally often for some call of the main thread's, as
 * an OpenMP team does, and no thread that goes by the clock. */
static bool keeps_step(const struct rs_builder *builder, const struct rs_thread_summary *thread) {
    const struct rs_graph *graph = builder->graph;
    if (!thread->mpi_calls || !thread->first ||
        (graph->nodes.items[thread->first].flags & RS_NODE_MAIN))
        return false;
    RS_EACH_ACTIVITY (call, graph, builder->own)
        if (call->has_main_calls && call->count >= RS_ENOUGH_STEPS &&
            thread->calls % call->count == 0)
            return true;
    return false;
}

/* Each call of such a thread follows what the main thread did last, which may have set it going. */
static void link_teamwork(const struct rs_builder *builder,
                          const struct rs_thread_summary *thread) {
    struct rs_graph *graph = builder->graph;
    const struct rs_node *nodes = graph->nodes.items;
    uint32_t last = 0, next = rs_point(builder->own->first_call, RS_START);
    for (uint32_t call = thread->first; call; call = nodes[call].next) {
        for (; next > 1 && rs_time_of(graph, next) < nodes[call].at[RS_START];
             next = next % 2 ? rs_point(nodes[next / 2].next, RS_START) : next + 1)
            last = next;
        rs_activity_of(graph, &nodes[call])->is_teamwork = true;
        if (last && nodes[call].previous &&
            rs_time_of(graph, last) > rs_time_of(graph, nodes[call].previous))
            rs_add_edge(graph, call, last, RS_EDGE_ORDER);
        uint32_t after = nodes[call].next;
        RS_PUSH(&builder->own->rests,
                (struct rs_span){nodes[call].at[RS_START],
                                 after ? nodes[after].at[RS_START] : RS_ALL_TIME.end});
    }
}

/* A thread that polls between pieces of work is at rest where it stops for much longer. */
static void add_rests(struct rs_own_rank *own, const struct rs_thread_summary *thread) {
    int64_t pause_ns = 0;
    RS_VECTOR_EACH (loop, &thread->polls)
        pause_ns += rs_span_length(*loop) / RS_MAX(thread->poll_pauses, 1);
    RS_VECTOR_EACH (loop, &thread->polls) {
        struct rs_span rest = {loop->end,
                               loop == RS_LAST(&thread->polls) ? RS_ALL_TIME.end : loop[1].start};
        if (rs_span_length(rest) > RS_LEAST_REST_PAUSES * pause_ns)
            RS_PUSH(&own->rests, rest);
    }
}

static int by_start(const struct rs_span *a, const struct rs_span *b) {
    return a->start != b->start ? RS_COMPARE(a->start, b->start) : RS_COMPARE(a->end, b->end);
}

static void mark_paging(struct rs_graph *graph, const struct rs_own_rank *own,
                        const rs_spans *migrations) {
    RS_EACH_NODE (node, graph, own) {
        struct rs_span span = rs_node_span(node);
        if (rs_is_host(node->kind) && node->previous)
            span = (struct rs_span){rs_time_of(graph, node->previous), span.start};
        else if (node->kind != RS_NODE_KERNEL)
            continue;
        if (rs_spans_within(migrations, span) > rs_span_length(span) / 100 * RS_PAGING_PERCENT)
            node->flags |= RS_NODE_PAGING;
    }
}

void rs_finish_threads(struct rs_builder *builder) {
    struct rs_graph *graph = builder->graph;
    struct rs_own_rank *own = builder->own;
    struct rs_thread_summary main = find_main(builder);
    join_turn_takers(builder, &main);
    own->mpi_ns = main.mpi_ns;
    add_finish(builder, main);
    if (graph->windows.program_count)
        add_pauses(builder);
    if (builder->ranges)
        end_ranges(builder);
    own->end_node = (uint32_t)graph->nodes.count;
    own->end_activity = (uint32_t)graph->activities.count;
    RS_EACH_CALL (call, graph, own) {
        call->flags |= RS_NODE_MAIN;
        rs_activity_of(graph, call)->has_main_calls = rs_is_mpi(call->kind);
    }
    if (builder->threads.count > 1)
        link_threads(builder, main);
    RS_VECTOR_EACH (thread, &builder->threads) {
        if (keeps_step(builder, thread))
            link_teamwork(builder, thread);
        else if (thread->first != main.first)
            own->others_mpi_ns = RS_MAX(own->others_mpi_ns, thread->mpi_ns);
        if (thread->first != main.first)
            add_rests(own, thread);
        rs_vector_free(&thread->polls);
    }
    rs_vector_sort(&own->rests, by_start);
    rs_spans_merge(&builder->migrations);
    if (builder->migrations.count)
        mark_paging(graph, own, &builder->migrations);
}
