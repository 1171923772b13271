#include "wrappers/messages.h"

#include "wrappers/requests.h"

/* Returns whether `row` holds a numbered message that the caller is to store. */
static bool end_blocking(struct rs_call *call, struct rs_receive *receive, int result,
                         const void *status, struct rs_requests_record *row) {
    *row = rs_call_event(RS_OCCASION(call), RS_EVENT_RECEIVED, -1);
    if (!receive || !rs_took_message(result)) {
        rs_receive_withdraw(call->caller, receive);
        row->event = RS_EVENT_NONE;
        return false;
    }
    MPI_Status aligned;
    /* Open MPI's Fortran layer does not always copy the status out after an error. */
    bool has_status = result == MPI_SUCCESS || !call->fortran;
    return rs_receive_complete(call->caller, receive,
                               has_status ? rs_status_in(call, status, 0, &aligned) : NULL, row);
}

void rs_receive_in_call(struct rs_call *call, struct rs_receive *receive, int result,
                        const void *status) {
    struct rs_requests_record row;
    bool numbered = end_blocking(call, receive, result, status, &row);
    if (row.event == RS_EVENT_NONE) {
        call->row.event = RS_EVENT_NONE;
        return;
    }
    call->row.event = numbered ? RS_EVENT_RECEIVED : RS_EVENT_POSTED;
    call->row.sequence = row.sequence;
    call->row.bytes = row.bytes;
    call->row.peer = row.peer;
    call->row.tag = row.tag;
}

void rs_receive_beside_call(struct rs_call *call, struct rs_receive *receive, int result,
                            const void *status) {
    struct rs_requests_record row;
    if (end_blocking(call, receive, result, status, &row))
        rs_event_put(&row);
}

bool rs_probe_end(struct rs_call *call, const struct rs_comm *comm, int result, const int *flag,
                  const void *status) {
    if (result != MPI_SUCCESS || (flag && !*flag))
        return false;
    MPI_Status found = rs_status_at(status, 0);
    call->row.peer = rs_comm_peer(comm, found.MPI_SOURCE);
    call->row.tag = found.MPI_TAG;
    call->row.bytes = rs_status_bytes(&found);
    return found.MPI_SOURCE != MPI_PROC_NULL;
}

void rs_message_match(struct rs_call *call, struct rs_comm *comm, const void *message,
                      const void *status) {
    MPI_Status found = rs_status_at(status, 0);
    rs_request_keep_message(call, rs_message_at(call, message),
                            rs_receive_post(call->caller, comm, found.MPI_SOURCE, found.MPI_TAG));
}

struct rs_receive *rs_message_claim(struct rs_call *call, const void *message) {
    struct rs_receive *receive = rs_request_take_message(call, rs_message_at(call, message));
    if (receive) {
        call->row.comm = receive->comm->number;
        rs_call_note_posted(call, receive->comm, receive->source, receive->tag);
    }
    return receive;
}

bool rs_refuses_arguments(int result) {
    static const int refusals[] = {MPI_ERR_BUFFER, MPI_ERR_COUNT, MPI_ERR_TYPE, MPI_ERR_COMM,
                                   MPI_ERR_RANK,   MPI_ERR_ROOT,  MPI_ERR_OP,   MPI_ERR_GROUP,
                                   MPI_ERR_ARG,    MPI_ERR_DIMS,  MPI_ERR_INFO, MPI_ERR_TOPOLOGY,
                                   MPI_ERR_WIN};
    for (size_t i = 0; i < RS_COUNT_OF(refusals); i++)
        if (rs_error_class(result) == refusals[i])
            return true;
    return false;
}
