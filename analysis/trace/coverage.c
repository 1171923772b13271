#include "analysis/trace/coverage.h"

#include "analysis/support/allocation.h"
#include "analysis/support/thresholds.h"
#include "base/numbers.h"

/* A rank, with its children. */
struct limits {
    int64_t dropped_until_ns, good_until_ns;
    int64_t invalid, kernels;
};

static void add_gaps(const struct rs_rows *gaps, bool is_rank, int64_t wanted_until_ns,
                     struct limits *limits, struct rs_span *covered) {
    for (size_t i = 0; i < gaps->count; i++) {
        int64_t start = gaps->column[rs_gaps_start][i], kind = gaps->column[rs_gaps_kind][i];
        int64_t end = start + gaps->column[rs_gaps_duration][i];
        if (kind == RS_GAP_OVERWRITTEN)
            covered->start = RS_MAX(covered->start, end);
        else if (kind == RS_GAP_RECORDS && gaps->column[rs_gaps_dropped][i] &&
                 start < wanted_until_ns)
            limits->dropped_until_ns = RS_MAX(limits->dropped_until_ns, end);
        else if (kind == RS_GAP_GPU && is_rank) /* workers are often ended by a signal */
            limits->good_until_ns = RS_MIN(limits->good_until_ns, start);
    }
}

static rs_status read_limits(const struct rs_trace *trace, int64_t wanted_until_ns,
                             struct limits *all, struct rs_span *covered) {
    struct rs_rows gaps = {0};
    rs_status status = RS_OK;
    for (size_t process = 0; process < trace->process_count && status == RS_OK; process++) {
        struct limits *limits = &all[RS_JOB(trace, processes, rank)[process]];
        bool is_rank = process < trace->rank_count;
        if (is_rank)
            *limits =
                (struct limits){.dropped_until_ns = INT64_MIN,
                                .good_until_ns = RS_JOB(trace, processes, coverage)[process] ==
                                                         RS_COVERAGE_CUT_SHORT
                                                     ? RS_JOB(trace, processes, last_time)[process]
                                                     : INT64_MAX};
        limits->kernels += rs_trace_rows_of(trace, rs_table_kernels, process);
        limits->invalid += RS_MAX(RS_MIN(RS_JOB(trace, processes, invalid)[process], INT32_MAX), 0);
        status = rs_trace_read(trace, rs_table_gaps, process, RS_ALL_BITS, &gaps);
        if (status == RS_OK)
            add_gaps(&gaps, is_rank, wanted_until_ns, limits, covered);
    }
    rs_rows_free(&gaps);
    return status;
}

rs_status rs_find_coverage(const struct rs_trace *trace, int64_t until_ns, struct rs_span wanted,
                           struct rs_span *covered, bool *whole) {
    *covered = RS_ALL_TIME;
    struct limits *limits = RS_NEW(struct limits, trace->rank_count);
    if (read_limits(trace, wanted.end, limits, covered) != RS_OK) {
        free(limits);
        return RS_FAILED;
    }
    int64_t last_ns = 0;
    for (size_t rank = 0; rank < trace->rank_count; rank++)
        last_ns = RS_MAX(last_ns, RS_JOB(trace, processes, last_time)[rank]);
    if (until_ns > covered->start)
        covered->end = RS_MIN(covered->end, until_ns);

    /* A rank that stops in the second half ends the comparison; an earlier one leaves it. */
    int64_t middle_ns = (RS_MAX(covered->start, 0) + RS_MIN(covered->end, last_ns)) / 2;
    for (size_t rank = 0; rank < trace->rank_count; rank++)
        if (limits[rank].good_until_ns > RS_MAX(middle_ns, covered->start))
            covered->end = RS_MIN(covered->end, limits[rank].good_until_ns);

    wanted = rs_span_clip(wanted, *covered);
    for (size_t rank = 0; rank < trace->rank_count; rank++)
        whole[rank] = RS_JOB(trace, processes, coverage)[rank] != RS_COVERAGE_NONE &&
                      limits[rank].dropped_until_ns <= wanted.start &&
                      limits[rank].good_until_ns >= wanted.end &&
                      limits[rank].invalid <= limits[rank].kernels / RS_KERNELS_PER_INVALID;
    free(limits);
    return RS_OK;
}
