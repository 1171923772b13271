#include "cuda/nccl/operations.h"

#include "base/map.h"
#include "preload/interface.h"

#include <pthread.h>
#include <stdatomic.h>

/* One kernel has room for this many messages whatever their channels; and a heartbeat for this many
 * of each membership's operations. */
enum { MOST_IN_ONE_KERNEL = 4, MOST_OPEN_ROWS = 8 };

struct rs_nccl_member {
    int32_t number, size, place;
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
} nccl = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Atomic bool is_short_of_memory;

void rs_nccl_complain_of_memory(void) {
    if (!atomic_exchange(&is_short_of_memory, true))
        rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(),
                                  "NCCL's calls are not matched from here on: out of memory");
}

/* Counting goes on outside windows. Once an operation is lost, no later number would be right. */
static void number(struct rs_nccl_operation *operation) {
    struct rs_nccl_record *row = &operation->row;
    struct rs_map_slot *count = rs_map_insert(&operation->membership->counts,
                                              (uint64_t)row->event << 32 | (uint32_t)row->tag);
    if (!count)
        rs_nccl_complain_of_memory();
    row->sequence =
        count && !is_short_of_memory ? (int32_t)(count->value.number++ & RS_COUNTER_MASK) : -1;
}

static void put(const struct rs_nccl_record *row) {
    rankscope_runtime.buffer_put(rs_table_nccl, row, sizeof *row);
}

static struct rs_nccl_record without_kernel(struct rs_nccl_record row) {
    row.flags |= RS_CALL_UNFINISHED;
    return row;
}

/* They failed, or ran on the copy engines. */
static void give_up_pending(struct rs_nccl_member *membership) {
    for (size_t i = 0; i < membership->pending.count && !membership->is_captured; i++) {
        struct rs_nccl_record row = without_kernel(membership->pending.items[i].row);
        put(&row);
    }
    membership->pending.count = 0;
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
}

struct rs_nccl_member *rs_nccl_join(uint64_t identity, int size, int place) {
    static const struct rs_collector collector = {.give_open_rows = give_open_rows};
    struct rs_nccl_member *membership = malloc(sizeof *membership);
    if (!membership) {
        rs_nccl_complain_of_memory();
        return NULL;
    }
    pthread_mutex_lock(&nccl.lock);
    *membership = (struct rs_nccl_member){nccl.count++, size, place, .next = nccl.memberships};
    nccl.memberships = membership;
    pthread_mutex_unlock(&nccl.lock);
    struct rs_membership_record record = {
        membership->number, rankscope_runtime.string("NCCL communicator"), size, place, identity};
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
    pthread_mutex_unlock(&nccl.lock);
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
            put(&operation->row);
    }
    if (membership->is_captured) {
        captured = membership->pending;
        membership->pending = (rs_nccl_operations){0};
    }
    membership->pending.count = 0;
    pthread_mutex_unlock(&nccl.lock);
    return captured;
}

void rs_nccl_replay(struct rs_nccl_operation operation, uint32_t correlation) {
    operation.row.start = rankscope_runtime.ticks();
    operation.row.duration = 0;
    operation.row.correlation = correlation;
    pthread_mutex_lock(&nccl.lock);
    number(&operation);
    pthread_mutex_unlock(&nccl.lock);
    RS_ASSERT_LAST_COLUMN(nccl, thread);
    rankscope_runtime.buffer_put(rs_table_nccl, &operation.row, RS_SIZE_BEFORE(nccl, thread));
}
