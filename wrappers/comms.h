/* Communicators, windows and files: their members, and an identity that all members work out alike
 * without a message of ours. Any thread. */
#pragma once

#include "base/map.h"
#include "wrappers/call.h"

struct rs_members;
struct rs_comm {
    /* Constant. */
    uint64_t identity;
    int32_t number;       /* in this process's spool */
    int32_t rank, size;   /* in our own group */
    int32_t peer_count;   /* size of the group that ranks in calls refer to */
    const int32_t *peers; /* their world ranks */
    struct rs_members *members;
    bool inter;
    bool identified; /* false if it was made behind our back; then nothing on it is numbered */

    /* Ordered by the application, as MPI requires of collectives. */
    int32_t collectives;
    int32_t neighbours; /* -1 until asked for */

    /* Under the lock; see channels.h. */
    rs_lock lock;
    bool order_lost; /* a receive went astray, so later ones cannot be numbered */
    int32_t references, deferred;
    struct rs_map channels, wildcards;
    int64_t posted, pending_wildcards; /* receives */
};

/* Changes whenever a handle stops meaning what it did. */
extern atomic_uint_fast64_t rs_comms_epoch;

extern int32_t rs_world_rank;

/* Takes over the group that world ranks refer to, or with 0 gives it up. */
void rs_comms_set_world(MPI_Group world);

/* Registers MPI_COMM_WORLD. */
void rs_comms_start(void);
void rs_comms_each(void (*visit)(struct rs_comm *comm));

/* Slow. Never NULL, like rs_comm_find(). */
struct rs_comm *rs_comm_with_number(int32_t number);

/* Here and below, a handle that is an address is one made by RS_KEY().
 * Never NULL: a handle that means nothing gives an object without members or number. */
struct rs_comm *rs_comm_find(const void *handle, bool is_communicator);

RS_INLINE struct rs_comm *rs_call_on(struct rs_call *call, const void *handle,
                                     bool is_communicator) {
    struct rs_caller *caller = call->caller;
    uint64_t epoch = atomic_load_explicit(&rs_comms_epoch, memory_order_relaxed);
    if (RS_UNLIKELY(caller->comm_epoch != epoch)) {
        memset(caller->comms, 0, sizeof caller->comms);
        caller->comm_epoch = epoch;
    }
    uintptr_t address = (uintptr_t)handle;
    __typeof__(&caller->comms[0]) cached =
        &caller->comms[(address >> 6 ^ address >> 9) % RS_CACHED_COMMS];
    if (RS_UNLIKELY(cached->handle != handle || !cached->comm)) {
        cached->comm = rs_comm_find(handle, is_communicator);
        cached->handle = handle;
    }
    call->row.comm = cached->comm->number;
    return cached->comm;
}

#define rs_call_on_comm(call, handle) rs_call_on(call, handle, true)
#define rs_call_on_handle(call, handle) rs_call_on(call, handle, false)

/* The world rank, or -1 for a wildcard, a null process and another world's process. */
RS_INLINE int32_t rs_comm_peer(const struct rs_comm *comm, int rank) {
    return rank >= 0 && rank < comm->peer_count ? comm->peers[rank] : -1;
}

RS_INLINE int32_t rs_comm_root(const struct rs_comm *comm, int root) {
    return root == MPI_ROOT ? rs_world_rank : rs_comm_peer(comm, root);
}

/* How many neighbours a neighbourhood collective sends to. */
int rs_comm_neighbours(struct rs_comm *comm, MPI_Comm handle);

/* A new object with the parent's members, which all of them make with the same `salt`. Given a
 * handle it is registered under that; else the caller holds its one reference. */
struct rs_comm *rs_comm_derive(struct rs_comm *parent, const void *handle, const char *kind,
                               int64_t salt);

/* Registers what the parent's collective number `sequence` made. */
void rs_comm_create(struct rs_comm *parent, MPI_Comm handle, int32_t sequence);

/* Registers what its own members made among themselves. */
void rs_comm_create_among(MPI_Comm handle, uint64_t salt);

/* How often this process has given the key before. */
int64_t rs_comms_count_use(uint64_t key);

void rs_comm_forget(struct rs_comm *comm, const void *handle);

/* Requests outlive MPI_Comm_free, so objects are counted. */
void rs_comm_hold(struct rs_comm *comm);
void rs_comm_drop(struct rs_comm *comm);
void rs_comm_destroy(struct rs_comm *comm);
