#include "analysis/hang/awaited.h"

#include "analysis/support/allocation.h"
#include "base/hash.h"
#include "base/statistics.h"

#include <string.h>

static uint64_t count_key(int64_t event, int64_t comm, int64_t from, int64_t to, int64_t tag) {
    const int64_t parts[] = {event, comm, from, to, tag};
    return rs_hash_bytes(0, parts, sizeof parts) | 1;
}

static int64_t count_of(const struct rs_waits *waits, uint64_t key) {
    const struct rs_map_slot *slot = rs_map_find(&waits->counts, key);
    return slot ? (int64_t)slot->value.number : 0;
}

/* Sequence numbers wrap. */
static bool exceeds(int64_t count, int64_t other) {
    uint32_t lead = (uint32_t)(count - other) & RS_COUNTER_MASK;
    return lead > 0 && lead < RS_COUNTER_MASK / 2;
}

struct rs_wait rs_wait_in_row(const struct rs_rows *rows, enum rs_table_id table, size_t i) {
    struct rs_message_columns at = rs_message_columns_of(table);
    return (struct rs_wait){(int32_t)rows->column[at.event][i], (int32_t)rows->column[at.comm][i],
                            (int32_t)rows->column[at.sequence][i],
                            (int32_t)rows->column[at.peer][i], (int32_t)rows->column[at.tag][i]};
}

static void set_count(struct rs_waits *waits, uint64_t key, int64_t count) {
    rs_map_at(&waits->counts, key)->number = (uint64_t)count;
}

/* Messages are also totalled under the tag -1, for receives of any tag. */
void rs_waits_count(struct rs_waits *waits, int32_t rank, const struct rs_rows *rows,
                    enum rs_table_id table) {
    for (size_t i = 0; i < rows->count; i++) {
        struct rs_wait row = rs_wait_in_row(rows, table, i);
        bool collective = row.event == RS_EVENT_COLLECTIVE;
        uint64_t total = count_key(row.event, row.comm, rank, collective ? -1 : row.peer, -1);
        uint64_t own = collective ? total : count_key(row.event, row.comm, rank, row.peer, row.tag);
        int64_t before = count_of(waits, own), now = (int64_t)row.sequence + 1;
        if (row.sequence >= 0 && (!before || exceeds(now, before))) {
            set_count(waits, total, count_of(waits, total) + now - before);
            set_count(waits, own, now);
        }
    }
}

static bool begins(int64_t event) {
    return event == RS_EVENT_SENT || event == RS_EVENT_POSTED || event == RS_EVENT_COLLECTIVE;
}

/* A request that began before a gap, or in an earlier window, may have ended unseen. */
rs_status rs_whole_since(const struct rs_trace *trace, int32_t rank, int64_t *since_ns) {
    struct rs_rows gaps = {0};
    rs_status status = rs_trace_read(trace, rs_table_gaps, (size_t)rank, RS_ALL_BITS, &gaps);
    for (size_t i = 0; status == RS_OK && i < gaps.count; i++)
        if (gaps.column[rs_gaps_dropped][i])
            *since_ns =
                RS_MAX(*since_ns, gaps.column[rs_gaps_start][i] + gaps.column[rs_gaps_duration][i]);
    if (status == RS_OK)
        status = rs_trace_read(trace, rs_table_windows, (size_t)rank, RS_ALL_BITS, &gaps);
    if (status == RS_OK && gaps.count) {
        struct rs_span last = rs_rows_span(&gaps, gaps.count - 1);
        bool is_open = rs_span_length(last) &&
                       gaps.column[rs_windows_closed_by][gaps.count - 1] == RS_BY_RECORDING;
        *since_ns = RS_MAX(*since_ns, is_open ? last.start : INT64_MAX);
    }
    rs_rows_free(&gaps);
    return status;
}

