/* Turns one process's MPI and CUDA calls into nodes, thread by thread, and follows each request
 * from the call that began it to the call that completed it. */
#include "analysis/graph/nodes/builder.h"
#include "base/hash.h"

enum { MPI, REQUESTS, CUDA_CALLS, SYNCHRONIZATIONS };

struct thread {
    struct rs_thread_summary summary;
    int64_t id;
    /* Its latest MPI call. */
    uint32_t call;
    struct rs_span call_span;
    uint8_t call_meaning;
    uint32_t resumed; /* its latest after an absence */
    /* Of the latest failed polls: when the first that waits began, or INT64_MAX; and their time. */
    int64_t polls_since, polls_ns;
    bool only_tests;                       /* in its latest call, between two pieces of work */
    RS_VECTOR(struct rs_operation) tested; /* what such calls have completed */
    int locks;                             /* of windows, that it holds */
};

struct sweep {
    struct rs_builder *builder;
    struct rs_graph *graph;
    RS_VECTOR(struct thread) threads;
    struct rs_map thread_numbers;
    struct thread *thread; /* of the current row */

    RS_VECTOR(struct rs_operation) open;
    rs_node_list vacant;
    struct rs_map open_numbers; /* by request */
    struct rs_map probes;       /* to the node that found a message which no receive has taken */

    int64_t mpi_thread, cuda_thread; /* of the latest such calls */
    struct {
        struct rs_marker marker;
        struct rs_span span;
        int32_t name;
        int64_t count;
    } queries;
};

void rs_host_tables_open(struct rs_builder *builder) {
    const uint32_t columns[] = {[MPI] = RS_ALL_BITS,
                                [REQUESTS] = ~RS_BIT(rs_requests_duration),
                                [CUDA_CALLS] = ~RS_BIT(rs_cuda_calls_result),
                                [SYNCHRONIZATIONS] = RS_ALL_BITS};
    const enum rs_table_id tables[] = {rs_table_mpi, rs_table_requests, rs_table_cuda_calls,
                                       rs_table_synchronizations};
    for (size_t i = 0; i < RS_HOST_TABLES; i++)
        builder->host_tables[i] =
            rs_scanner_of(builder->graph->trace, tables[i], columns[i], &builder->status);
}

static struct thread *select_thread(struct sweep *sweep, int64_t id) {
    if (!sweep->thread || sweep->thread->id != id)
        sweep->thread = RS_ITEM_AT(
            &sweep->thread_numbers, rs_map_key32(id), &sweep->threads,
            (struct thread){.id = id, .summary.id = (int32_t)id, .polls_since = INT64_MAX});
    return sweep->thread;
}

static bool is_covered(const struct sweep *sweep, struct rs_span span) {
    struct rs_span covered = sweep->builder->covered;
    return span.end >= covered.start && span.start < covered.end;
}

/* Appends it to the current thread. */
static uint32_t add_call(struct sweep *sweep, int kind, uint32_t activity, struct rs_span span) {
    struct rs_graph *graph = sweep->graph;
    struct rs_thread_summary *thread = &sweep->thread->summary;
    span = rs_span_clip(span, sweep->builder->covered);
    if (thread->last)
        span.start = RS_MAX(span.start, graph->nodes.items[thread->last].at[RS_END]);
    bool inside = rs_is_in_ranges(sweep->builder, span.start);
    uint32_t node = rs_add_node(
        graph, (struct rs_node){.at = {span.start, RS_MAX(span.start, span.end)},
                                .previous = thread->last ? rs_point(thread->last, RS_END) : 0,
                                .activity = activity,
                                .traffic.holds_lock = sweep->thread->locks > 0,
                                .kind = (uint8_t)kind,
                                .flags = inside ? 0 : RS_NODE_OUTSIDE});
    *(thread->last ? &graph->nodes.items[thread->last].next : &thread->first) = node;
    thread->last = node;
    thread->calls++;
    return node;
}

