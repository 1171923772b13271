/* Nsight Systems' tables of MPI. They leave out MPI_Test and its kin, and what a nonblocking
 * receive from any source got. */
#include "analysis/import/nsight/database.h"
#include "analysis/support/allocation.h"

/* All four tables are read with these columns. */
#define COLUMNS \
    "start end globalTid textId commHandle requestHandle size tag remoteRank rootRank recvSize"
enum { THREAD = 2, FUNCTION, COMM, REQUEST, SIZE, TAG, PEER, ROOT, RECEIVED };
enum { MESSAGES, COLLECTIVES, REQUESTS, OTHERS, TABLES };

struct rank {
    struct rs_mpi_rows rows;
    struct rs_map comms;      /* by handle: the membership, and how often it has been duplicated */
    struct rs_map persistent; /* by handle, to `plans` */
    RS_VECTOR(struct rs_mpi_event) plans;
    sqlite3_stmt *creations;
};

struct reading {
    struct rs_nsight *nsight;
    struct rank rank;
    sqlite3_stmt *tables[TABLES];
    RS_VECTOR(struct rs_mpi_event) events;
};

static uint64_t key_of(int64_t handle) {
    return rs_hash_combine(0, (uint64_t)handle) | 1;
}

/* A communicator is known by its first member and that one's count. The world has neither, and a
 * duplicate has only its parent. */
static void read_creation(struct rank *rank, sqlite3_stmt *row) {
    enum { HANDLE = 1, PARENT, PLACE, MEMBERS, FIRST, COUNT };
    struct rs_imported_process *process = rank->rows.process;
    const int64_t name[] = {rs_nsight_number(row, FIRST, -1), rs_nsight_number(row, COUNT, -1)};
    struct rs_membership membership = {rs_hash_bytes(0, name, sizeof name),
                                       (int32_t)rs_nsight_number(row, MEMBERS, 0),
                                       .place = (int32_t)rs_nsight_number(row, PLACE, -1)};
    struct rs_map_slot *parent =
        rs_map_find(&rank->comms, key_of(rs_nsight_number(row, PARENT, 0)));
    if (!membership.size && parent && parent->value.halves[0] >= 0) {
        membership = process->memberships.items[parent->value.halves[0]];
        membership.identity =
            rs_hash_combine(membership.identity, (uint64_t)parent->value.halves[1]++);
    } else if (name[0] < 0 && membership.place == process->rank && !process->world_size) {
        process->world_size = RS_MAX(membership.size, 0);
    } else if (name[0] < 0) {
        membership.identity = rs_hash_combine(membership.identity, (uint64_t)process->rank);
    }
    int32_t number = membership.place >= 0 ? rs_import_membership(process, membership) : -1;
    *rs_map_at(&rank->comms, key_of(rs_nsight_number(row, HANDLE, 0))) =
        (union rs_word){.halves = {number, 0}};
}

static struct rs_mpi_event event_in(struct rank *rank, sqlite3_stmt *row, enum rs_event kind) {
    const struct rs_map_slot *comm =
        rs_map_find(&rank->comms, key_of(rs_nsight_number(row, COMM, 0)));
    return (struct rs_mpi_event){
        kind,
        .has_request = sqlite3_column_type(row, REQUEST) != SQLITE_NULL,
        .request = (uint64_t)rs_nsight_number(row, REQUEST, 0),
        .has_envelope = kind != RS_EVENT_COMPLETED,
        .membership = comm ? comm->value.halves[0] : -1,
        .peer = (int32_t)RS_MAX(
            rs_nsight_number(row, kind == RS_EVENT_COLLECTIVE ? ROOT : PEER, -1), -1),
        .tag = (int32_t)RS_MAX(rs_nsight_number(row, TAG, -1), -1),
        .bytes = rs_nsight_number(row, SIZE, 0)};
}