static rs_status add_pending(struct rs_waits *waits, int32_t rank, const struct rs_rows *calls,
                             const struct rs_rows *requests) {
    struct rs_map ended = {0};
    int64_t after_ns = INT64_MIN;
    rs_status status = rs_whole_since(waits->trace, rank, &after_ns);
    for (size_t i = 0; i < requests->count; i++) {
        int64_t id = requests->column[rs_requests_request][i];
        if (id >= 0 && !begins(requests->column[rs_requests_event][i]))
            rs_map_at(&ended, (uint64_t)id + 1);
    }
    const struct {
        const struct rs_rows *rows;
        enum rs_table_id table;
        int id_column;
    } sources[] = {{calls, rs_table_mpi, rs_mpi_request},
                   {requests, rs_table_requests, rs_requests_request}};
    for (size_t source = 0; source < RS_COUNT_OF(sources); source++) {
        const struct rs_rows *rows = sources[source].rows;
        for (size_t i = 0; i < rows->count; i++) {
            int64_t id = rows->column[sources[source].id_column][i];
            struct rs_wait wait = rs_wait_in_row(rows, sources[source].table, i);
            if (id >= 0 && begins(wait.event) && rows->column[RS_COLUMN_START][i] >= after_ns &&
                !rs_map_find(&ended, (uint64_t)id + 1))
                RS_PUSH(&waits->ranks[rank].open, wait);
        }
    }
    rs_map_free(&ended);
    return status;
}

static rs_status add_open(struct rs_waits *waits, int32_t rank, const struct rs_rows *calls,
                          size_t current, const struct rs_rows *requests) {
    struct rs_waiter *waiter = &waits->ranks[rank];
    const char *name = waits->trace->strings[calls->column[rs_mpi_function][current]];
    waiter->finalizing = strcmp(name, "MPI_Finalize") == 0;
    if (strstr(name, "MPI_Wait") || strstr(name, "MPI_Test")) {
        waiter->for_some = !strstr(name, "all");
        return add_pending(waits, rank, calls, requests);
    }
    if (strstr(name, "Sendrecv")) {
        size_t after = requests->count;
        while (after && requests->column[rs_requests_start][after - 1] >
                            calls->column[rs_mpi_start][current])
            after--;
        if (!after ||
            requests->column[rs_requests_start][after - 1] != calls->column[rs_mpi_start][current])
            return RS_OK; /* from any source */
        RS_PUSH(&waiter->open, rs_wait_in_row(requests, rs_table_requests, after - 1));
    }
    struct rs_wait wait = rs_wait_in_row(calls, rs_table_mpi, current);
    if (wait.event == RS_EVENT_NONE && !strstr(name, "robe"))
        wait.peer = -1; /* a lock's target need not be the rank that holds it */
    RS_PUSH(&waiter->open, wait);
    return RS_OK;
}

rs_status rs_waits_add(struct rs_waits *waits, int32_t rank, const struct rs_rows *calls,
                       int64_t current) {
    struct rs_rows requests = {0};
    rs_status status =
        rs_trace_read(waits->trace, rs_table_requests, (size_t)rank, RS_ALL_BITS, &requests);
    if (status == RS_OK) {
        rs_waits_count(waits, rank, calls, rs_table_mpi);
        rs_waits_count(waits, rank, &requests, rs_table_requests);
        if (current >= 0)
            status = add_open(waits, rank, calls, (size_t)current, &requests);
    }
    rs_rows_free(&requests);
    return status;
}

void rs_waits_retract(struct rs_waits *waits, int32_t rank, const struct rs_wait *wait) {
    set_count(waits, count_key(RS_EVENT_COLLECTIVE, wait->comm, rank, -1, -1), wait->sequence);
    rs_map_at(&waits->fewest, rs_map_key32(wait->comm))->number = 0;
}