static void complete(struct sweep *sweep, const struct rs_operation *operation) {
    struct rs_node *nodes = sweep->graph->nodes.items;
    if (operation->event == RS_EVENT_POSTED)
        return;
    rs_traffic_add(sweep->builder, operation);
    if (operation->comm < 0 || operation->sequence < 0)
        nodes[operation->done].flags |= RS_NODE_UNMATCHED;
    else if (operation->event == RS_EVENT_COLLECTIVE)
        rs_collectives_add(sweep->builder->collectives, operation);
    else
        rs_messages_add(sweep->builder->messages, operation);
}

/* A test between pieces of work would not have waited for a later partner. That is left to the
 * first call after those tests. */
static void complete_in_call(struct sweep *sweep, const struct rs_operation *operation) {
    if (sweep->thread->only_tests && operation->done)
        RS_PUSH(&sweep->thread->tested, *operation);
    else
        complete(sweep, operation);
}

/* With 0, each stays with its test. */
static void complete_tested(struct sweep *sweep, struct thread *thread, uint32_t call) {
    RS_VECTOR_EACH (operation, &thread->tested) {
        operation->done = call ? call : operation->done;
        complete(sweep, operation);
    }
    thread->tested.count = 0;
}

static void begin_request(struct sweep *sweep, int64_t request, struct rs_operation operation) {
    operation.done = 0;
    union rs_word *number = rs_map_at(&sweep->open_numbers, rs_map_key32(request));
    if (sweep->vacant.count) {
        number->number = sweep->vacant.items[--sweep->vacant.count];
        sweep->open.items[number->number] = operation;
    } else {
        number->number = sweep->open.count;
        RS_PUSH(&sweep->open, operation);
    }
}

/* Its event is RS_EVENT_NONE if its beginning was not seen. */
static struct rs_operation take_request(struct sweep *sweep, int64_t request) {
    struct rs_map_slot *slot = rs_map_find(&sweep->open_numbers, rs_map_key32(request));
    if (!slot)
        return (struct rs_operation){0};
    struct rs_operation operation = sweep->open.items[slot->value.number];
    sweep->open.items[slot->value.number].event = RS_EVENT_NONE;
    RS_PUSH(&sweep->vacant, (uint32_t)slot->value.number);
    rs_map_remove(&sweep->open_numbers, slot);
    return operation;
}

static uint64_t envelope_key(int64_t comm, int64_t peer, int64_t tag) {
    return rs_hash_combine(rs_hash_combine((uint64_t)comm, (uint64_t)peer), (uint64_t)tag) | 1;
}

/* Of several probes that find one message, only the first can have waited for it. */
static void note_probe(struct sweep *sweep, const struct rs_scanner *rows) {
    int64_t peer = rs_scanner_get(rows, rs_mpi_peer);
    if (peer < 0)
        return;
    union rs_word *first =
        rs_map_at(&sweep->probes, envelope_key(rs_scanner_get(rows, rs_mpi_comm), peer,
                                               rs_scanner_get(rows, rs_mpi_tag)));
    first->number = first->number ? first->number : sweep->thread->call;
}

/* A test that finds a request complete, and leaves it to a later call, is like a probe. */
static void note_peek(struct sweep *sweep, int64_t request) {
    struct rs_map_slot *slot = rs_map_find(&sweep->open_numbers, rs_map_key32(request));
    if (slot && !sweep->open.items[slot->value.number].probe && !sweep->thread->only_tests)
        sweep->open.items[slot->value.number].probe = sweep->thread->call;
}

/* The probe that found the receive's message before it was posted, or 0. */
static uint32_t take_probe(struct sweep *sweep, const struct rs_operation *receive) {
    struct rs_map_slot *slot =
        rs_map_find(&sweep->probes, envelope_key(receive->comm, receive->peer, receive->tag));
    if (!slot || slot->value.number > receive->posted)
        return 0;
    uint32_t probe = (uint32_t)slot->value.number;
    rs_map_remove(&sweep->probes, slot);
    return probe;
}

/* After a probe it is the probe that waited, and the receive finds its message there. */
static void complete_receive(struct sweep *sweep, struct rs_operation *receive) {
    uint32_t probe = receive->probe ? receive->probe : take_probe(sweep, receive);
    if (!probe) {
        complete_in_call(sweep, receive);
        return;
    }
    sweep->graph->nodes.items[probe].flags &= (uint8_t)~RS_NODE_UNMATCHED;
    receive->done = probe;
    complete(sweep, receive);
}

