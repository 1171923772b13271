/* A host goes on after launching NCCL's kernel, and one that never ends leaves no record. So the
 * operation that a rank is stuck in is found from its partners: it is the first that one of them
 * has not launched. */
#include "analysis/hang/awaited.h"
#include "analysis/support/allocation.h"
#include "base/hash.h"
#include "base/statistics.h"

#include <string.h>

/* Disputes are looked for among so many of the job's last operations, and of each rank's at least.
 */
enum { JOB_TAIL = 1 << 22, LEAST_TAIL = 2048, MOST_CONTEXT = 64, MOST_PRECEDENTS = 512 };

struct operation {
    struct rs_wait wait;
    int32_t function; /* -1 if its row is missing */
    int64_t bytes, start_ns;
    bool needs_partners;
    bool is_pending; /* by a dump */
};

struct tail {
    RS_VECTOR(struct operation) operations;
    int64_t since_ns;   /* its rows are whole from then on */
    bool is_quiet;      /* it has launched none for unusually long */
    bool is_unfinished; /* its GPU's work, or its last call */
    const struct operation *blocked;
    const struct operation *left;   /* unfinished, although a partner has finished it */
    const struct operation *astray; /* a collective in the place of its partners' */
};

static uint64_t shape_of(const struct operation *operation) {
    const int64_t parts[] = {operation->function, operation->bytes, operation->wait.peer};
    return rs_hash_bytes(0, parts, sizeof parts) >> 33; /* so that it can be tallied */
}

static rs_status read_gaps(const struct rs_trace *trace, size_t rank, struct rs_rows *gaps,
                           struct tail *tail) {
    rs_status status = rs_trace_read(trace, rs_table_gaps, rank, RS_ALL_BITS, gaps);
    for (size_t i = 0; status == RS_OK && i < gaps->count; i++)
        tail->is_unfinished |=
            strcmp(trace->strings[gaps->column[rs_gaps_reason][i]], RS_GPU_UNFINISHED) == 0;
    return status;
}

/* Whether its rows tell how far the rank has come in each series, also outside the windows. */
static bool has_whole_history(const struct rs_trace *trace, int32_t rank,
                              const struct rs_rows *rows, const struct tail *tail) {
    bool has_history = false;
    for (size_t i = 0; i < rows->count; i++) {
        if (!(rows->column[rs_nccl_flags][i] & RS_CALL_HISTORY))
            continue;
        if (rows->column[rs_nccl_sequence][i] < 0)
            return false;
        has_history = true;
    }
    bool is_cut = RS_JOB(trace, processes, coverage)[rank] == RS_COVERAGE_CUT_SHORT;
    return !RS_JOB(trace, processes, dropped)[rank] &&
           (has_history || tail->since_ns == INT64_MIN ||
            (is_cut && (!rows->count || tail->since_ns != INT64_MAX)));
}

static rs_status count_operations(struct rs_waits *waits, int32_t rank, struct rs_rows *rows,
                                  struct tail *tail, bool *are_all_whole) {
    tail->since_ns = INT64_MIN;
    if (rs_whole_since(waits->trace, rank, &tail->since_ns) != RS_OK ||
        rs_trace_read(waits->trace, rs_table_nccl, (size_t)rank, RS_ALL_BITS, rows) != RS_OK)
        return RS_FAILED;
    rs_waits_count(waits, rank, rows, rs_table_nccl);
    *are_all_whole &= has_whole_history(waits->trace, rank, rows, tail);
    tail->is_unfinished =
        rows->count && (rows->column[rs_nccl_flags][rows->count - 1] & RS_CALL_UNFINISHED);
    for (size_t i = 0; i < rows->count; i++)
        tail->is_unfinished |= (rows->column[rs_nccl_flags][i] & RS_CALL_PENDING) != 0;
    return read_gaps(waits->trace, (size_t)rank, rows, tail);
}

static struct operation operation_in_row(const struct rs_rows *rows, size_t i) {
    struct rs_wait wait = rs_wait_in_row(rows, rs_table_nccl, i);
    int64_t function = rows->column[rs_nccl_function][i];
    return (struct operation){wait,
                              function ? (int32_t)function : -1,
                              rows->column[rs_nccl_bytes][i],
                              rows->column[RS_COLUMN_START][i],
                              (rows->column[rs_nccl_flags][i] & RS_CALL_SYNCHRONISING) ||
                                  wait.event == RS_EVENT_RECEIVED,
                              rows->column[rs_nccl_flags][i] & RS_CALL_PENDING};
}