static const int64_t *members_of(const struct rs_trace *trace, int32_t comm, const int64_t **end) {
    const int64_t *members =
        RS_JOB(trace, members, rank) + RS_JOB(trace, communicators, first_member)[comm];
    *end = members + RS_JOB(trace, communicators, size)[comm] +
           RS_JOB(trace, communicators, remote_size)[comm];
    return members;
}

static bool has_data(const struct rs_trace *trace, int64_t rank) {
    return (size_t)rank < trace->rank_count &&
           RS_JOB(trace, processes, coverage)[rank] != RS_COVERAGE_NONE;
}

int64_t rs_waits_partners_count(struct rs_waits *waits, int32_t rank, const struct rs_wait *wait) {
    if (wait->event != RS_EVENT_COLLECTIVE) {
        int other = wait->event == RS_EVENT_SENT ? RS_EVENT_RECEIVED : RS_EVENT_SENT;
        return has_data(waits->trace, wait->peer)
                   ? count_of(waits, count_key(other, wait->comm, wait->peer, rank, wait->tag))
                   : -1;
    }
    union rs_word *fewest = rs_map_at(&waits->fewest, rs_map_key32(wait->comm));
    const int64_t *end, *member = members_of(waits->trace, wait->comm, &end);
    for (bool is_new = !fewest->number; is_new && member < end; member++) {
        int64_t count =
            count_of(waits, count_key(RS_EVENT_COLLECTIVE, wait->comm, *member, -1, -1));
        if (has_data(waits->trace, *member) &&
            (!fewest->number || exceeds((int64_t)fewest->number - 1, count)))
            fewest->number = (uint64_t)count + 1;
    }
    return (int64_t)fewest->number - 1;
}

bool rs_waits_lacks_partner(struct rs_waits *waits, int32_t rank, const struct rs_wait *wait) {
    int64_t count = rs_waits_partners_count(waits, rank, wait);
    return count >= 0 && !exceeds(count, wait->sequence);
}

bool rs_waits_lacks_data(struct rs_waits *waits, const struct rs_wait *wait) {
    if (wait->event != RS_EVENT_COLLECTIVE)
        return !has_data(waits->trace, wait->peer);
    union rs_word *absent = rs_map_at(&waits->absent, rs_map_key32(wait->comm));
    const int64_t *end, *member = members_of(waits->trace, wait->comm, &end);
    for (; !absent->number && member < end; member++)
        absent->number = has_data(waits->trace, *member) ? 0 : 2;
    absent->number = RS_MAX(absent->number, 1);
    return absent->number == 2;
}

struct search {
    const struct rs_waits *waits;
    const struct rs_ending *ending;
    bool *awaited;
    bool ambiguous;
    RS_VECTOR(int32_t) queue; /* the awaited ranks, with room for all */
    struct rs_map followed;   /* collectives */
};

static void await(struct search *search, int64_t rank) {
    if (rank < 0 || (size_t)rank >= search->waits->trace->rank_count || search->awaited[rank])
        return;
    search->awaited[rank] = true;
    search->queue.items[search->queue.count++] = (int32_t)rank;
}

static bool follows_first(struct search *search, uint64_t key) {
    return !rs_map_at(&search->followed, key)->number++;
}

/* A rank that skipped this collective gives its number to the next one. */
static bool is_in_another(const struct search *search, int32_t rank, int32_t member,
                          const struct rs_wait *wait) {
    const struct rs_rank_end *ends = search->ending->ranks;
    const struct rs_waiter *other = &search->waits->ranks[member];
    return ends[member].stuck && !ends[member].in_nccl && other->open.count == 1 &&
           other->open.items->event == RS_EVENT_COLLECTIVE &&
           other->open.items->comm == wait->comm && other->open.items->sequence == wait->sequence &&
           ends[member].function != ends[rank].function;
}

