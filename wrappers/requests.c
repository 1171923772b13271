#include "wrappers/requests.h"

enum { SHARDS = 16 };

static struct shard {
    _Alignas(64) rs_lock lock;
    struct rs_map by_handle; /* to the newest entry */
} shards[SHARDS];

RS_INLINE struct shard *lock_shard(const void *handle) {
    uintptr_t address = (uintptr_t)handle;
    struct shard *shard =
        rs_callers_concurrent ? &shards[(address >> 7 ^ address >> 11) % SHARDS] : shards;
    rs_shared_take(&shard->lock);
    return shard;
}

RS_INLINE struct rs_request *add(const struct rs_occasion *call, const void *handle) {
    struct rs_request *request = handle ? rs_node_take(call->caller) : NULL;
    if (!request)
        return NULL;
    *request = (struct rs_request){.made_ticks = call->start + call->duration, .id = -1};
    struct shard *shard = lock_shard(handle);
    struct rs_map_slot *slot =
        rs_callers_check(rs_map_insert(&shard->by_handle, (uintptr_t)handle));
    if (slot) {
        request->older = slot->value.pointer;
        slot->value.pointer = request;
    }
    rs_shared_release(&shard->lock);
    if (slot)
        return request;
    rs_node_give(call->caller, request);
    return NULL;
}

struct rs_request *rs_request_add(const struct rs_occasion *call, const void *handle) {
    return add(call, handle);
}

enum keep { KEEP, KEEP_IF_PERSISTENT, TAKE };

/* MPI frees a handle inside the call that completes it, so another thread can be given the same
 * handle, and file it, before we get here. Ours is the newest that is older than this call. */
RS_INLINE struct rs_request *look_up(const struct rs_occasion *call, const void *handle,
                                     enum keep keep) {
    if (!handle || handle == RS_KEY(MPI_REQUEST_NULL))
        return NULL;
    struct shard *shard = lock_shard(handle);
    struct rs_map_slot *slot = rs_map_find(&shard->by_handle, (uintptr_t)handle);
    struct rs_request *request = slot ? slot->value.pointer : NULL, *newer = NULL;
    while (request && request->older && request->made_ticks > call->start) {
        newer = request;
        request = request->older;
    }
    if (request && (keep == TAKE || (keep == KEEP_IF_PERSISTENT && !request->persistent.comm))) {
        if (newer)
            newer->older = request->older;
        else if (request->older)
            slot->value.pointer = request->older;
        else
            rs_map_remove(&shard->by_handle, slot);
    }
    rs_shared_release(&shard->lock);
    return request;
}

int32_t rs_request_follow(const struct rs_occasion *call, MPI_Request handle,
                          struct rs_receive *receive) {
    struct rs_request *entry = rs_request_is_shared(handle) ? NULL : add(call, RS_KEY(handle));
    if (entry) {
        entry->receive = receive;
        return entry->id = rs_caller_request_id(call->caller);
    }
    struct rs_requests_record row = rs_call_event(call, RS_EVENT_RECEIVED, -1);
    if (receive && rs_receive_complete(call->caller, receive, NULL, &row))
        rs_event_put(&row);
    return -1;
}

/* Ends the request's current operation. `event` is what to store if it takes no message. */
RS_INLINE void end_operation(const struct rs_occasion *call, struct rs_request *request,
                             const MPI_Status *status, enum rs_event event) {
    if (request->id < 0)
        return;
    struct rs_requests_record row = rs_call_event(call, event, request->id);
    bool store = true;
    if (RS_UNLIKELY(request->cancelled ||
                    (request->receive && status && rs_status_is_cancelled(status)))) {
        row.event = RS_EVENT_CANCELLED;
        rs_receive_withdraw(call->caller, request->receive);
    } else if (request->receive) {
        if (event == RS_EVENT_COMPLETED)
            row.event = RS_EVENT_RECEIVED;
        store = rs_receive_complete(call->caller, request->receive, status, &row);
    }
    if (store)
        rs_event_put(&row);
    request->id = -1;
    request->receive = NULL;
    request->cancelled = false;
}