/* The event of a row of /mpi or /requests, in the current thread's latest call. */
static void note_event(struct sweep *sweep, const struct rs_scanner *rows, int64_t request,
                       bool synchronising) {
    struct rs_message_columns at = rs_message_columns_of(rows->table);
    struct thread *thread = sweep->thread;
    struct rs_node *call = &sweep->graph->nodes.items[thread->call];
    struct rs_operation now = {.comm = (int32_t)rs_scanner_get(rows, at.comm),
                               .sequence = (int32_t)rs_scanner_get(rows, at.sequence),
                               .peer = (int32_t)rs_scanner_get(rows, at.peer),
                               .tag = (int32_t)rs_scanner_get(rows, at.tag),
                               .function = rs_activity_of(sweep->graph, call)->name,
                               .bytes = rs_scanner_get(rows, at.bytes),
                               .posted = thread->call,
                               .done = thread->call,
                               .resumed = thread->resumed,
                               .event = (uint8_t)rs_scanner_get(rows, at.event),
                               .meaning = thread->call_meaning,
                               .synchronising = synchronising,
                               .is_lone_send = thread->call_meaning == RS_MEANS_SEND};
    bool begins = now.event <= RS_EVENT_POSTED || now.event == RS_EVENT_COLLECTIVE;
    if (now.event == RS_EVENT_POSTED)
        now.probe = take_probe(sweep, &now);
    if (begins && request >= 0) {
        begin_request(sweep, request, now);
        return;
    }
    if (now.event == RS_EVENT_POSTED) /* a receive that never ended, or has no number yet */
        call->flags |= RS_NODE_UNMATCHED;
    if (!begins && request >= 0) {
        struct rs_operation begun = take_request(sweep, request);
        now.posted = begun.posted;
        now.probe = begun.probe;
        begun.resumed = now.resumed;
        begun.done = begun.probe ? begun.probe : now.event == RS_EVENT_FREED ? 0 : thread->call;
        if (begun.event == RS_EVENT_NONE && now.event == RS_EVENT_COMPLETED)
            call->flags |= RS_NODE_UNMATCHED;
        else if (begun.event != RS_EVENT_NONE && now.event != RS_EVENT_CANCELLED)
            complete_in_call(sweep, &begun);
    }
    if (now.event == RS_EVENT_RECEIVED)
        complete_receive(sweep, &now);
    else if (begins)
        complete_in_call(sweep, &now);
}

static void total_call(struct sweep *sweep, const struct rs_scanner *rows, uint32_t number,
                       struct rs_span span) {
    span = rs_span_clip(span, sweep->builder->covered);
    if (!rs_is_in_ranges(sweep->builder, span.start))
        return;
    struct rs_activity *activity = &sweep->graph->activities.items[number];
    int64_t inside_ns = rs_span_length(span) - rs_scanner_get(rows, rs_mpi_outside);
    activity->count = rs_add_saturating(activity->count, rs_scanner_get(rows, rs_mpi_count));
    activity->bytes = rs_add_saturating(activity->bytes, rs_scanner_get(rows, rs_mpi_bytes));
    activity->time_ns = rs_add_saturating(activity->time_ns, inside_ns);
    sweep->thread->summary.mpi_ns = rs_add_saturating(sweep->thread->summary.mpi_ns, inside_ns);
}

static enum rs_polling polling_of(const struct sweep *sweep, const struct rs_scanner *rows) {
    return rs_polling_at(sweep->builder, rs_scanner_get(rows, rs_mpi_site));
}

/* Failed polls are waiting if the loop ends in a poll that succeeds, and so are the pauses between
 * them, unless those are work. Otherwise they only drove MPI's progress, and are host code. */
static struct rs_span with_polls(struct sweep *sweep, const struct rs_scanner *rows,
                                 struct rs_span span, bool can_end_loop) {
    struct thread *thread = sweep->thread;
    if (can_end_loop) {
        span.start -= thread->polls_ns;
        if (polling_of(sweep, rows) == RS_POLLS_WAIT)
            span.start = RS_MIN(span.start, thread->polls_since);
    }
    thread->polls_since = INT64_MAX;
    thread->polls_ns = 0;
    return span;
}

