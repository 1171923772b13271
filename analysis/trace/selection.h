/* Which part of a trace the user has asked about. Any thread. */
#pragma once

#include "store/read/reader.h"

struct rs_selection {
    struct rs_span time;
    const bool *ranks;         /* by rank, or NULL for all */
    const char *nvtx;          /* a range's name, or NULL */
    const bool *comm_kernels;  /* by string number: further kernels that communicate; or NULL */
    size_t window;             /* from 1; or 0 for the longest */
    bool with_pictures;        /* the report gets an overview, and its findings timelines */
    bool with_all_pairs;       /* of ranks and of nodes, and not only the heaviest */
    const char *leaner_option; /* what to advise for lack of memory; NULL for --time */
};

static inline bool rs_selects_time(const struct rs_selection *selection) {
    return selection->time.start > RS_ALL_TIME.start || selection->time.end < RS_ALL_TIME.end;
}

static inline bool rs_selects_process(const struct rs_trace *trace,
                                      const struct rs_selection *selection, size_t process) {
    int64_t rank = RS_JOB(trace, processes, rank)[process];
    return !selection->ranks || selection->ranks[rank];
}