/* A send or a broadcast may have ended without its partner, if the GPU is idle. */
static bool may_be_blocked(struct rs_waits *waits, int32_t rank, const struct tail *tail,
                           const struct operation *operation) {
    if (waits->is_dumped)
        return operation->is_pending && (rs_waits_lacks_partner(waits, rank, &operation->wait) ||
                                         rs_waits_lacks_data(waits, &operation->wait));
    return (operation->needs_partners || tail->is_unfinished) &&
           rs_waits_lacks_partner(waits, rank, &operation->wait);
}

/* The first operation of that series which lacks a partner, if its row is not there. */
static void add_missing(struct rs_waits *waits, int32_t rank, const struct rs_rows *rows,
                        struct operation later, struct tail *tail) {
    struct rs_wait *wait = &later.wait;
    wait->sequence = (int32_t)(rs_waits_partners_count(waits, rank, wait) & RS_COUNTER_MASK);
    for (size_t i = 0; i < rows->count; i++) {
        struct rs_wait own = rs_wait_in_row(rows, rs_table_nccl, i);
        if (own.comm == wait->comm && own.event == wait->event && own.tag == wait->tag &&
            own.sequence == wait->sequence)
            return;
    }
    RS_PUSH(&tail->operations, (struct operation){*wait, -1, -1, later.start_ns, true, false});
}

/* The tail begins with the first operation that lacks a partner, however long ago that was. */
static rs_status read_tail(struct rs_waits *waits, int32_t rank, const struct rs_rank_end *end,
                           struct rs_rows *rows, struct tail *tail) {
    if (rs_trace_read(waits->trace, rs_table_nccl, (size_t)rank, RS_ALL_BITS, rows) != RS_OK)
        return RS_FAILED;
    size_t reach = RS_MAX(JOB_TAIL / waits->trace->rank_count, LEAST_TAIL);
    bool has_blocked = false;
    for (size_t i = 0; i < rows->count; i++) {
        struct operation operation = operation_in_row(rows, i);
        if (operation.start_ns < tail->since_ns || operation.wait.comm < 0 ||
            operation.wait.sequence < 0)
            continue;
        bool is_first = !has_blocked && may_be_blocked(waits, rank, tail, &operation);
        if (is_first && !waits->is_dumped)
            add_missing(waits, rank, rows, operation, tail);
        if (is_first || rows->count - i <= reach)
            RS_PUSH(&tail->operations, operation);
        has_blocked |= is_first;
    }
    if (tail->operations.count)
        tail->is_quiet =
            waits->is_dumped || end->last_ns - rows->column[RS_COLUMN_START][rows->count - 1] >=
                                    RS_MAX(RS_LEAST_STUCK_NS, 2 * rs_usual_pause(rows));
    return RS_OK;
}

/* The earliest collective that its members do not agree on, or NULL. */
static const struct operation *find_dispute(const struct tail *tails, size_t count) {
    struct rs_map first = {0};
    const struct operation *earliest = NULL;
    for (const struct tail *tail = tails; tail < tails + count; tail++) {
        RS_VECTOR_EACH (operation, &tail->operations) {
            if (operation->wait.event != RS_EVENT_COLLECTIVE || operation->function < 0)
                continue;
            union rs_word *shape = rs_map_at(&first, rs_map_key32(operation->wait.comm) << 32 |
                                                         (uint32_t)operation->wait.sequence);
            shape->number = shape->number ? shape->number : shape_of(operation) + 1;
            bool is_earlier = !earliest || (earliest->wait.comm == operation->wait.comm
                                                ? operation->wait.sequence < earliest->wait.sequence
                                                : operation->start_ns < earliest->start_ns);
            earliest =
                shape->number != shape_of(operation) + 1 && is_earlier ? operation : earliest;
        }
    }
    rs_map_free(&first);
    return earliest;
}

static const struct operation *find_collective(const struct tail *tail,
                                               const struct rs_wait *like) {
    RS_VECTOR_EACH (operation, &tail->operations)
        if (operation->wait.event == RS_EVENT_COLLECTIVE && operation->wait.comm == like->comm &&
            operation->wait.sequence == like->sequence && operation->function >= 0)
            return operation;
    return NULL;
}

