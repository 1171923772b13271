#include "analysis/trace/rank_doubts.h"

#include "analysis/support/allocation.h"
#include "analysis/support/thresholds.h"

#include <string.h>

static bool are_peers(const struct rs_trace *trace, size_t a, size_t b, bool may_guess) {
    if (!rs_span_length(rs_span_clip(rs_trace_recording(trace, a), rs_trace_recording(trace, b))))
        return false;
    int64_t one = rs_trace_rows_of(trace, rs_table_kernels, a),
            other = rs_trace_rows_of(trace, rs_table_kernels, b);
    return (rs_trace_rows_of(trace, rs_table_nccl, a) &&
            rs_trace_rows_of(trace, rs_table_nccl, b)) ||
           (may_guess && RS_MIN(one, other) * RS_MOST_KERNELS_PER_PEERS > RS_MAX(one, other));
}

/* Each process is held against the busiest of its rank, which need not be the first. */
static bool has_merged_ranks(const struct rs_trace *trace, bool may_guess) {
    size_t *busiest = RS_NEW(size_t, trace->rank_count);
    const int64_t *ranks = RS_JOB(trace, processes, rank);
    for (size_t i = 0; i < trace->process_count; i++)
        if (i < trace->rank_count ||
            rs_trace_rows_of(trace, rs_table_kernels, i) >
                rs_trace_rows_of(trace, rs_table_kernels, busiest[ranks[i]]))
            busiest[ranks[i]] = i;
    bool has_any = false;
    for (size_t i = 0; i < trace->process_count; i++)
        has_any |= i != busiest[ranks[i]] && are_peers(trace, i, busiest[ranks[i]], may_guess);
    free(busiest);
    return has_any;
}

static bool lacks_members(const struct rs_trace *trace) {
    for (size_t rank = 0; rank < trace->rank_count; rank++)
        if (RS_JOB(trace, processes, coverage)[rank] != RS_COVERAGE_WHOLE)
            return false; /* it may be the one, and has a warning of its own */
    for (int64_t comm = 0; comm < trace->row_count[rs_table_communicators]; comm++) {
        const int64_t *ranks =
            RS_JOB(trace, members, rank) + RS_JOB(trace, communicators, first_member)[comm];
        const char *kind = trace->strings[RS_JOB(trace, communicators, kind)[comm]];
        for (int64_t i = 0;
             strncmp(kind, "NCCL", 4) == 0 && i < RS_JOB(trace, communicators, size)[comm]; i++)
            if (ranks[i] < 0)
                return true;
    }
    return false;
}

struct rs_rank_doubts rs_find_rank_doubts(const struct rs_trace *trace) {
    char *source = rs_trace_attribute(trace->path, RS_RANKS_FROM_ATTRIBUTE);
    struct rs_rank_doubts doubts = {
        has_merged_ranks(trace, !source && !trace->row_count[rs_table_mpi]), lacks_members(trace),
        source && strcmp(source, RS_RANKS_FROM_ORDER) == 0};
    free(source);
    return doubts;
}
