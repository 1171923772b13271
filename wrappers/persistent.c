#include "wrappers/persistent.h"

#include "wrappers/messages.h"
#include "wrappers/requests.h"

/* Takes over the caller's reference to `comm`. */
static void remember(struct rs_call *call, const void *request, struct rs_comm *comm,
                     enum rs_event event, int rank, int tag) {
    MPI_Request handle = rs_request_at(call, request, 0);
    bool does_nothing = rank == MPI_PROC_NULL && event != RS_EVENT_COLLECTIVE;
    struct rs_request *entry =
        does_nothing ? NULL : rs_request_add(RS_OCCASION(call), RS_KEY(handle));
    if (!entry) {
        rs_comm_drop(comm);
        return;
    }
    entry->persistent = (struct rs_persistent){comm, event, rank, tag, call->row.bytes};
    call->row.tag = tag;
    if (event != RS_EVENT_COLLECTIVE)
        call->row.peer = rs_comm_peer(comm, rank);
}

void rs_persistent_send(struct rs_call *call, const void *request, struct rs_comm *comm, int rank,
                        int tag) {
    rs_comm_hold(comm);
    remember(call, request, comm, RS_EVENT_SENT, rank, tag);
}

void rs_persistent_receive(struct rs_call *call, const void *request, struct rs_comm *comm,
                           int source, int tag) {
    rs_comm_hold(comm);
    remember(call, request, comm, RS_EVENT_POSTED, source, tag);
}

/* Members may start persistent collectives in different orders, so each counts on its own. */
void rs_persistent_collective(struct rs_call *call, const void *request, struct rs_comm *comm) {
    remember(call, request, rs_comm_derive(comm, NULL, "persistent collective", call->row.sequence),
             RS_EVENT_COLLECTIVE, -1, -1);
}

/* The two ends pair up once, in the order of their creation, and apart from other messages. */
void rs_partitioned(struct rs_call *call, const void *request, struct rs_comm *comm,
                    enum rs_event event, int rank, int tag) {
    int32_t peer = rs_comm_peer(comm, rank);
    int32_t channel[] = {event == RS_EVENT_SENT ? rs_world_rank : peer,
                         event == RS_EVENT_SENT ? peer : rs_world_rank, tag};
    uint64_t key = rs_hash_bytes(comm->identity, channel, sizeof channel);
    uint64_t salt = rs_hash_combine(key, (uint64_t)rs_comms_count_use(rs_hash_combine(key, event)));
    remember(call, request, rs_comm_derive(comm, NULL, "partitioned message", (int64_t)salt), event,
             rank, tag);
}

static void start(struct rs_call *call, struct rs_request *request) {
    const struct rs_persistent *each = &request->persistent;
    request->id = rs_caller_request_id(call->caller);
    struct rs_requests_record row = rs_call_event(RS_OCCASION(call), each->event, request->id);
    row.comm = each->comm->number;
    row.peer = rs_comm_peer(each->comm, each->rank);
    row.tag = each->tag;
    row.bytes = each->bytes;
    if (each->event == RS_EVENT_SENT)
        row.sequence = rs_channel_send(each->comm, each->rank, each->tag);
    else if (each->event == RS_EVENT_POSTED)
        request->receive = rs_receive_post(call->caller, each->comm, each->rank, each->tag);
    else
        row.sequence = rs_collective_number(each->comm);
    rs_event_put(&row);
}

void rs_persistent_start(struct rs_call *call, const struct rs_completion *watch, int result) {
    for (int i = 0; i < watch->count && result == MPI_SUCCESS; i++) {
        struct rs_request *request = rs_request_restart(RS_OCCASION(call), watch->handles[i],
                                                        rs_request_at(call, watch->requests, i));
        if (request && request->persistent.comm)
            start(call, request);
    }
    free(watch->allocated);
}