static void follow_collective(struct search *search, int32_t rank, const struct rs_wait *wait) {
    const struct rs_trace *trace = search->waits->trace;
    if (wait->comm < 0 || wait->sequence < 0 ||
        !follows_first(search, count_key(0, wait->comm, wait->sequence,
                                         search->ending->ranks[rank].function, 0)))
        return;
    for (const int64_t *end, *member = members_of(trace, wait->comm, &end); member < end;
         member++) {
        if (!has_data(trace, *member) && !search->waits->is_dumped)
            continue;
        uint64_t key = count_key(RS_EVENT_COLLECTIVE, wait->comm, *member, -1, -1);
        if (!has_data(trace, *member) || !exceeds(count_of(search->waits, key), wait->sequence) ||
            is_in_another(search, rank, (int32_t)*member, wait))
            await(search, *member);
    }
}

/* Each message serves one receive. `posted` counts, by channel, those that were asked about. */
static bool was_sent(const struct rs_waits *waits, int32_t rank, const struct rs_wait *wait,
                     struct rs_map *posted) {
    uint64_t key = count_key(RS_EVENT_RECEIVED, wait->comm, rank, wait->peer, wait->tag);
    return exceeds(
        count_of(waits, count_key(RS_EVENT_SENT, wait->comm, wait->peer, rank, wait->tag)),
        count_of(waits, key) + (int64_t)rs_map_at(posted, key)->number++);
}

/* NCCL's receives count from their launch, and may yet be queued behind another operation. */
static bool was_received(const struct search *search, int32_t rank, const struct rs_wait *wait) {
    uint64_t key = count_key(RS_EVENT_RECEIVED, wait->comm, wait->peer, rank, wait->tag);
    return !search->ending->ranks[rank].in_nccl && wait->sequence >= 0 &&
           exceeds(count_of(search->waits, key), wait->sequence);
}

static void follow_rank(struct search *search, int32_t rank) {
    const struct rs_waits *waits = search->waits;
    if (waits->ranks[rank].finalizing && follows_first(search, 1))
        for (size_t other = 0; other < waits->trace->rank_count; other++)
            if (!waits->ranks[other].finalizing)
                await(search, (int64_t)other);
    /* A send may be done without having been waited for, so sends count only if nothing else does.
     */
    int reasons = 0;
    struct rs_map posted = {0};
    RS_VECTOR_EACH (wait, &waits->ranks[rank].open) {
        if (wait->event == RS_EVENT_COLLECTIVE)
            follow_collective(search, rank, wait);
        else if (wait->event != RS_EVENT_SENT && !was_sent(waits, rank, wait, &posted))
            await(search, wait->peer);
        else
            continue;
        reasons++;
    }
    rs_map_free(&posted);
    search->ambiguous |= reasons > 1 && waits->ranks[rank].for_some;
    RS_VECTOR_EACH (wait, &waits->ranks[rank].open)
        if (!reasons && wait->event == RS_EVENT_SENT && !was_received(search, rank, wait))
            await(search, wait->peer);
}

/* Whether the rank is itself waiting for others, other than in MPI_Finalize. */
static bool passes_on(const struct search *search, size_t rank) {
    return search->ending->ranks[rank].stuck && !search->waits->ranks[rank].finalizing;
}

/* The call that most stuck ranks are in, or -1. MPI_Finalize counts last: it waits for everyone. */
static int64_t find_commonest(const struct search *search) {
    struct rs_tally functions = {.commonest = -1};
    for (size_t rank = 0; rank < search->waits->trace->rank_count; rank++)
        if (passes_on(search, rank))
            rs_require(rs_tally_add(&functions, search->ending->ranks[rank].function));
    rs_map_free(&functions.counts);
    return functions.commonest;
}