/* What came next whenever the operations before had been most like these; or -1. */
static int64_t predict(const struct tail *tail, const struct operation *disputed) {
    uint64_t shapes[MOST_PRECEDENTS];
    size_t count = 0, longest = 0;
    for (const struct operation *earlier =
             disputed - RS_MIN(disputed - tail->operations.items, MOST_PRECEDENTS);
         earlier < disputed; earlier++)
        if (earlier->wait.event == RS_EVENT_COLLECTIVE && earlier->wait.comm == disputed->wait.comm)
            shapes[count++] = shape_of(earlier);
    int64_t next = -1;
    for (size_t at = 1; at < count; at++) {
        size_t alike = 0;
        while (alike < RS_MIN(at, MOST_CONTEXT) &&
               shapes[at - 1 - alike] == shapes[count - 1 - alike])
            alike++;
        if (alike && alike >= longest)
            next = alike > longest || next == (int64_t)shapes[at] ? (int64_t)shapes[at] : -1;
        longest = RS_MAX(longest, alike);
    }
    return next;
}

/* NCCL pairs collectives by their order, so a rank that skips one offers the next in its place.
 * The majority is right; without one, those that go on as before. */
static void settle_dispute(struct rs_waits *waits, struct tail *tails, struct rs_ending *ending) {
    size_t count = waits->trace->rank_count, members = 0;
    const struct operation *dispute = find_dispute(tails, count);
    struct rs_tally shapes = {0};
    int64_t right = -1;
    for (size_t rank = 0; dispute && rank < count; rank++) {
        const struct operation *own = tails[rank].astray =
            find_collective(&tails[rank], &dispute->wait);
        if (!own)
            continue;
        members++;
        rs_require(rs_tally_add(&shapes, (int64_t)shape_of(own)));
        if (right < 0 && predict(&tails[rank], own) == (int64_t)shape_of(own))
            right = (int64_t)shape_of(own);
    }
    right = 2 * shapes.most > members ? shapes.commonest : right;
    ending->disputed = dispute && right < 0;
    for (size_t rank = 0; dispute && rank < count; rank++) {
        if (tails[rank].astray && (int64_t)shape_of(tails[rank].astray) == right)
            tails[rank].astray = NULL;
        if (tails[rank].astray)
            rs_waits_retract(waits, (int32_t)rank, &dispute->wait);
    }
    rs_map_free(&shapes.counts);
}

static const struct operation *find_blocked(struct rs_waits *waits, int32_t rank,
                                            const struct tail *tail) {
    RS_VECTOR_EACH (operation, &tail->operations)
        if (may_be_blocked(waits, rank, tail, operation))
            return operation;
    return NULL;
}

/* The same at both ends of a message. */
static uint64_t key_of(const struct rs_wait *wait) {
    const int32_t parts[] = {wait->comm, wait->tag, wait->sequence};
    return rs_hash_bytes(0, parts, sizeof parts) | 1;
}

/* No member finishes such a collective before all have run it, so the others' GPUs have failed. */
static void find_left_behind(struct rs_waits *waits, struct tail *tails) {
    struct rs_map pending = {0};
    size_t count = waits->trace->rank_count;
    for (const struct tail *tail = tails; tail < tails + count; tail++)
        RS_VECTOR_EACH (operation, &tail->operations)
            if (operation->is_pending)
                rs_map_at(&pending, key_of(&operation->wait))->number++;
    for (struct tail *tail = tails; tail < tails + count; tail++) {
        RS_VECTOR_EACH (operation, &tail->operations) {
            const struct rs_wait *wait = &operation->wait;
            if (operation == tail->blocked || tail->left)
                break;
            if (operation->is_pending && operation->needs_partners &&
                wait->event == RS_EVENT_COLLECTIVE &&
                (int64_t)rs_map_at(&pending, key_of(wait))->number <
                    RS_JOB(waits->trace, communicators, size)[wait->comm])
                tail->left = operation;
        }
        tail->blocked = tail->left ? NULL : tail->blocked;
    }
    rs_map_free(&pending);
}

/* An unfinished operation also waits for a partner that has queued it behind a blocked one. */
static void block_those_behind(struct tail *tails, size_t count) {
    struct rs_map queued = {0};
    bool *is_listed = RS_NEW(bool, count);
    for (bool has_more = true; has_more;) {
        has_more = false;
        for (struct tail *tail = tails; tail < tails + count; tail++) {
            if (is_listed[tail - tails] || tail->left)
                continue;
            RS_VECTOR_EACH (operation, &tail->operations) {
                if (!tail->blocked && operation->is_pending &&
                    rs_map_find(&queued, key_of(&operation->wait)))
                    tail->blocked = operation;
                if (tail->blocked && operation > tail->blocked)
                    rs_map_at(&queued, key_of(&operation->wait));
            }
            is_listed[tail - tails] = tail->blocked;
            has_more |= is_listed[tail - tails];
        }
    }
    free(is_listed);
    rs_map_free(&queued);
}

