#include "wrappers/channels.h"

#include "base/vector.h"
#include "runtime/journal.h"

/* These bound the memory of programs that use a new tag for every message, or that leave a matched
 * wildcard uncompleted while others arrive. */
enum { MOST_CHANNELS = 1 << 18, MOST_DEFERRED = 1 << 16 };
/* Programs use a few wildcards again and again, so that many stay allocated. */
enum { KEPT_WILDCARDS = 64 };

struct rs_channel {
    int32_t sent, received; /* the second is -1 once it cannot be trusted */
    struct rs_receive *line;
};

/* The pending receives that were posted with one wildcard, and a heap of those that wait for
 * them. */
struct wildcard {
    struct rs_receive *pending;
    RS_VECTOR(struct rs_receive *) behind;
};

static atomic_int channel_count;

static void report_once(atomic_flag *reported, const char *problem) {
    if (!atomic_flag_test_and_set(reported))
        rs_journal_problem(RS_GAP_OTHER, rs_ticks(), problem);
}

/* Never 0, since no wildcard is below -2. */
RS_INLINE uint64_t key_of(int rank, int tag) {
    return (uint64_t)((int64_t)rank + 3) << 32 | (uint32_t)tag;
}

/* A new, zeroed value for the key; NULL when out of memory. */
static void *add_value(struct rs_map *map, uint64_t key, size_t size) {
    void *value = calloc(1, size);
    struct rs_map_slot *slot = value ? rs_map_insert(map, key) : NULL;
    if (slot)
        return slot->value.pointer = value;
    free(value);
    return NULL;
}

static struct rs_channel *open_channel(struct rs_comm *comm, uint64_t key) {
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    /* Once refused, always refused: a channel opened late would count from the wrong message. */
    static atomic_bool exhausted;
    struct rs_channel *channel = !exhausted && channel_count < MOST_CHANNELS
                                     ? add_value(&comm->channels, key, sizeof *channel)
                                     : NULL;
    if (channel) {
        channel_count++;
    } else {
        exhausted = true;
        report_once(&reported, "messages with new tags have no sequence numbers from here on: "
                               "there are too many combinations of peer and tag");
    }
    return channel;
}

/* With the lock held. NULL where messages are not numbered. */
RS_INLINE struct rs_channel *channel_of(struct rs_comm *comm, int rank, int tag) {
    if (RS_UNLIKELY(!comm->identified || rs_comm_peer(comm, rank) < 0 || tag < 0))
        return NULL;
    struct rs_map_slot *slot = rs_map_find(&comm->channels, key_of(rank, tag));
    return RS_LIKELY(slot) ? slot->value.pointer : open_channel(comm, key_of(rank, tag));
}

RS_INLINE int32_t step(int32_t *count, int32_t by) {
    int32_t before = *count;
    if (RS_LIKELY(before >= 0))
        *count = (int32_t)(((uint32_t)before + (uint32_t)by) & RS_COUNTER_MASK);
    return before;
}

RS_INLINE int32_t step_sends(struct rs_comm *comm, int rank, int tag, int32_t by) {
    rs_shared_take(&comm->lock);
    struct rs_channel *channel = channel_of(comm, rank, tag);
    int32_t sequence = channel ? step(&channel->sent, by) : -1;
    rs_shared_release(&comm->lock);
    return sequence;
}

int32_t rs_channel_send(struct rs_comm *comm, int rank, int tag) {
    return step_sends(comm, rank, tag, 1);
}

void rs_channel_unsend(struct rs_comm *comm, int rank, int tag) {
    step_sends(comm, rank, tag, -1);
}

#define EACH_SLOT(slot, map) \
    for (struct rs_map_slot * (slot) = (map)->slots; \
         (slot) && (slot) < (map)->slots + (map)->capacity; (slot)++)

static void free_wildcard(struct wildcard *wildcard) {
    rs_vector_free(&wildcard->behind);
    free(wildcard);
}

void rs_channels_free(struct rs_comm *comm) {
    channel_count -= (int)comm->channels.count;
    EACH_SLOT (slot, &comm->channels)
        free(slot->key ? slot->value.pointer : NULL);
    EACH_SLOT (slot, &comm->wildcards)
        if (slot->key)
            free_wildcard(slot->value.pointer);
    rs_map_free(&comm->channels);
    rs_map_free(&comm->wildcards);
}

RS_INLINE void link_last(struct rs_receive **ring, struct rs_receive *receive) {
    receive->next = *ring ? *ring : receive;
    receive->previous = *ring ? (*ring)->previous : receive;
    receive->previous->next = receive->next->previous = receive;
    *ring = receive->next;
}

