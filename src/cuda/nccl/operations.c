#include "cuda/nccl/operations.h"

#include "base/hash.h"
#include "base/map.h"
#include "cuda/nccl/recent.h"
#include "preload/interface.h"

#include <pthread.h>
#include <stdatomic.h>

/* One kernel has room for this many messages whatever their channels; and a heartbeat for this many
 * of each membership's operations. */
enum { MOST_IN_ONE_KERNEL = 4, MOST_OPEN_ROWS = 8 };

struct rs_nccl_member {
    int32_t number, size, place;
    uint64_t identity;
    const void *context;
    struct rs_map counts; /* by event and tag */
    rs_nccl_operations pending;
    uint64_t group;
    bool is_captured;
    struct rs_nccl_member *next;
};

static struct {
    pthread_mutex_t lock;
    struct rs_nccl_member *memberships; /* that have not left */
    int32_t count;
    struct rs_map joins;  /* how often each place of each identity has been taken */
    _Atomic int awaiting; /* memberships with pending operations */
    atomic_bool has_members;
    struct rs_sums sums;
    uint64_t groups;
} nccl = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Atomic bool is_short_of_memory;

void rs_nccl_complain_of_memory(void) {
    if (!atomic_exchange(&is_short_of_memory, true))
        rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(),
                                  "NCCL's calls are not matched from here on: out of memory");
}

static uint64_t series_key(int event, int32_t tag) {
    return (uint64_t)event << 32 | (uint32_t)tag;
}

/* Counting goes on outside windows. Once an operation is lost, no later number would be right. */
static void number(struct rs_nccl_operation *operation) {
    struct rs_nccl_record *row = &operation->row;
    struct rs_map_slot *count =
        rs_map_insert(&operation->membership->counts, series_key(row->event, row->tag));
    if (!count)
        rs_nccl_complain_of_memory();
    row->sequence =
        count && !is_short_of_memory ? (int32_t)(count->value.number++ & RS_COUNTER_MASK) : -1;
}

static void add_to_sums(const struct rs_nccl_operation *operation) {
    const struct rs_nccl_record *row = &operation->row;
    nccl.sums.message_bytes += row->bytes;
    nccl.sums.calls[row->event == RS_EVENT_SENT          ? RS_CALLS_SENDING
                    : row->event == RS_EVENT_RECEIVED    ? RS_CALLS_RECEIVING
                    : row->flags & RS_CALL_SYNCHRONISING ? RS_CALLS_REDUCING
                    : strstr(operation->name, "cast") || strstr(operation->name, "Scatter")
                        ? RS_CALLS_FROM_ROOT
                        : RS_CALLS_TO_ROOT]++;
}

static void add_sums(struct rs_raw_reading *to) {
    pthread_mutex_lock(&nccl.lock);
    to->reading.sums.message_bytes += nccl.sums.message_bytes;
    for (int kind = 0; kind < RS_CALL_KINDS; kind++)
        to->reading.sums.calls[kind] += nccl.sums.calls[kind];
    to->reading.groups |= nccl.groups;
    pthread_mutex_unlock(&nccl.lock);
}

static void put(const struct rs_nccl_operation *operation, size_t size) {
    add_to_sums(operation);
    rankscope_runtime.buffer_put(rs_table_nccl, &operation->row, size);
    if (!rs_nccl_recent_add(&operation->row, operation->name))
        rs_nccl_complain_of_memory();
}

static void clear_pending(struct rs_nccl_member *membership) {
    nccl.awaiting -= membership->pending.count > 0;
    membership->pending.count = 0;
}

static struct rs_nccl_record without_kernel(struct rs_nccl_record row) {
    row.flags |= RS_CALL_UNFINISHED;
    return row;
}

/* They failed, or ran on the copy engines. */
static void give_up_pending(struct rs_nccl_member *membership) {
    for (size_t i = 0; i < membership->pending.count && !membership->is_captured; i++) {
        struct rs_nccl_operation *operation = &membership->pending.items[i];
        operation->row = without_kernel(operation->row);
        put(operation, sizeof operation->row);
    }
    clear_pending(membership);
}

static void give_open_rows(rs_open_row_sink *sink) {
    pthread_mutex_lock(&nccl.lock);
    for (const struct rs_nccl_member *membership = nccl.memberships; membership;
         membership = membership->next) {
        for (size_t i = 0;
             i < RS_MIN(membership->pending.count, MOST_OPEN_ROWS) && !membership->is_captured;
             i++) {
            struct rs_nccl_record row = without_kernel(membership->pending.items[i].row);
            sink(rs_table_nccl, &row, sizeof row);
        }
    }
    pthread_mutex_unlock(&nccl.lock);
    rs_nccl_recent_give(&nccl.lock, sink);
}

static void answer_command(struct rs_answer *answer) {
    struct rs_answered_series *series = answer->nccl.collectives;
    pthread_mutex_lock(&nccl.lock);
    rs_nccl_recent_answer(&answer->nccl);
    for (const struct rs_nccl_member *membership = nccl.memberships;
         membership && series < answer->nccl.collectives + RS_ANSWERED_SERIES;
         membership = membership->next) {
        const struct rs_map_slot *count =
            rs_map_find(&membership->counts, series_key(RS_EVENT_COLLECTIVE, -1));
        *series = (struct rs_answered_series){membership->identity,
                                              count ? (int64_t)count->value.number : 0, ""};
        rs_nccl_recent_describe(membership->number, series++);
    }
    pthread_mutex_unlock(&nccl.lock);
}