static void find_all_blocked(struct rs_waits *waits, struct tail *tails, struct rs_ending *ending) {
    ending->stalled = true;
    for (int32_t rank = 0; (size_t)rank < waits->trace->rank_count; rank++) {
        const struct rs_rank_end *end = &ending->ranks[rank];
        struct tail *tail = &tails[rank];
        bool waited = tail->is_quiet && end->place != RS_FINISHED &&
                      end->last_ns >= ending->end_ns - RS_KILLING_NS;
        tail->blocked = waited ? find_blocked(waits, rank, tail) : NULL;
        ending->stalled &=
            waited && tail->is_unfinished && !tail->blocked && !end->stuck && !end->active;
    }
    if (waits->is_dumped) {
        find_left_behind(waits, tails);
        block_those_behind(tails, waits->trace->rank_count);
    }
}

static void place(struct rs_waits *waits, int32_t rank, const struct tail *tail,
                  struct rs_ending *ending) {
    struct rs_rank_end *end = &ending->ranks[rank];
    const struct operation *last = RS_LAST(&tail->operations);
    const struct operation *blocked = tail->blocked;
    bool is_stuck = blocked || (ending->stalled && !tail->left);
    if (blocked && (!tail->astray || ending->disputed)) {
        struct rs_wait wait = blocked->wait;
        wait.event = wait.event == RS_EVENT_RECEIVED ? RS_EVENT_POSTED : wait.event;
        waits->ranks[rank].open.count = 0;
        waits->ranks[rank].finalizing = false;
        RS_PUSH(&waits->ranks[rank].open, wait);
    }
    end->active |= end->place == RS_OUTSIDE_MPI && !tail->is_quiet && !end->silent;
    if (end->place == RS_ABORTED ||
        (!is_stuck && (end->place != RS_OUTSIDE_MPI || end->since_ns > last->start_ns)))
        return;
    const struct operation *shown = blocked ? blocked : last;
    for (const struct operation *each = last; !blocked && each >= tail->operations.items; each--)
        shown = each->is_pending ? each : shown;
    shown = tail->left ? tail->left : shown;
    *end = (struct rs_rank_end){is_stuck ? RS_IN_CALL : RS_OUTSIDE_MPI,
                                shown->function,
                                .site = -1,
                                .peer = shown->wait.event == RS_EVENT_COLLECTIVE ? -1
                                                                                 : shown->wait.peer,
                                .tag = -1,
                                .in_nccl = true,
                                .sequence = shown->wait.sequence,
                                .bytes = shown->bytes,
                                .since_ns = shown->start_ns,
                                .last_ns = end->last_ns,
                                .stuck = is_stuck,
                                .active = end->active && !is_stuck,
                                .silent = end->silent,
                                .has_pending = shown->is_pending,
                                .is_left_behind = tail->left};
}

rs_status rs_place_in_nccl(struct rs_waits *waits, struct rs_ending *ending) {
    size_t count = waits->trace->row_count[rs_table_nccl] ? waits->trace->rank_count : 0;
    struct tail *tails = RS_NEW(struct tail, count);
    struct rs_rows rows = {0};
    rs_status status = RS_OK;
    bool are_all_whole = true;
    for (size_t rank = 0; rank < count && status == RS_OK; rank++)
        status = count_operations(waits, (int32_t)rank, &rows, &tails[rank], &are_all_whole);
    for (size_t rank = 0; rank < count && status == RS_OK; rank++) {
        tails[rank].since_ns = are_all_whole ? INT64_MIN : tails[rank].since_ns;
        status = read_tail(waits, (int32_t)rank, &ending->ranks[rank], &rows, &tails[rank]);
    }
    if (status == RS_OK && count) {
        settle_dispute(waits, tails, ending);
        find_all_blocked(waits, tails, ending);
    }
    for (size_t rank = 0; rank < count && status == RS_OK; rank++)
        if (tails[rank].operations.count)
            place(waits, (int32_t)rank, &tails[rank], ending);
    for (size_t rank = 0; rank < count; rank++)
        rs_vector_free(&tails[rank].operations);
    free(tails);
    rs_rows_free(&rows);
    return status;
}
