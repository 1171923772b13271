#include "wrappers/completion.h"

/* Where the status of request `index` lies, or -1. */
static int status_position(const struct rs_completion *completion, int index, const int *outcount,
                           const int *indexes) {
    if (!indexes)
        return index;
    int completed = outcount ? RS_MIN(*outcount, completion->count) : 1;
    for (int i = 0; i < completed; i++)
        if (indexes[i] == index)
            return i;
    return -1;
}

void rs_completion_failed(const struct rs_call *call, const struct rs_completion *completion,
                          const int *outcount, const int *indexes) {
    for (int i = 0; i < completion->count; i++) {
        MPI_Request now = rs_request_at(call, completion->requests, i);
        if (now && now != MPI_REQUEST_NULL)
            continue;
        /* Open MPI's Fortran layer copies nothing out after an error. */
        int position =
            call->fortran || !completion->statuses || completion->statuses == MPI_STATUSES_IGNORE
                ? -1
                : status_position(completion, i, outcount, indexes);
        MPI_Status status;
        if (position >= 0)
            status = rs_status_at(completion->statuses, position);
        rs_request_complete(RS_OCCASION(call), completion->handles[i],
                            position >= 0 ? &status : NULL, true);
    }
}
