/* The bookkeeping of sends, blocking receives, probes and collectives. Any thread. */
#pragma once

#include "wrappers/arguments.h"
#include "wrappers/channels.h"

/* Before the call, since a send enters its channel long before a blocking one returns. */
RS_INLINE void rs_send_begin(struct rs_call *call, struct rs_comm *comm, int rank, int tag) {
    if (rank == MPI_PROC_NULL) {
        call->row.bytes = 0;
        return;
    }
    call->row.event = RS_EVENT_SENT;
    call->row.peer = rs_comm_peer(comm, rank);
    call->row.tag = tag;
    call->row.sequence = rs_channel_send(comm, rank, tag);
}

RS_INLINE void rs_send_undo(struct rs_call *call, struct rs_comm *comm, int rank) {
    if (call->row.sequence >= 0)
        rs_channel_unsend(comm, rank, call->row.tag);
    call->row.event = RS_EVENT_NONE;
    call->row.sequence = -1;
}

RS_INLINE void rs_call_note_posted(struct rs_call *call, const struct rs_comm *comm, int source,
                                   int tag) {
    if (source == MPI_PROC_NULL) {
        call->row.bytes = 0;
        return;
    }
    call->row.event = RS_EVENT_POSTED;
    call->row.peer = rs_comm_peer(comm, source);
    call->row.tag = tag;
}

/* For the heartbeat: whom a send-receive is waiting for, or -1 after it. */
RS_INLINE void rs_call_note_source(struct rs_call *call, int32_t source, int tag) {
    atomic_store_explicit(&call->caller->current.source_tag, tag, memory_order_release);
    atomic_store_explicit(&call->caller->current.source, source, memory_order_release);
}

/* Ends a blocking receive; the message goes into the call's own row. */
void rs_receive_in_call(struct rs_call *call, struct rs_receive *receive, int result,
                        const void *status);

/* Ends the receiving half of a send-receive, in a row of /requests. */
void rs_receive_beside_call(struct rs_call *call, struct rs_receive *receive, int result,
                            const void *status);

/* Returns whether the probe found a message. `flag` is NULL for a blocking one. */
bool rs_probe_end(struct rs_call *call, const struct rs_comm *comm, int result, const int *flag,
                  const void *status);

/* A matched probe takes its message out of the channel, as a posted receive does. */
void rs_message_match(struct rs_call *call, struct rs_comm *comm, const void *message,
                      const void *status);
struct rs_receive *rs_message_claim(struct rs_call *call, const void *message);

RS_INLINE int32_t rs_collective_number(struct rs_comm *comm) {
    if (RS_UNLIKELY(!comm->identified))
        return -1;
    int32_t sequence = comm->collectives;
    comm->collectives = (int32_t)(((uint32_t)sequence + 1) & RS_COUNTER_MASK);
    return sequence;
}

RS_INLINE void rs_collective_begin(struct rs_call *call, struct rs_comm *comm) {
    call->row.event = RS_EVENT_COLLECTIVE;
    call->row.sequence = rs_collective_number(comm);
}

bool rs_refuses_arguments(int result);

/* Takes the number back if MPI refused the arguments, since other members need not have called. */
RS_INLINE void rs_collective_undo(struct rs_call *call, struct rs_comm *comm, int result) {
    if (!rs_refuses_arguments(result))
        return;
    if (call->row.sequence >= 0)
        comm->collectives = call->row.sequence;
    call->row.event = RS_EVENT_NONE;
    call->row.sequence = -1;
}

RS_INLINE void rs_call_note_synchronising(struct rs_call *call, const struct rs_comm *comm,
                                          bool moves_data) {
    if (moves_data && !comm->inter)
        call->row.flags |= RS_CALL_SYNCHRONISING;
}