static void read_poll(struct sweep *sweep, const struct rs_scanner *rows, uint32_t activity,
                      struct rs_span span) {
    struct thread *thread = sweep->thread;
    int64_t outside_ns = RS_MIN(rs_scanner_get(rows, rs_mpi_outside), rs_span_length(span));
    if (polling_of(sweep, rows) == RS_POLLS_WAIT)
        thread->polls_since = RS_MIN(thread->polls_since, span.start);
    if (!thread->summary.initialised && outside_ns > rs_span_length(span) / 2) {
        RS_PUSH(&thread->summary.polls, span);
        thread->summary.poll_pauses =
            rs_add_saturating(thread->summary.poll_pauses, rs_scanner_get(rows, rs_mpi_count) - 1);
    }
    /* The loop that a cut or a kill left open has no call to end it. */
    if (span.end >= sweep->builder->covered.end && 2 * outside_ns < rs_span_length(span)) {
        uint32_t node =
            add_call(sweep, RS_NODE_MESSAGE, activity, with_polls(sweep, rows, span, true));
        sweep->graph->nodes.items[node].flags |= RS_NODE_UNMATCHED;
    } else {
        thread->polls_ns =
            RS_MIN(thread->polls_ns + rs_span_length(span) - outside_ns, RS_MOST_AMOUNT);
    }
}

static void count_one_sided(struct sweep *sweep, const struct rs_scanner *rows, bool fetches) {
    int32_t origin = sweep->builder->own->rank, target = (int32_t)rs_scanner_get(rows, rs_mpi_peer);
    if (target >= 0 && (size_t)target < sweep->graph->rank_count &&
        !(rs_scanner_get(rows, rs_mpi_flags) & RS_CALL_FAILED))
        rs_count_message(sweep->builder, sweep->thread->call, RS_ONE_SIDED_TRANSFERS,
                         (struct rs_message){fetches ? target : origin, fetches ? origin : target,
                                             rs_scanner_get(rows, rs_mpi_bytes)});
}

static void read_access(struct sweep *sweep, const struct rs_scanner *rows, uint8_t meaning) {
    struct thread *thread = sweep->thread;
    struct rs_node *call = &sweep->graph->nodes.items[thread->call];
    if (meaning == RS_MEANS_FILE_ACCESS) {
        rs_activity_of(sweep->graph, call)->is_file_access = true;
        call->traffic.size = rs_size_code(rs_scanner_get(rows, rs_mpi_bytes)) & UINT8_MAX;
        return;
    }
    if (meaning == RS_MEANS_PUT || meaning == RS_MEANS_GET)
        count_one_sided(sweep, rows, meaning == RS_MEANS_GET);
    thread->locks += (meaning == RS_MEANS_LOCK) - (meaning == RS_MEANS_UNLOCK && thread->locks);
    rs_one_sided_add(sweep->builder->one_sided, thread->call, meaning,
                     (int32_t)rs_scanner_get(rows, rs_mpi_comm),
                     (int32_t)rs_scanner_get(rows, rs_mpi_peer));
}

