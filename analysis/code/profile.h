/* Where one rank's host time goes, beside that of its peers: by sampled frame, and by NVTX range.
 * One thread. */
#pragma once

#include "analysis/code/functions.h"
#include "analysis/graph/graph.h"
#include "analysis/trace/ranges.h"

struct rs_code_time {
    RS_SUMMED(late_ns, peers_ns, /* in the compared time; the second is the peers' mean */
              whole_ns,          /* the late rank's, in all time of that kind */
              /* The parts of the difference between the first two. */
              blocked_ns, collecting_ns, file_ns);
};

struct rs_profile {
    struct rs_code_time *frames; /* by row of /frames, without its callees */
    struct rs_code_time *ranges; /* by the string of a range's stem; NULL without ranges */
    struct rs_code_time total;
    int64_t samples; /* the late rank's, in the compared time */
    size_t peers;
};

/* One rank's part in a profile. `whole` includes `compared`. */
struct rs_profiled_time {
    rs_spans compared, whole;
};

struct rs_profiler {
    const struct rs_graph *graph;
    struct rs_function_facts *functions;
    struct rs_scanner stacks;
    struct rs_ranges ranges;
};

struct rs_profiler rs_profiler_open(const struct rs_graph *graph, rs_status *status);
void rs_profiler_close(struct rs_profiler *profiler);

/* `peers` is how many will be added. */
struct rs_profile rs_profile_begin(const struct rs_trace *trace, size_t peers);

/* Samples only tell the shares. They are scaled to the length of the time, which is exact. */
void rs_profile_add(struct rs_profiler *profiler, const struct rs_own_rank *own, bool is_late,
                    const struct rs_profiled_time *time, struct rs_profile *profile);

/* Collective. */
void rs_profile_share(const struct rs_graph *graph, struct rs_profile *profile);
void rs_profile_free(struct rs_profile *profile);

static inline int64_t rs_code_excess_ns(const struct rs_code_time *time) {
    return time->late_ns - time->peers_ns;
}

void rs_code_time_add(struct rs_code_time *to, const struct rs_code_time *time);
