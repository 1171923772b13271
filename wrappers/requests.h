/* Follows each request from the call that starts it to the call that ends it, which may be on
 * another thread. Any thread. */
#pragma once

#include "wrappers/arguments.h"
#include "wrappers/channels.h"

struct rs_request {
    struct rs_request *older; /* an entry for the same handle that is not yet taken out */
    int64_t made_ticks;
    struct rs_receive *receive; /* the pending one, if it receives */
    int32_t id;                 /* -1 while a persistent request is inactive */
    bool cancelled;

    struct rs_persistent {    /* what each start does */
        struct rs_comm *comm; /* NULL for other requests */
        enum rs_event event;
        int32_t rank, tag;
        int64_t bytes;
    } persistent;
};
_Static_assert(sizeof(struct rs_request) <= sizeof(union rs_node), "node too small");

/* Files a new, inactive entry under the handle; NULL when out of memory. */
struct rs_request *rs_request_add(const struct rs_occasion *call, const void *handle);

/* After a start, which changes the handle of a buffered send whose last message is still under way.
 * NULL for a handle that we have not seen. */
struct rs_request *rs_request_restart(const struct rs_occasion *call, MPI_Request before,
                                      MPI_Request after);

/* Returns the request's id, or -1 if it is complete already. */
int32_t rs_request_follow(const struct rs_occasion *call, MPI_Request handle,
                          struct rs_receive *receive);

/* After a nonblocking call. Takes over `receive`, which may be NULL. */
RS_INLINE void rs_request_begin(struct rs_call *call, int result, const void *request,
                                struct rs_receive *receive) {
    if (RS_LIKELY(result == MPI_SUCCESS)) {
        call->row.request =
            rs_request_follow(RS_OCCASION(call), rs_request_at(call, request, 0), receive);
        return;
    }
    rs_receive_withdraw(call->caller, receive);
    if (call->row.event == RS_EVENT_POSTED)
        call->row.event = RS_EVENT_NONE;
}

/* After the call that completed it. `status` is NULL if MPI gave none; `gone` is set if MPI has
 * freed even a persistent request. */
void rs_request_complete(const struct rs_occasion *call, MPI_Request handle,
                         const MPI_Status *status, bool gone);

/* Of a request that stays; -1 if it has none. */
int32_t rs_request_id(MPI_Request handle);

void rs_request_cancel(struct rs_call *call, MPI_Request handle);
void rs_request_free(struct rs_call *call, MPI_Request handle);

/* Holds a matched probe's receive under its message handle. */
void rs_request_keep_message(struct rs_call *call, MPI_Message handle, struct rs_receive *receive);
struct rs_receive *rs_request_take_message(struct rs_call *call, MPI_Message handle);