/* Returns false at MPI_Finalize. */
static bool read_mpi(struct sweep *sweep, const struct rs_scanner *rows) {
    struct rs_builder *builder = sweep->builder;
    struct thread *thread = select_thread(sweep, rs_scanner_get(rows, rs_mpi_thread));
    int32_t function = (int32_t)rs_scanner_get(rows, rs_mpi_function);
    int64_t event = rs_scanner_get(rows, rs_mpi_event), flags = rs_scanner_get(rows, rs_mpi_flags);
    struct rs_span span = rs_scanner_span(rows);
    uint8_t meaning = builder->name_kinds[function];
    builder->own->has_mpi = true;
    if (meaning == RS_MEANS_FINALIZE) {
        builder->own->lifetime.end = span.start;
        return false;
    }
    if (meaning == RS_MEANS_INIT)
        builder->own->lifetime.start = span.end;
    thread->summary.initialised |= meaning == RS_MEANS_INIT;
    thread->summary.mpi_calls++;
    thread->summary.turns += thread->id != sweep->mpi_thread;
    sweep->mpi_thread = thread->id;
    if (span.start >= builder->covered.end)
        return true;

    bool is_poll = meaning == RS_MEANS_PROBE || meaning == RS_MEANS_TEST;
    int kind = is_poll || meaning == RS_MEANS_WAIT || (event && meaning != RS_MEANS_FILE_ACCESS)
                   ? RS_NODE_MESSAGE
                   : RS_NODE_OTHER_MPI;
    uint32_t activity =
        rs_find_activity(builder, kind, function, (int32_t)rs_scanner_get(rows, rs_mpi_site));
    if (!is_covered(sweep, span)) {
        sweep->graph->activities.items[activity].earlier += !(flags & RS_CALL_EMPTY_POLL);
        return true;
    }
    if (meaning != RS_MEANS_INIT)
        total_call(sweep, rows, activity, span);
    if (flags & RS_CALL_EMPTY_POLL) {
        read_poll(sweep, rows, activity, span);
        return true;
    }
    if (thread->only_tests && meaning != RS_MEANS_TEST)
        rs_activity_of(sweep->graph, &sweep->graph->nodes.items[thread->call])->counts_for =
            activity;
    thread->only_tests =
        meaning == RS_MEANS_TEST && polling_of(sweep, rows) == RS_POLLS_BESIDE_WORK &&
        thread->polls_ns < (span.start - thread->call_span.end) / RS_WORK_PER_POLLING;
    thread->call = add_call(sweep, kind, activity, with_polls(sweep, rows, span, is_poll));
    if (!thread->only_tests)
        complete_tested(sweep, thread, thread->call);
    if (span.start > thread->call_span.end + RS_LEAST_ABSENCE_NS)
        thread->resumed = thread->call;
    thread->call_span = span;
    thread->call_meaning = meaning;
    if (meaning == RS_MEANS_PROBE)
        note_probe(sweep, rows);
    if (meaning == RS_MEANS_PROBE || (flags & RS_CALL_UNFINISHED))
        sweep->graph->nodes.items[thread->call].flags |= RS_NODE_UNMATCHED;
    if (meaning >= RS_MEANS_FILE_ACCESS && meaning <= RS_MEANS_FLUSH)
        read_access(sweep, rows, meaning);
    int64_t request = rs_scanner_get(rows, rs_mpi_request);
    if (event)
        note_event(sweep, rows, request, flags & RS_CALL_SYNCHRONISING);
    else if (request >= 0)
        note_peek(sweep, request);
    return true;
}

static void read_request(struct sweep *sweep, const struct rs_scanner *rows) {
    struct thread *thread = select_thread(sweep, rs_scanner_get(rows, rs_requests_thread));
    if (thread->call && thread->call_span.start == rs_scanner_get(rows, RS_COLUMN_START) &&
        rs_scanner_get(rows, rs_requests_event))
        note_event(sweep, rows, rs_scanner_get(rows, rs_requests_request), false);
}

static void read_cuda_call(struct sweep *sweep, const struct rs_scanner *rows) {
    struct rs_builder *builder = sweep->builder;
    sweep->cuda_thread = rs_scanner_get(rows, rs_cuda_calls_thread);
    struct thread *thread = select_thread(sweep, sweep->cuda_thread);
    struct rs_span span = rs_scanner_span(rows);
    if (!is_covered(sweep, span))
        return;
    struct rs_launch launch = {(uint32_t)rs_scanner_get(rows, rs_cuda_calls_correlation),
                               thread->call, 0};
    /* A poll that finds nothing has no node, so what it copies goes to the call before it. */
    if (!thread->call ||
        (thread->call_span.end < span.end && !rs_scanner_get(rows, rs_cuda_calls_by_mpi))) {
        int32_t function = (int32_t)rs_scanner_get(rows, rs_cuda_calls_function);
        uint8_t meaning = builder->name_kinds[function];
        int kind = meaning == RS_MEANS_ALLOCATION                               ? RS_NODE_ALLOCATION
                   : meaning == RS_MEANS_COPY || meaning == RS_MEANS_ASYNC_COPY ? RS_NODE_COPY_CALL
                                                                                : RS_NODE_CUDA_CALL;
        launch.node = add_call(sweep, kind, rs_find_activity(builder, kind, function, -1), span);
    }
    RS_PUSH(&builder->launches, launch);
}

