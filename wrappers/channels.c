#include "wrappers/channels.h"

#include "runtime/journal.h"

/* These bound the memory of programs that use a new tag for every message, or that leave a matched
 * wildcard uncompleted while others arrive. */
enum { MOST_CHANNELS = 1 << 18, MOST_DEFERRED = 1 << 16 };
enum { SENT, RECEIVED };

static atomic_int channel_count;

static void report_once(atomic_flag *reported, const char *problem) {
    if (!atomic_flag_test_and_set(reported))
        rs_journal_problem(RS_GAP_OTHER, rs_ticks(), problem);
}

static struct rs_map_slot *open_channel(struct rs_comm *comm, uint64_t key) {
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    /* Once refused, always refused: a channel opened late would count from the wrong message. */
    static atomic_bool exhausted;
    struct rs_map_slot *slot =
        !exhausted && channel_count < MOST_CHANNELS ? rs_map_insert(&comm->channels, key) : NULL;
    if (slot) {
        channel_count++;
    } else {
        exhausted = true;
        report_once(&reported, "messages with new tags have no sequence numbers from here on: "
                               "there are too many combinations of peer and tag");
    }
    return slot;
}

/* With the lock held. NULL where messages are not numbered. */
RS_INLINE int32_t *counter(struct rs_comm *comm, int rank, int tag, int direction) {
    if (RS_UNLIKELY(!comm->identified || rs_comm_peer(comm, rank) < 0 || tag < 0))
        return NULL;
    uint64_t key = ((uint64_t)rank + 1) << 32 | (uint32_t)tag;
    struct rs_map_slot *slot = rs_map_find(&comm->channels, key);
    if (RS_UNLIKELY(!slot))
        slot = open_channel(comm, key);
    return slot ? &slot->value.halves[direction] : NULL;
}

RS_INLINE int32_t step(int32_t *count, int32_t by) {
    if (!count)
        return -1;
    int32_t before = *count;
    *count = (int32_t)(((uint32_t)before + (uint32_t)by) & RS_COUNTER_MASK);
    return before;
}

int32_t rs_channel_send(struct rs_comm *comm, int rank, int tag) {
    rs_shared_take(&comm->lock);
    int32_t sequence = step(counter(comm, rank, tag, SENT), 1);
    rs_shared_release(&comm->lock);
    return sequence;
}

void rs_channel_unsend(struct rs_comm *comm, int rank, int tag) {
    rs_shared_take(&comm->lock);
    step(counter(comm, rank, tag, SENT), -1);
    rs_shared_release(&comm->lock);
}

void rs_channels_free(struct rs_comm *comm) {
    channel_count -= (int)comm->channels.count;
    rs_map_free(&comm->channels);
}

RS_INLINE void link_last(struct rs_receive_list *list, struct rs_receive *receive) {
    receive->previous = list->last;
    receive->next = NULL;
    *(list->last ? &list->last->next : &list->first) = receive;
    list->last = receive;
}

RS_INLINE void unlink_from(struct rs_receive_list *list, const struct rs_receive *receive) {
    *(receive->previous ? &receive->previous->next : &list->first) = receive->next;
    *(receive->next ? &receive->next->previous : &list->last) = receive->previous;
}

RS_INLINE bool is_wildcard(const struct rs_receive *receive) {
    return receive->source == MPI_ANY_SOURCE || receive->tag == MPI_ANY_TAG;
}

static bool could_take(const struct rs_receive *earlier, const struct rs_receive *from) {
    return (earlier->source == MPI_ANY_SOURCE || earlier->source == from->source) &&
           (earlier->tag == MPI_ANY_TAG || earlier->tag == from->tag);
}

/* Whether a queued receive before this one may have taken from its channel. */
RS_INLINE bool is_blocked(const struct rs_receive *receive) {
    for (const struct rs_receive *earlier = receive->comm->queued.first;
         earlier && earlier != receive; earlier = earlier->next)
        if (could_take(earlier, receive))
            return true;
    return false;
}

RS_INLINE void give_number(struct rs_comm *comm, struct rs_receive *receive) {
    receive->sequence =
        comm->order_lost ? -1 : step(counter(comm, receive->source, receive->tag, RECEIVED), 1);
    receive->numbered = true;
    link_last(&comm->numbered, receive);
}