/* For NCCL's, of which a rank has one open. */
static bool awaits(const struct rs_waits *waits, int32_t rank, int32_t missed) {
    const struct rs_wait *wait =
        waits->ranks[rank].open.count ? waits->ranks[rank].open.items : NULL;
    if (!wait || wait->event != RS_EVENT_COLLECTIVE)
        return wait && wait->peer == missed;
    const struct rs_map_slot *count =
        rs_map_find(&waits->counts, count_key(RS_EVENT_COLLECTIVE, wait->comm, missed, -1, -1));
    return count ? !exceeds((int64_t)count->value.number, wait->sequence) : wait->sequence == 0;
}

static void name_ranks(struct search *search, struct rs_ending *ending) {
    size_t count = search->waits->trace->rank_count;
    int64_t commonest = find_commonest(search);
    for (int32_t rank = 0; (size_t)rank < count; rank++)
        if (ending->ranks[rank].stuck &&
            (commonest < 0 || ending->ranks[rank].function == commonest))
            follow_rank(search, rank);
    /* All partners of those may have launched their kernels, but behind one that waits. */
    for (int32_t rank = 0; (size_t)rank < count && !search->queue.count; rank++)
        if (ending->ranks[rank].stuck && ending->ranks[rank].in_nccl)
            follow_rank(search, rank);
    size_t direct = search->queue.count, unstuck = 0;
    /* Not through MPI_Finalize, which would name every rank that is still at work. */
    for (size_t i = 0; i < search->queue.count; i++) {
        int32_t rank = search->queue.items[i];
        if (passes_on(search, (size_t)rank))
            follow_rank(search, rank);
        else
            unstuck++;
    }
    for (size_t rank = 0; rank < count; rank++) {
        unstuck += ending->ranks[rank].is_left_behind;
        if (ending->ranks[rank].is_left_behind)
            await(search, (int64_t)rank);
    }
    /* Where it is no deadlock, other ranks may have stopped too. */
    for (int32_t rank = 0; (size_t)rank < count && unstuck; rank++)
        if (ending->ranks[rank].stuck && ending->ranks[rank].in_nccl)
            follow_rank(search, rank);
    /* Where no partner is known, it may be any rank that is not waiting; failing that, one that has
     * gone on to MPI_Finalize. */
    for (int pass = 0; pass < 2 && !search->queue.count; pass++)
        for (size_t rank = 0; rank < count; rank++)
            if (pass ? search->waits->ranks[rank].finalizing : !ending->ranks[rank].stuck)
                await(search, (int64_t)rank);
    ending->certain =
        direct && !search->ambiguous && !search->waits->trace->row_count[rs_table_windows];
    ending->deadlock = !unstuck && !ending->stalled && (direct || !search->queue.count);
    if (ending->deadlock)
        for (size_t i = direct; i < search->queue.count; i++)
            search->awaited[search->queue.items[i]] = false;
    for (int32_t rank = 0; (size_t)rank < count; rank++)
        if (search->awaited[rank] && (ending->deadlock || !passes_on(search, (size_t)rank)))
            RS_PUSH(&ending->never_arrived, rank);
    for (int32_t rank = 0; (size_t)rank < count && ending->never_arrived.count; rank++)
        ending->ranks[rank].is_first_held =
            ending->ranks[rank].in_nccl &&
            awaits(search->waits, rank, *ending->never_arrived.items);
}

void rs_waits_follow(const struct rs_waits *waits, struct rs_ending *ending) {
    size_t count = waits->trace->rank_count;
    struct search search = {.waits = waits,
                            .ending = ending,
                            .awaited = RS_NEW(bool, count),
                            .queue.items = RS_NEW(int32_t, count)};
    name_ranks(&search, ending);
    rs_map_free(&search.followed);
    rs_vector_free(&search.queue);
    free(search.awaited);
}

void rs_waits_free(struct rs_waits *waits) {
    for (size_t rank = 0; rank < waits->trace->rank_count; rank++)
        rs_vector_free(&waits->ranks[rank].open);
    free(waits->ranks);
    rs_map_free(&waits->counts);
    rs_map_free(&waits->fewest);
    rs_map_free(&waits->absent);
}
