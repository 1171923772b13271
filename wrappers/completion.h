/* Finds out which requests a wait or a test has completed. Any thread. */
#pragma once

#include "wrappers/arguments.h"
#include "wrappers/requests.h"

enum { RS_WATCHED_IN_PLACE = 32 };

struct rs_watch {
    int count;
    const void *requests; /* the application's */
    MPI_Request *handles; /* as they were before the call, which overwrites completed ones */
    void *statuses;
    void *allocated;
    MPI_Request own_handles[RS_WATCHED_IN_PLACE];
    MPI_Status own_statuses[RS_WATCHED_IN_PLACE];
};

/* Returns the statuses to pass on: the application's, or ours if it ignores them. */
RS_INLINE void *rs_watch_begin(const struct rs_call *call, struct rs_watch *watch, int count,
                               const void *requests, void *statuses) {
    MPI_Status *own_statuses = watch->own_statuses;
    watch->handles = watch->own_handles;
    watch->allocated = NULL;
    watch->count = requests && count > 0 ? count : 0;
    if (RS_UNLIKELY(watch->count > RS_WATCHED_IN_PLACE)) {
        watch->allocated =
            rs_callers_check(malloc((size_t)count * (sizeof(MPI_Status) + sizeof(MPI_Request))));
        if (!watch->allocated) {
            watch->count = 0;
            return statuses;
        }
        own_statuses = watch->allocated;
        watch->handles = (MPI_Request *)(own_statuses + count);
    }
    for (int i = 0; i < watch->count; i++)
        watch->handles[i] = rs_request_at(call, requests, i);
    watch->requests = requests;
    watch->statuses = watch->count && rs_status_ignored(call, statuses) ? own_statuses : statuses;
    return watch->statuses;
}

/* After an error, MPI's outputs say little; what it has freed is complete. */
void rs_watch_failed(const struct rs_call *call, const struct rs_watch *watch, const int *outcount,
                     const int *indexes);

/* The last three are the call's outputs, or NULL where it has none. */
RS_INLINE void rs_watch_end(struct rs_call *call, const struct rs_watch *watch, int result,
                            const int *flag, const int *outcount, const int *indexes) {
    if (RS_UNLIKELY(result != MPI_SUCCESS)) {
        struct rs_call failed = *call;
        rs_watch_failed(&failed, watch, outcount, indexes);
    } else if (watch->count && (!flag || *flag)) {
        int completed = outcount ? *outcount : indexes ? 1 : watch->count;
        for (int i = 0; i < completed; i++) {
            int index = indexes ? indexes[i] - call->fortran : i;
            if (index < 0 || index >= watch->count) /* MPI_UNDEFINED: none was active */
                continue;
            MPI_Status aligned;
            rs_request_complete(RS_OCCASION(call), watch->handles[index],
                                rs_status_in(call, watch->statuses, i, &aligned), false);
        }
    }
    if (RS_UNLIKELY(watch->allocated))
        free(watch->allocated);
}

/* Once one of its requests has failed, Open MPI's MPI_Waitall returns one thing with statuses and
 * another without. Then it gets the program's own argument. Fortran's always passes statuses on. */
RS_INLINE void *rs_watch_begin_all(const struct rs_call *call, struct rs_watch *watch, int count,
                                   const void *requests, void *statuses) {
    rs_watch_begin(call, watch, count, requests, statuses);
    for (int i = 0; i < watch->count && !call->fortran && !statuses && rs_pmpi.status_offset; i++) {
        if (RS_UNLIKELY(watch->handles[i] && rs_pmpi_has_failed(watch->handles[i])))
            watch->statuses = MPI_STATUSES_IGNORE;
    }
    return watch->count ? watch->statuses : statuses;
}

RS_INLINE void rs_watch_end_all(struct rs_call *call, const struct rs_watch *watch, int result) {
    rs_watch_end(call, watch, watch->count && !watch->statuses ? MPI_ERR_IN_STATUS : result, NULL,
                 NULL, NULL);
}
