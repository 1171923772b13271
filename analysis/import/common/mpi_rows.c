#include "analysis/import/common/mpi_rows.h"

#include "analysis/support/allocation.h"
#include "analysis/support/thresholds.h"

#include <fnmatch.h>

static bool is_named(const char *function, const char *pattern) {
    return fnmatch(pattern, function, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

int64_t rs_share_of_collective(const char *function, int64_t sent, int64_t received,
                               int32_t members) {
    if (is_named(function, "MPI_?(I)@(Bcast|Scatter*)"))
        return received;
    return is_named(function, "MPI_?(I)All@(reduce|gather*)") ? sent / RS_MAX(members, 1) : sent;
}

static void set_envelope(struct rs_imported_operation *operation,
                         const struct rs_mpi_event *event) {
    operation->membership = event->has_envelope ? event->membership : -1;
    operation->peer = event->has_envelope ? event->peer : -1;
    operation->tag = event->has_envelope ? event->tag : -1;
    operation->bytes = event->has_envelope ? event->bytes : -1;
    if (operation->event == RS_EVENT_RECEIVED && operation->tag < 0)
        operation->peer = -1;
}

/* A send's request may be freed, and then has no end. */
static bool awaits_partners(const struct rs_imported_operation *operation) {
    return operation->event != RS_EVENT_SENT && operation->membership >= 0;
}

static int32_t begin(struct rs_mpi_rows *rows, const char *function, struct rs_span time,
                     const struct rs_mpi_event *event) {
    bool is_collective = event->event == RS_EVENT_COLLECTIVE;
    struct rs_imported_operation operation = {
        .time = {time.start, event->has_request ? time.start : time.end},
        .shape = is_collective ? rs_hash_text(0, function) : 0,
        .event = (int8_t)(event->event == RS_EVENT_POSTED ? RS_EVENT_RECEIVED : event->event),
        .is_rooted = is_collective && !is_named(function, "MPI_@(Barrier|All*|Reduce_scatter*)")};
    set_envelope(&operation, event);
    rows->unended += event->has_request && awaits_partners(&operation);
    int32_t number = rs_import_operation(rows->process, operation);
    if (event->has_request)
        rs_map_at(&rows->open, rs_hash_combine(0, event->request) | 1)->number = (uint64_t)number;
    return number;
}

/* Returns its operation, or -1. `kind` becomes the row's. */
static int32_t complete(struct rs_mpi_rows *rows, int64_t end_ns, const struct rs_mpi_event *event,
                        enum rs_event *kind) {
    struct rs_map_slot *slot = rs_map_find(&rows->open, rs_hash_combine(0, event->request) | 1);
    if (!slot)
        return -1;
    struct rs_imported_operation *operation = &rows->process->operations.items[slot->value.number];
    rs_map_remove(&rows->open, slot);
    rows->unended -= awaits_partners(operation);
    operation->time.end = RS_MAX(end_ns, operation->time.start);
    if (event->has_envelope)
        set_envelope(operation, event);
    if (*kind == RS_EVENT_CANCELLED)
        *operation = (struct rs_imported_operation){operation->time,  .number = operation->number,
                                                    .membership = -1, .sequence = -1,
                                                    .peer = -1,       .tag = -1};
    else
        *kind = operation->event == RS_EVENT_RECEIVED ? RS_EVENT_RECEIVED : RS_EVENT_COMPLETED;
    return operation->number;
}

static bool is_synchronising(const char *function, const struct rs_mpi_event *event) {
    return is_named(function, "MPI_Barrier") ||
           (event->bytes > 0 &&
            is_named(function, "MPI_@(All@(reduce|gather|toall)|Reduce_scatter_block)"));
}

/* The first operation that a call begins goes into its own row. */
static bool add_event(struct rs_mpi_rows *rows, const char *function, struct rs_mpi_record *call,
                      const struct rs_mpi_event *event, bool is_first) {
    struct rs_span time = {call->start, call->start + call->duration};
    enum rs_event kind = event->event;
    bool ends = kind > RS_EVENT_COLLECTIVE || (kind == RS_EVENT_RECEIVED && event->has_request);
    int32_t operation =
        ends ? complete(rows, time.end, event, &kind) : begin(rows, function, time, event);
    struct rs_held_row row = {operation, rs_table_requests,
                              .requests = RS_RECORD_DEFAULTS(requests)};
    if (!ends && is_first) {
        call->event = (int8_t)kind;
        call->request = event->has_request ? operation : -1;
        call->flags = kind == RS_EVENT_COLLECTIVE && is_synchronising(function, event)
                          ? RS_CALL_SYNCHRONISING
                          : 0;
        rs_import_hold(rows->process, &(struct rs_held_row){operation, rs_table_mpi, .mpi = *call});
        return true;
    }
    row.requests.start = call->start;
    row.requests.duration = call->duration;
    row.requests.thread = call->thread;
    row.requests.event = (int8_t)kind;
    row.requests.request = event->has_request ? operation : -1;
    if (operation >= 0 && kind != RS_EVENT_COMPLETED && kind != RS_EVENT_CANCELLED) {
        rs_import_hold(rows->process, &row);
        return false;
    }
    if (operation < 0) { /* no request has this id, so the call counts as unmatched */
        row.requests.event = RS_EVENT_COMPLETED;
        row.requests.request = RS_COUNTER_MASK;
    }
    RS_SPOOL_ROW(&rows->process->spool, requests, &row.requests);
    return false;
}

void rs_import_mpi_call(struct rs_mpi_rows *rows, const char *function, struct rs_span time,
                        int32_t thread, const struct rs_mpi_event *events, size_t count) {
    struct rs_imported_process *process = rows->process;
    struct rs_mpi_record call = RS_RECORD_DEFAULTS(mpi);
    int32_t name = rs_spool_string(&process->spool, function);
    if (!rs_spool_takes(time))
        return;
    call.start = time.start;
    call.duration = rs_span_length(time);
    call.function = (int16_t)(name <= INT16_MAX ? name : 0);
    call.thread = thread;
    process->is_from_start |=
        strncmp(function, "MPI_Init", 8) == 0 && is_named(function, "MPI_Init?(_thread)");
    if (!count && is_named(function, "MPI_@(*Test*|I?(m)probe)"))
        call.flags = RS_CALL_EMPTY_POLL;
    bool has_row = false;
    for (size_t i = 0; i < count; i++)
        has_row |= add_event(rows, function, &call, &events[i], !has_row);
    if (!has_row)
        RS_SPOOL_ROW(&process->spool, mpi, &call);
}

void rs_mpi_rows_end(struct rs_mpi_rows *rows) {
    RS_VECTOR_EACH (operation, &rows->process->operations)
        rows->process->has_unseen_messages |= operation->event == RS_EVENT_RECEIVED &&
                                              (operation->membership < 0 || operation->peer < 0);
    if ((double)rows->unended > RS_NOTABLE_UNPAIRED * (double)rows->process->operations.count)
        rows->process->lacks |= RS_LACKS_REQUEST_ENDS;
    rows->unended = 0;
    rs_map_free(&rows->open);
}
