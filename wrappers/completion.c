#include "wrappers/completion.h"

/* Where the status of request `index` lies, or -1. */
static int status_position(const struct rs_watch *watch, int index, const int *outcount,
                           const int *indexes) {
    if (!indexes)
        return index;
    int completed = outcount ? RS_MIN(*outcount, watch->count) : 1;
    for (int i = 0; i < completed; i++)
        if (indexes[i] == index)
            return i;
    return -1;
}

void rs_watch_failed(const struct rs_call *call, const struct rs_watch *watch, const int *outcount,
                     const int *indexes) {
    for (int i = 0; i < watch->count; i++) {
        MPI_Request now = rs_request_at(call, watch->requests, i);
        if (now && now != MPI_REQUEST_NULL)
            continue;
        /* Open MPI's Fortran layer copies nothing out after an error. */
        int position =
            call->fortran || !watch->statuses ? -1 : status_position(watch, i, outcount, indexes);
        MPI_Status status;
        if (position >= 0)
            status = rs_status_at(watch->statuses, position);
        rs_request_complete(RS_OCCASION(call), watch->handles[i], position >= 0 ? &status : NULL,
                            true);
    }
}