/* With NCCL_COMM_ID, all communicators have one hash. Their members join them in the same order. */
static uint64_t tell_apart(uint64_t identity, int size, int place) {
    uint64_t key = rs_hash_combine(rs_hash_combine(identity, (uint64_t)size), (uint64_t)place);
    struct rs_map_slot *joins = rs_map_insert(&nccl.joins, key | 1);
    if (!joins)
        rs_nccl_complain_of_memory();
    uint64_t earlier = joins ? joins->value.number++ : 0;
    return earlier ? rs_hash_combine(identity, earlier) : identity;
}

struct rs_nccl_member *rs_nccl_join(uint64_t identity, int size, int place, const void *context) {
    static const struct rs_collector collector = {
        .give_open_rows = give_open_rows, .answer = answer_command, .add_sums = add_sums};
    struct rs_nccl_member *membership = malloc(sizeof *membership);
    if (!membership) {
        rs_nccl_complain_of_memory();
        return NULL;
    }
    pthread_mutex_lock(&nccl.lock);
    identity = tell_apart(identity, size, place);
    *membership = (struct rs_nccl_member){nccl.count++, size,    place,
                                          identity,     context, .next = nccl.memberships};
    nccl.memberships = membership;
    nccl.has_members = true;
    nccl.groups |= rs_group_bit(size);
    pthread_mutex_unlock(&nccl.lock);
    struct rs_membership_record record = {
        membership->number, rankscope_runtime.string(RS_NCCL_COMMUNICATOR), size, place, identity};
    rankscope_runtime.define(RS_RECORD_MEMBERSHIP, &record, sizeof record);
    rankscope_runtime.claim_place(identity, size, place);
    rankscope_runtime.register_collector(RS_COLLECTOR_NCCL, &collector);
    return membership;
}

void rs_nccl_leave(struct rs_nccl_member *membership) {
    pthread_mutex_lock(&nccl.lock);
    give_up_pending(membership);
    rs_vector_free(&membership->pending);
    rs_map_free(&membership->counts);
    for (struct rs_nccl_member **link = &nccl.memberships; *link; link = &(*link)->next) {
        if (*link == membership) {
            *link = membership->next;
            break;
        }
    }
    pthread_mutex_unlock(&nccl.lock);
}

void rs_nccl_call(struct rs_nccl_operation operation, uint64_t group, bool is_captured) {
    struct rs_nccl_member *membership = operation.membership;
    struct rs_nccl_record *row = &operation.row;
    bool sends = row->event == RS_EVENT_SENT;
    int64_t sender = sends ? membership->place : row->peer,
            receiver = sends ? row->peer : membership->place;
    row->comm = membership->number;
    row->tag = row->event == RS_EVENT_COLLECTIVE
                   ? -1
                   : (int32_t)((sender * membership->size + receiver) & RS_COUNTER_MASK);
    pthread_mutex_lock(&nccl.lock);
    if (group != membership->group)
        give_up_pending(membership);
    membership->group = group;
    membership->is_captured = is_captured;
    if (!is_captured)
        number(&operation);
    if (rs_vector_push(&membership->pending, operation) != RS_OK)
        rs_nccl_complain_of_memory();
    else
        nccl.awaiting += membership->pending.count == 1;
    pthread_mutex_unlock(&nccl.lock);
}

bool rs_nccl_has_members(void) {
    return nccl.has_members;
}

bool rs_nccl_awaits_launch(void) {
    return nccl.awaiting;
}

struct rs_nccl_member *rs_nccl_find_launching(uint64_t group, const void *context) {
    struct rs_nccl_member *found = NULL;
    int count = 0;
    pthread_mutex_lock(&nccl.lock);
    for (struct rs_nccl_member *each = nccl.memberships; each; each = each->next) {
        if (each->pending.count && (!group || each->group == group) &&
            (!each->context || each->context == context)) {
            found = each;
            count++;
        }
    }
    pthread_mutex_unlock(&nccl.lock);
    return count == 1 ? found : NULL;
}

static bool fit_one_kernel(const rs_nccl_operations *operations) {
    bool fit = operations->count <= MOST_IN_ONE_KERNEL;
    RS_VECTOR_EACH (operation, operations)
        fit &= operations->count == 1 || operation->row.event != RS_EVENT_COLLECTIVE;
    return fit;
}

rs_nccl_operations rs_nccl_launched(struct rs_nccl_member *membership, uint32_t correlation) {
    rs_nccl_operations captured = {0};
    int64_t now = rankscope_runtime.ticks();
    pthread_mutex_lock(&nccl.lock);
    bool fit = fit_one_kernel(&membership->pending);
    RS_VECTOR_EACH (operation, &membership->pending) {
        operation->row.flags |= fit ? 0 : RS_CALL_SPREAD;
        operation->row.duration = now - operation->row.start;
        operation->row.correlation = correlation;
        if (!membership->is_captured)
            put(operation, sizeof operation->row);
    }
    if (membership->is_captured)
        captured = membership->pending;
    clear_pending(membership);
    if (membership->is_captured)
        membership->pending = (rs_nccl_operations){0};
    pthread_mutex_unlock(&nccl.lock);
    return captured;
}

void rs_nccl_replay(struct rs_nccl_operation operation, uint32_t correlation) {
    operation.row.start = rankscope_runtime.ticks();
    operation.row.duration = 0;
    operation.row.correlation = correlation;
    pthread_mutex_lock(&nccl.lock);
    number(&operation);
    RS_ASSERT_LAST_COLUMN(nccl, thread);
    put(&operation, RS_SIZE_BEFORE(nccl, thread));
    pthread_mutex_unlock(&nccl.lock);
}
