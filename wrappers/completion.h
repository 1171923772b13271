/* Finds out which requests a wait or a test has completed. Any thread. */
#pragma once

#include "wrappers/arguments.h"
#include "wrappers/requests.h"

enum { RS_REQUESTS_IN_PLACE = 32 };

struct rs_completion {
    int count;
    const void *requests; /* the application's */
    MPI_Request *handles; /* as they were before the call, which overwrites completed ones */
    void *statuses;
    void *allocated;
    MPI_Request own_handles[RS_REQUESTS_IN_PLACE];
    MPI_Status own_statuses[RS_REQUESTS_IN_PLACE];
};

/* Returns the statuses to pass on: the application's, or ours if it ignores them. */
RS_INLINE void *rs_completion_begin(const struct rs_call *call, struct rs_completion *completion,
                                    int count, const void *requests, void *statuses) {
    MPI_Status *own_statuses = completion->own_statuses;
    completion->handles = completion->own_handles;
    completion->allocated = NULL;
    completion->count = requests && count > 0 ? count : 0;
    if (RS_UNLIKELY(completion->count > RS_REQUESTS_IN_PLACE)) {
        completion->allocated =
            rs_callers_check(malloc((size_t)count * (sizeof(MPI_Status) + sizeof(MPI_Request))));
        if (!completion->allocated) {
            completion->count = 0;
            return statuses;
        }
        own_statuses = completion->allocated;
        completion->handles = (MPI_Request *)(own_statuses + count);
    }
    for (int i = 0; i < completion->count; i++)
        completion->handles[i] = rs_request_at(call, requests, i);
    completion->requests = requests;
    completion->statuses =
        completion->count && rs_status_ignored(call, statuses) ? own_statuses : statuses;
    return completion->statuses;
}

/* After an error, MPI's outputs say little; what it has freed is complete. */
void rs_completion_failed(const struct rs_call *call, const struct rs_completion *completion,
                          const int *outcount, const int *indexes);

/* The last three are the call's outputs, or NULL where it has none. */
RS_INLINE void rs_completion_end(struct rs_call *call, const struct rs_completion *completion,
                                 int result, const int *flag, const int *outcount,
                                 const int *indexes) {
    if (RS_UNLIKELY(result != MPI_SUCCESS)) {
        struct rs_call failed = *call;
        rs_completion_failed(&failed, completion, outcount, indexes);
    } else if (completion->count && (!flag || *flag)) {
        int completed = outcount ? *outcount : indexes ? 1 : completion->count;
        for (int i = 0; i < completed; i++) {
            int index = indexes ? indexes[i] - call->fortran : i;
            if (index < 0 || index >= completion->count) /* MPI_UNDEFINED: none was active */
                continue;
            MPI_Status aligned;
            rs_request_complete(RS_OCCASION(call), completion->handles[index],
                                rs_status_in(call, completion->statuses, i, &aligned), false);
        }
    }
    if (RS_UNLIKELY(completion->allocated))
        free(completion->allocated);
}

/* Where statuses would change what MPI_Waitall returns, it gets the program's own argument.
 * Fortran's always passes statuses on. */
RS_INLINE void *rs_completion_begin_all(const struct rs_call *call,
                                        struct rs_completion *completion, int count,
                                        const void *requests, void *statuses) {
    rs_completion_begin(call, completion, count, requests, statuses);
    for (int i = 0; i < completion->count && !call->fortran && statuses == MPI_STATUSES_IGNORE; i++)
        if (RS_UNLIKELY(rs_request_minds_statuses(completion->handles[i])))
            completion->statuses = MPI_STATUSES_IGNORE;
    return completion->count ? completion->statuses : statuses;
}

RS_INLINE void rs_completion_end_all(struct rs_call *call, const struct rs_completion *completion,
                                     int result) {
    rs_completion_end(call, completion,
                      completion->count && completion->statuses == MPI_STATUSES_IGNORE
                          ? MPI_ERR_IN_STATUS
                          : result,
                      NULL, NULL, NULL);
}