struct rs_receive *rs_receive_post(struct rs_caller *caller, struct rs_comm *comm, int source,
                                   int tag) {
    struct rs_receive *receive = source == MPI_PROC_NULL ? NULL : rs_node_take(caller);
    if (!receive)
        return NULL;
    rs_shared_take(&comm->lock);
    receive->comm = comm;
    receive->source = source;
    receive->tag = tag;
    receive->numbered = receive->deferred = false;
    comm->references++;
    if (comm->order_lost || !(is_wildcard(receive) || is_blocked(receive))) {
        give_number(comm, receive);
    } else {
        link_last(&comm->queued, receive);
        comm->blocked += !is_wildcard(receive);
    }
    rs_shared_release(&comm->lock);
    return receive;
}

static void dequeue(struct rs_comm *comm, const struct rs_receive *receive) {
    unlink_from(&comm->queued, receive);
    comm->blocked -= !is_wildcard(receive);
}

/* Numbers every queued receive that nothing blocks any more, in the order of posting. */
static void settle_queue(struct rs_comm *comm) {
    struct rs_receive *next = comm->queued.first;
    for (int32_t unseen = comm->blocked; next && (unseen || comm->order_lost);) {
        struct rs_receive *receive = next;
        next = receive->next;
        unseen -= !is_wildcard(receive);
        if (!comm->order_lost && (is_wildcard(receive) || is_blocked(receive)))
            continue;
        dequeue(comm, receive);
        give_number(comm, receive);
        if (!receive->deferred)
            continue;
        receive->row.sequence = receive->sequence;
        rs_buffer_put(rs_table_requests, &receive->row, sizeof receive->row);
        unlink_from(&comm->numbered, receive);
        comm->deferred--;
        comm->references--; /* never the last: our caller holds one */
        free(receive);
    }
}

static void lose_order(struct rs_comm *comm) {
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    report_once(&reported, "some receives have no sequence numbers: a wildcard receive before them "
                           "was freed, failed, or was left uncompleted");
    comm->order_lost = true;
    settle_queue(comm);
}

void rs_channels_flush(struct rs_comm *comm) {
    if (comm->deferred)
        lose_order(comm);
}

/* Releases the lock too. */
RS_INLINE void discard(struct rs_caller *caller, struct rs_receive *receive) {
    struct rs_comm *comm = receive->comm;
    bool last = --comm->references == 0;
    rs_shared_release(&comm->lock);
    rs_node_give(caller, receive);
    if (RS_UNLIKELY(last))
        rs_comm_destroy(comm);
}

bool rs_receive_complete(struct rs_caller *caller, struct rs_receive *receive,
                         const MPI_Status *status, struct rs_requests_record *row) {
    if (!receive)
        return true;
    struct rs_comm *comm = receive->comm;
    rs_shared_take(&comm->lock);
    bool was_wildcard = is_wildcard(receive);
    if (status && was_wildcard) {
        receive->source = status->MPI_SOURCE;
        receive->tag = status->MPI_TAG;
        comm->blocked += !receive->numbered && !is_wildcard(receive);
    }
    row->comm = comm->number;
    row->peer = rs_comm_peer(comm, receive->source);
    row->tag = receive->tag;
    row->bytes = status ? (int64_t)status->_ucount : 0;

    if (RS_UNLIKELY(!receive->numbered)) {
        if (is_wildcard(receive) || comm->deferred == MOST_DEFERRED)
            lose_order(comm);
        else if (was_wildcard)
            settle_queue(comm);
    }
    if (RS_UNLIKELY(!receive->numbered)) {
        receive->row = *row;
        receive->row.thread = caller->thread;
        receive->deferred = true;
        comm->deferred++;
        rs_shared_release(&comm->lock);
        return false;
    }
    row->sequence = receive->sequence;
    unlink_from(&comm->numbered, receive);
    discard(caller, receive);
    return true;
}

void rs_receive_withdraw(struct rs_caller *caller, struct rs_receive *receive) {
    if (!receive)
        return;
    struct rs_comm *comm = receive->comm;
    rs_shared_take(&comm->lock);
    if (!receive->numbered) {
        dequeue(comm, receive);
        settle_queue(comm);
    } else {
        /* Later receives on its channel are all still pending, or they would have overtaken it. */
        if (receive->sequence >= 0) {
            for (struct rs_receive *later = receive->next; later; later = later->next)
                if (later->sequence >= 0 && could_take(receive, later))
                    step(&later->sequence, -1);
            step(counter(comm, receive->source, receive->tag, RECEIVED), -1);
        }
        unlink_from(&comm->numbered, receive);
    }
    discard(caller, receive);
}
