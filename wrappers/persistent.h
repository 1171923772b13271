/* Persistent requests: each start is a new operation with its own id and sequence number.
 * Any thread. The first four follow the call that made the request. */
#pragma once

#include "wrappers/comms.h"
#include "wrappers/completion.h"

void rs_persistent_send(struct rs_call *call, const void *request, struct rs_comm *comm, int rank,
                        int tag);
void rs_persistent_receive(struct rs_call *call, const void *request, struct rs_comm *comm,
                           int source, int tag);
void rs_persistent_collective(struct rs_call *call, const void *request, struct rs_comm *comm);
void rs_partitioned(struct rs_call *call, const void *request, struct rs_comm *comm,
                    enum rs_event event, int rank, int tag);

/* In place of rs_completion_end(). */
void rs_persistent_start(struct rs_call *call, const struct rs_completion *watch, int result);