static void end_queries(struct sweep *sweep) {
    if (sweep->queries.count >= RS_LEAST_QUERIES &&
        rs_span_length(sweep->queries.span) >= RS_LEAST_QUERYING_NS) {
        select_thread(sweep, sweep->cuda_thread);
        uint32_t activity =
            rs_find_activity(sweep->builder, RS_NODE_CUDA_CALL, sweep->queries.name, -1);
        sweep->queries.marker.node =
            add_call(sweep, RS_NODE_CUDA_CALL, activity, sweep->queries.span);
        RS_PUSH(&sweep->builder->markers, sweep->queries.marker);
    }
    sweep->queries.count = 0;
}

static void read_synchronization(struct sweep *sweep, const struct rs_scanner *rows) {
    enum { NEARBY_CALLS = 16 };
    struct rs_builder *builder = sweep->builder;
    struct rs_span span = rs_scanner_span(rows);
    int32_t name = (int32_t)rs_scanner_get(rows, rs_synchronizations_kind);
    struct rs_marker marker = {0, (uint32_t)rs_scanner_get(rows, rs_synchronizations_context),
                               (uint32_t)rs_scanner_get(rows, rs_synchronizations_stream),
                               (uint32_t)rs_scanner_get(rows, rs_synchronizations_cuda_event),
                               builder->name_kinds[name]};
    if (!is_covered(sweep, span))
        return;
    size_t count = builder->launches.count;
    for (size_t i = count; i > 0 && i + NEARBY_CALLS > count && !marker.node; i--)
        if (builder->launches.items[i - 1].correlation ==
            rs_scanner_get(rows, rs_synchronizations_correlation))
            marker.node = builder->launches.items[i - 1].node;
    if (marker.node) {
        end_queries(sweep);
        if (!rs_is_mpi(sweep->graph->nodes.items[marker.node].kind))
            RS_PUSH(&builder->markers, marker);
        return;
    }
    /* A query has no row among the calls, so it is taken for the thread that called CUDA last. */
    const struct rs_marker *queried = &sweep->queries.marker;
    if (span.start > sweep->queries.span.end + RS_LONGEST_QUERY_PAUSE_NS ||
        queried->stream != marker.stream || queried->event != marker.event)
        end_queries(sweep);
    if (sweep->queries.count++ == 0)
        sweep->queries.span.start = span.start;
    sweep->queries.span.end = span.end;
    sweep->queries.marker = marker;
    sweep->queries.name = name;
}

void rs_read_host_calls(struct rs_builder *builder, size_t process) {
    struct sweep sweep = {.builder = builder, .graph = builder->graph};
    struct rs_scanner *tables = builder->host_tables, *rows;
    for (size_t i = 0; i < RS_HOST_TABLES; i++)
        rs_scanner_seek(&tables[i], process);
    for (; (rows = rs_scanner_earliest(tables, RS_HOST_TABLES)); rows->next++) {
        rs_count_row(builder);
        if (sweep.queries.count && rows != &tables[SYNCHRONIZATIONS])
            end_queries(&sweep);
        if (rows == &tables[REQUESTS])
            read_request(&sweep, rows);
        else if (rows == &tables[CUDA_CALLS])
            read_cuda_call(&sweep, rows);
        else if (rows == &tables[SYNCHRONIZATIONS])
            read_synchronization(&sweep, rows);
        else if (!read_mpi(&sweep, rows))
            break;
    }
    end_queries(&sweep);
    RS_VECTOR_EACH (operation, &sweep.open)
        if (operation->event != RS_EVENT_NONE)
            complete(&sweep, operation);
    RS_VECTOR_EACH (thread, &sweep.threads) {
        complete_tested(&sweep, thread, 0);
        rs_vector_free(&thread->tested);
        RS_PUSH(&builder->threads, thread->summary);
    }
    rs_vector_free(&sweep.threads);
    rs_map_free(&sweep.thread_numbers);
    rs_vector_free(&sweep.open);
    rs_vector_free(&sweep.vacant);
    rs_map_free(&sweep.open_numbers);
    rs_map_free(&sweep.probes);
}
