/* Numbers messages, so that both ends can be matched even if records between them are dropped. Any
 * thread.
 *
 * MPI delivers the n-th message of a channel (communicator, sender, receiver, tag) to the n-th
 * receive *posted* that takes from that channel. So receives stand in their channel's line, and one
 * that completes numbers itself and those before it; until then, any of them may be cancelled. A
 * wildcard's channel is unknown while it is pending, so the receives that it could precede wait
 * behind it, even after they have completed. No step takes longer for other receives being pending,
 * but for the logarithm of a heap. */
#pragma once

#include "wrappers/comms.h"

struct rs_receive {
    struct rs_receive *previous, *next; /* in the ring of its line, or of its wildcard */
    struct rs_comm *comm;
    struct rs_channel *channel;
    int64_t order;       /* of posting, on its communicator */
    int32_t source, tag; /* as posted, until the real ones are known; source is a rank in comm */
    int32_t sequence;
    enum __attribute__((packed)) {
        RS_WILDCARD,
        RS_BEHIND_WILDCARD,
        RS_WITHDRAWN,
        RS_IN_LINE,
        RS_NUMBERED
    } state;
    bool deferred;
    bool may_be_cancelled; /* the program has asked for that, and the outcome is not known */
    bool is_exchange;      /* of an MPI_Isendrecv */
    struct rs_requests_record row; /* kept while deferred */
};

_Static_assert(sizeof(struct rs_receive) <= sizeof(union rs_node), "node too small");

/* The next number towards `rank`, or -1 if the message cannot be numbered. */
int32_t rs_channel_send(struct rs_comm *comm, int rank, int tag);
void rs_channel_unsend(struct rs_comm *comm, int rank, int tag);

/* NULL for a null process, or when out of memory. The functions below accept that. */
struct rs_receive *rs_receive_post(struct rs_caller *caller, struct rs_comm *comm, int source,
                                   int tag);

/* Each of the following two ends the receive. */

/* Fills in the row's message. If its number is not known yet, returns false, and stores the row
 * later. Without a status, the message is taken to have arrived from an unknown source. */
bool rs_receive_complete(struct rs_caller *caller, struct rs_receive *receive,
                         const MPI_Status *status, struct rs_requests_record *row);

/* It was cancelled or refused, and took no message. */
void rs_receive_withdraw(struct rs_caller *caller, struct rs_receive *receive);

/* Stores the rows that still wait for a number, without one. */
void rs_channels_flush(struct rs_comm *comm);
void rs_channels_free(struct rs_comm *comm);