static void read_event(struct reading *reading, int table, const char *function) {
    struct rank *rank = &reading->rank;
    sqlite3_stmt *row = reading->tables[table];
    /* A send-receive has two rows, of which the send's takes no time. */
    bool receives = strstr(function, "Sendrecv")
                        ? rs_span_length(rs_nsight_time(reading->nsight, row)) > 0
                        : strcasestr(function, "recv") != NULL;
    struct rs_mpi_event event = event_in(rank, row,
                                         table == COLLECTIVES ? RS_EVENT_COLLECTIVE
                                         : table == REQUESTS  ? RS_EVENT_COMPLETED
                                         : receives           ? RS_EVENT_RECEIVED
                                                              : RS_EVENT_SENT);
    if (event.event == RS_EVENT_RECEIVED && event.has_request)
        event.event = RS_EVENT_POSTED;
    if (table == COLLECTIVES && event.membership >= 0)
        event.bytes =
            rs_share_of_collective(function, event.bytes, rs_nsight_number(row, RECEIVED, 0),
                                   rank->rows.process->memberships.items[event.membership].size);
    bool is_with_nobody = table == MESSAGES && sqlite3_column_type(row, PEER) == SQLITE_NULL;
    const struct rs_map_slot *plan = rs_map_find(&rank->persistent, key_of((int64_t)event.request));
    if (strstr(function, "_init"))
        *RS_ITEM_AT(&rank->persistent, key_of((int64_t)event.request), &rank->plans, event) = event;
    else if (strstr(function, "Start") && plan)
        RS_PUSH(&reading->events, rank->plans.items[plan->value.number - 1]);
    else if (!is_with_nobody && !strcasestr(function, "probe") && !strstr(function, "Start") &&
             (table != REQUESTS || event.has_request))
        RS_PUSH(&reading->events, event);
}

/* Its rows follow each other, with one start. */
static void read_call(struct reading *reading, int table) {
    sqlite3_stmt **row = &reading->tables[table];
    struct rank *rank = &reading->rank;
    int64_t start = rs_nsight_number(*row, 0, 0), thread = rs_nsight_number(*row, THREAD, 0);
    for (; rank->creations && rs_nsight_number(rank->creations, 0, 0) <= start;
         rs_nsight_next(reading->nsight, &rank->creations))
        read_creation(rank, rank->creations);
    char function[64];
    snprintf(function, sizeof function, "%s", rs_nsight_string(reading->nsight, *row, FUNCTION));
    struct rs_span time = rs_nsight_time(reading->nsight, *row);
    reading->events.count = 0;
    for (; *row && rs_nsight_number(*row, 0, 0) == start &&
           rs_nsight_number(*row, THREAD, 0) == thread;
         rs_nsight_next(reading->nsight, row)) {
        time.end = RS_MAX(time.end, rs_nsight_time(reading->nsight, *row).end);
        if (table != OTHERS)
            read_event(reading, table, function);
    }
    rs_import_mpi_call(&rank->rows, function, time, rs_nsight_thread(thread), reading->events.items,
                       reading->events.count);
}

static void read_rank(struct reading *reading, const struct rs_nsight_process *own) {
    static const char *const names[TABLES] = {"MPI_P2P_EVENTS", "MPI_COLLECTIVES_EVENTS",
                                              "MPI_START_WAIT_EVENTS", "MPI_OTHER_EVENTS"};
    struct rank *rank = &reading->rank;
    *rank = (struct rank){.rows.process = own->process};
    char rest[128];
    snprintf(rest, sizeof rest, "WHERE globalTid >> %d = %lld ORDER BY start, globalTid, [end]",
             RS_NSIGHT_THREAD_BITS, (long long)own->pid);
    for (int table = 0; table < TABLES; table++) {
        reading->tables[table] = rs_nsight_select(reading->nsight, names[table], COLUMNS, rest);
        rs_nsight_next(reading->nsight, &reading->tables[table]);
    }
    snprintf(rest, sizeof rest, "WHERE rank = %d ORDER BY timestamp", own->process->rank);
    rank->creations = rs_nsight_select(
        reading->nsight, "MPI_COMMUNICATORS",
        "timestamp commHandle parentHandle localRank size groupRoot groupRootUid rank", rest);
    rs_nsight_next(reading->nsight, &rank->creations);
    for (;;) {
        int first = -1;
        for (int table = 0; table < TABLES; table++)
            if (reading->tables[table] &&
                (first < 0 || rs_nsight_number(reading->tables[table], 0, 0) <
                                  rs_nsight_number(reading->tables[first], 0, 0)))
                first = table;
        if (first < 0)
            break;
        read_call(reading, first);
    }
    sqlite3_finalize(rank->creations);
    rs_mpi_rows_end(&rank->rows);
    rs_map_free(&rank->comms);
    rs_map_free(&rank->persistent);
    rs_vector_free(&rank->plans);
}

void rs_nsight_read_mpi(struct rs_nsight *nsight) {
    for (sqlite3_stmt *row = rs_nsight_select(nsight, "MPI_RANKS", "globalTid rank", "");
         rs_nsight_next(nsight, &row);)
        rs_nsight_process(nsight, rs_nsight_number(row, 0, 0), true)->process->rank =
            (int32_t)(rs_nsight_number(row, 1, -1) & RS_COUNTER_MASK);
    struct reading reading = {.nsight = nsight};
    RS_VECTOR_EACH (own, &nsight->processes)
        read_rank(&reading, own);
    rs_vector_free(&reading.events);
}