RS_INLINE void destroy(struct rs_caller *caller, struct rs_request *request) {
    if (request->persistent.comm)
        rs_comm_drop(request->persistent.comm);
    rs_node_give(caller, request);
}

struct rs_request *rs_request_restart(const struct rs_occasion *call, MPI_Request before,
                                      MPI_Request after) {
    if (before == after)
        return look_up(call, RS_KEY(before), KEEP);
    struct rs_request *old = look_up(call, RS_KEY(before), TAKE);
    if (!old)
        return NULL;
    struct rs_request *request = add(call, RS_KEY(after));
    if (request) {
        request->persistent = old->persistent;
        old->persistent.comm = NULL;
    }
    destroy(call->caller, old);
    return request;
}

void rs_request_complete(const struct rs_occasion *call, MPI_Request handle,
                         const MPI_Status *status, bool gone) {
    struct rs_request *request = look_up(call, RS_KEY(handle), gone ? TAKE : KEEP_IF_PERSISTENT);
    if (!request)
        return;
    end_operation(call, request, status, RS_EVENT_COMPLETED);
    if (gone || !request->persistent.comm)
        destroy(call->caller, request);
}

void rs_request_free(struct rs_call *call, MPI_Request handle) {
    struct rs_request *request = look_up(RS_OCCASION(call), RS_KEY(handle), TAKE);
    if (!request)
        return;
    end_operation(RS_OCCASION(call), request, NULL, RS_EVENT_FREED);
    destroy(call->caller, request);
}

static struct rs_request *newest_in(struct shard *shard, MPI_Request handle) {
    struct rs_map_slot *slot =
        handle ? rs_map_find(&shard->by_handle, (uintptr_t)RS_KEY(handle)) : NULL;
    return slot ? slot->value.pointer : NULL;
}

int32_t rs_request_id(MPI_Request handle) {
    struct shard *shard = lock_shard(RS_KEY(handle));
    const struct rs_request *request = newest_in(shard, handle);
    int32_t id = request ? request->id : -1;
    rs_shared_release(&shard->lock);
    return id;
}

/* The next receive on the channel may complete before this one is waited for, and its number
 * depends on whether the cancellation worked. So ask now. A send is taken not to be cancelled. */
void rs_request_cancel(struct rs_call *call, MPI_Request handle) {
    struct shard *shard = lock_shard(RS_KEY(handle));
    struct rs_request *request = newest_in(shard, handle);
    /* The lock keeps a thread that is waiting for this request from ending it under us. */
    if (request && request->receive && request->persistent.comm && !RS_KEEPS_PERSISTENT_STATUS) {
        rs_shared_take(&request->receive->comm->lock);
        request->receive->may_be_cancelled = true;
        rs_shared_release(&request->receive->comm->lock);
    } else if (request && request->receive && !request->cancelled) {
        int done = 0;
        MPI_Status status;
        call->caller->muted = true; /* MPI's progress may run code that calls a wrapper */
        int result = rs_pmpi.Request_get_status(handle, &done, &status);
        call->caller->muted = false;
        if (result == MPI_SUCCESS && done && rs_status_is_cancelled(&status)) {
            rs_receive_withdraw(call->caller, request->receive);
            request->receive = NULL;
            request->cancelled = true;
        }
    }
    rs_shared_release(&shard->lock);
}

void rs_request_keep_message(struct rs_call *call, MPI_Message handle, struct rs_receive *receive) {
    struct rs_request *entry = rs_request_add(RS_OCCASION(call), RS_KEY(handle));
    if (entry)
        entry->receive = receive;
}

struct rs_receive *rs_request_take_message(struct rs_call *call, MPI_Message handle) {
    call->row.start = INT64_MAX; /* the call has not begun, so the newest entry is ours */
    struct rs_request *entry = look_up(RS_OCCASION(call), RS_KEY(handle), TAKE);
    struct rs_receive *receive = entry ? entry->receive : NULL;
    if (entry)
        destroy(call->caller, entry);
    return receive;
}