RS_INLINE void unlink_from(struct rs_receive **ring, const struct rs_receive *receive) {
    receive->previous->next = receive->next;
    receive->next->previous = receive->previous;
    if (*ring == receive)
        *ring = receive->next == receive ? NULL : receive->next;
}

static bool push_behind(struct wildcard *wildcard, struct rs_receive *receive) {
    if (rs_vector_push(&wildcard->behind, receive) != RS_OK)
        return false;
    struct rs_receive **heap = wildcard->behind.items;
    size_t at = wildcard->behind.count - 1;
    for (; at && heap[(at - 1) / 2]->order > receive->order; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = receive;
    receive->state = RS_BEHIND_WILDCARD;
    return true;
}

static struct rs_receive *pop_behind(struct wildcard *wildcard) {
    struct rs_receive **heap = wildcard->behind.items, *earliest = heap[0];
    size_t count = --wildcard->behind.count, at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1]->order < heap[child]->order;
        if (heap[child]->order > heap[count]->order)
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return earliest;
}

RS_INLINE bool is_wildcard(int source, int tag) {
    return source == MPI_ANY_SOURCE || tag == MPI_ANY_TAG;
}

static struct wildcard *find_wildcard(const struct rs_comm *comm, int source, int tag) {
    const struct rs_map_slot *slot = rs_map_find(&comm->wildcards, key_of(source, tag));
    return slot ? slot->value.pointer : NULL;
}

static bool precedes(const struct wildcard *wildcard, const struct rs_receive *receive) {
    return wildcard && wildcard->pending && wildcard->pending->order < receive->order;
}

/* One of the three wildcards that may yet turn out to have taken from its channel first, or
 * NULL. */
static struct wildcard *find_blocker(const struct rs_comm *comm, const struct rs_receive *receive) {
    for (int i = 1; i <= 3; i++) {
        struct wildcard *wildcard = find_wildcard(comm, i & 1 ? MPI_ANY_SOURCE : receive->source,
                                                  i & 2 ? MPI_ANY_TAG : receive->tag);
        if (precedes(wildcard, receive))
            return wildcard;
    }
    return NULL;
}

static void note_lost_order(void) {
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    report_once(&reported, "some receives have no sequence numbers: a wildcard receive before them "
                           "was freed, failed, had no status, or was left uncompleted");
}

/* Puts a receive whose channel is known where it has to wait. */
RS_INLINE void line_up(struct rs_comm *comm, struct rs_receive *receive) {
    struct wildcard *blocker = RS_UNLIKELY(comm->pending_wildcards && !comm->order_lost)
                                   ? find_blocker(comm, receive)
                                   : NULL;
    if (RS_UNLIKELY(blocker)) {
        if (push_behind(blocker, receive))
            return;
        rs_callers_out_of_memory();
    }
    receive->channel =
        comm->order_lost || blocker ? NULL : channel_of(comm, receive->source, receive->tag);
    receive->sequence = -1;
    receive->state = receive->channel ? RS_IN_LINE : RS_NUMBERED;
    if (RS_LIKELY(receive->channel))
        link_last(&receive->channel->line, receive);
}

/* It has its message, so all before it in its line have theirs. */
RS_INLINE void number_up_to(struct rs_receive *receive) {
    while (receive->state == RS_IN_LINE) {
        struct rs_receive *first = receive->channel->line;
        unlink_from(&receive->channel->line, first);
        if (RS_UNLIKELY(first != receive && first->may_be_cancelled)) {
            note_lost_order();
            receive->channel->received = -1;
        }
        first->sequence = step(&receive->channel->received, 1);
        first->state = RS_NUMBERED;
    }
}

/* Lets go, in the order of posting, of those that no longer have to wait for this wildcard. */
static void release(struct rs_comm *comm, struct wildcard *wildcard) {
    while (wildcard->behind.count &&
           (comm->order_lost || !precedes(wildcard, wildcard->behind.items[0]))) {
        struct rs_receive *receive = pop_behind(wildcard);
        if (receive->state != RS_WITHDRAWN) {
            line_up(comm, receive);
            if (!receive->deferred || receive->state == RS_BEHIND_WILDCARD)
                continue;
            number_up_to(receive);
            receive->row.sequence = receive->sequence;
            rs_buffer_put(rs_table_requests, &receive->row, sizeof receive->row);
            comm->deferred--;
        }
        comm->references--; /* never the last: our caller holds one */
        free(receive);
    }
}

static void lose_order(struct rs_comm *comm) {
    note_lost_order();
    comm->order_lost = true;
    EACH_SLOT (slot, &comm->wildcards)
        if (slot->key)
            release(comm, slot->value.pointer);
}

void rs_channels_flush(struct rs_comm *comm) {
    if (comm->deferred)
        lose_order(comm);
}

static void post_wildcard(struct rs_comm *comm, struct rs_receive *receive) {
    struct wildcard *wildcard = find_wildcard(comm, receive->source, receive->tag);
    if (!wildcard)
        wildcard = rs_callers_check(
            add_value(&comm->wildcards, key_of(receive->source, receive->tag), sizeof *wildcard));
    receive->state = wildcard ? RS_WILDCARD : RS_NUMBERED;
    receive->sequence = -1;
    if (wildcard) {
        link_last(&wildcard->pending, receive);
        comm->pending_wildcards++;
    }
}

/* `status` is NULL if it took no message, or an unknown one. */
static void end_wildcard(struct rs_comm *comm, struct rs_receive *receive,
                         const MPI_Status *status) {
    struct rs_map_slot *slot = rs_map_find(&comm->wildcards, key_of(receive->source, receive->tag));
    struct wildcard *wildcard = slot->value.pointer;
    unlink_from(&wildcard->pending, receive);
    comm->pending_wildcards--;
    receive->state = RS_NUMBERED;
    if (status) {
        receive->source = status->MPI_SOURCE;
        receive->tag = status->MPI_TAG;
        if (!push_behind(wildcard, receive))
            rs_callers_out_of_memory();
    }
    release(comm, wildcard);
    if (!wildcard->pending && comm->wildcards.count > KEPT_WILDCARDS) {
        rs_map_remove(&comm->wildcards, slot);
        free_wildcard(wildcard);
    }
}

struct rs_receive *rs_receive_post(struct rs_caller *caller, struct rs_comm *comm, int source,
                                   int tag) {
    struct rs_receive *receive = source == MPI_PROC_NULL ? NULL : rs_node_take(caller);
    if (!receive)
        return NULL;
    rs_shared_take(&comm->lock);
    receive->comm = comm;
    receive->channel = NULL;
    receive->order = comm->posted++;
    receive->source = source;
    receive->tag = tag;
    receive->deferred = receive->may_be_cancelled = receive->is_exchange = false;
    comm->references++;
    if (is_wildcard(source, tag))
        post_wildcard(comm, receive);
    else
        line_up(comm, receive);
    rs_shared_release(&comm->lock);
    return receive;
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
    if (!RS_GIVES_EXCHANGE_STATUS && receive->is_exchange)
        status = NULL;
    struct rs_comm *comm = receive->comm;
    rs_shared_take(&comm->lock);
    receive->may_be_cancelled = false;
    if (receive->state == RS_WILDCARD) {
        bool is_known = status && !is_wildcard(status->MPI_SOURCE, status->MPI_TAG);
        if (!is_known && !comm->order_lost)
            lose_order(comm);
        end_wildcard(comm, receive, is_known ? status : NULL);
    }
    if (RS_UNLIKELY(receive->state == RS_BEHIND_WILDCARD && comm->deferred == MOST_DEFERRED))
        lose_order(comm);
    row->comm = comm->number;
    row->peer = rs_comm_peer(comm, receive->source);
    row->tag = receive->tag;
    row->bytes = status ? rs_status_bytes(status) : 0;
    if (RS_UNLIKELY(receive->state == RS_BEHIND_WILDCARD)) {
        receive->row = *row;
        receive->row.thread = caller->thread;
        receive->deferred = true;
        comm->deferred++;
        rs_shared_release(&comm->lock);
        return false;
    }
    number_up_to(receive);
    row->sequence = receive->channel && receive->channel->received < 0 ? -1 : receive->sequence;
    discard(caller, receive);
    return true;
}

void rs_receive_withdraw(struct rs_caller *caller, struct rs_receive *receive) {
    if (!receive)
        return;
    struct rs_comm *comm = receive->comm;
    rs_shared_take(&comm->lock);
    if (receive->state == RS_BEHIND_WILDCARD) {
        receive->state = RS_WITHDRAWN; /* a heap gives up only its top */
        rs_shared_release(&comm->lock);
        return;
    }
    if (receive->state == RS_WILDCARD) {
        end_wildcard(comm, receive, NULL);
    } else if (receive->state == RS_IN_LINE) {
        unlink_from(&receive->channel->line, receive);
    } else if (receive->channel) { /* a later one was freed, and has been given a number too high */
        note_lost_order();
        receive->channel->received = -1;
    }
    discard(caller, receive);
}
