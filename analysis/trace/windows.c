#include "analysis/trace/windows.h"

#include "analysis/support/allocation.h"
#include "analysis/support/thresholds.h"

#include <string.h>

bool rs_windows_of(struct rs_scanner *rows, size_t process, rs_spans *spans) {
    bool by_program = true;
    spans->count = 0;
    RS_SCAN (rows, process) {
        struct rs_span span = rs_scanner_span(rows);
        int64_t causes[] = {rs_scanner_get(rows, rs_windows_opened_by),
                            rs_scanner_get(rows, rs_windows_closed_by)};
        if (!rs_span_length(span))
            continue;
        span.start = causes[0] == RS_BY_RECORDING ? RS_ALL_TIME.start : span.start;
        span.end = causes[1] == RS_BY_RECORDING ? RS_ALL_TIME.end : span.end;
        for (size_t i = 0; i < RS_COUNT_OF(causes); i++)
            by_program &= causes[i] == RS_BY_RECORDING || causes[i] == RS_BY_PROGRAM;
        if (!spans->count || span.start >= RS_LAST(spans)->end)
            RS_PUSH(spans, span);
    }
    return by_program;
}

int64_t rs_windows_length(const struct rs_windows *windows, struct rs_span part) {
    return rs_span_length(rs_span_clip(part, windows->run));
}

/* The first window opens at the launch, and may be over before MPI has started. */
static struct rs_span estimate_run(const struct rs_trace *trace, rs_status *status) {
    struct rs_span run = rs_trace_extent(trace);
    struct rs_rows first = {0};
    if (*status == RS_OK && trace->row_count[rs_table_mpi])
        *status = rs_trace_read_slice(trace, rs_table_mpi, 0, 1,
                                      RS_SPAN_BITS | RS_BIT(rs_mpi_function), &first);
    if (*status == RS_OK && first.count &&
        strncmp(trace->strings[*first.column[rs_mpi_function]], "MPI_Init", 8) == 0)
        run.start = rs_rows_span(&first, 0).end;
    else
        run.start = RS_MAX(run.start, rs_trace_recording(trace, 0).start);
    rs_rows_free(&first);
    return run;
}

static void find_common_time(const struct rs_trace *trace, struct rs_windows *windows,
                             rs_status *status) {
    struct rs_scanner rows = rs_scanner_of(trace, rs_table_windows, RS_ALL_BITS, status);
    rs_spans own = {0};
    bool alike = true, any_open = false;
    size_t count = SIZE_MAX;
    RS_PUSH(&windows->parts, RS_ALL_TIME);
    for (size_t rank = 0; rank < trace->rank_count; rank++) {
        if (RS_JOB(trace, processes, coverage)[rank] == RS_COVERAGE_NONE)
            continue;
        bool pauses = rs_trace_rows_of(trace, rs_table_windows, rank) > 0;
        alike &=
            rs_windows_of(&rows, rank, &own) && pauses && (count == SIZE_MAX || count == own.count);
        count = own.count;
        windows->has_pauses |= pauses;
        windows->never_open[rank] = pauses && !own.count;
        any_open |= !windows->never_open[rank];
        if (own.count)
            rs_require(rs_spans_intersect(&windows->parts, &own));
    }
    windows->program_count = alike && any_open ? count : 0;
    if (windows->has_pauses && !windows->program_count && (!any_open || !windows->parts.count))
        windows->state = RS_NEVER_OPEN;
    rs_vector_free(&own);
    rs_scanner_free(&rows);
}

/* From the process's first kernel to its last. */
static void add_computing(const struct rs_trace *trace, size_t process, struct rs_span *computing,
                          rs_status *status) {
    const int64_t *offsets = trace->offsets[rs_table_kernels] + process;
    struct rs_rows row = {0};
    for (int side = 0; side < 2 && offsets[0] < offsets[1] && *status == RS_OK; side++) {
        *status = rs_trace_read_slice(trace, rs_table_kernels, offsets[side] - side, 1,
                                      RS_SPAN_BITS, &row);
        if (*status == RS_OK) {
            computing->start = RS_MIN(computing->start, rs_rows_span(&row, 0).start);
            computing->end = RS_MAX(computing->end, rs_rows_span(&row, 0).end);
        }
    }
    rs_rows_free(&row);
}

/* Each span reaches RS_LEAST_UNDISTORTED_NS beyond its end. */
static rs_spans find_distortion(const struct rs_trace *trace, struct rs_span *computing,
                                rs_status *status) {
    const enum rs_table_id tables[] = {rs_table_counters, rs_table_pc_samples};
    rs_spans spans = {0};
    for (size_t i = 0; i < RS_COUNT_OF(tables); i++) {
        struct rs_scanner rows = rs_scanner_of(trace, tables[i], RS_SPAN_BITS, status);
        for (size_t process = 0; process < trace->process_count; process++) {
            size_t before = spans.count;
            RS_SCAN (&rows, process) {
                struct rs_span span = rs_scanner_span(&rows);
                if (spans.count == before || span.start > RS_LAST(&spans)->end)
                    RS_PUSH(&spans, span);
                RS_LAST(&spans)->end =
                    RS_MAX(RS_LAST(&spans)->end, span.end + RS_LEAST_UNDISTORTED_NS);
            }
            if (spans.count > before)
                add_computing(trace, process, computing, status);
        }
        rs_scanner_free(&rows);
    }
    rs_spans_merge(&spans);
    return spans;
}

/* What is calm only because no kernel runs yet, or any more, is of no use. */
static void keep_calm_time(const rs_spans *distorted, struct rs_span computing,
                           struct rs_windows *windows) {
    rs_spans calm = {0};
    int64_t since_ns = RS_ALL_TIME.start;
    for (size_t i = 0; i <= distorted->count; i++) {
        struct rs_span next = i < distorted->count
                                  ? distorted->items[i]
                                  : (struct rs_span){RS_ALL_TIME.end, RS_ALL_TIME.end};
        struct rs_span between = {since_ns, next.start};
        if (rs_span_length(rs_span_clip(between, computing)) >= RS_LEAST_UNDISTORTED_NS)
            RS_PUSH(&calm, between);
        windows->distorted_ns += RS_MAX(rs_span_length(next) - RS_LEAST_UNDISTORTED_NS, 0);
        since_ns = next.end;
    }
    rs_require(rs_spans_intersect(&calm, &windows->parts));
    if (calm.count) {
        rs_vector_free(&windows->parts);
        windows->parts = calm;
        windows->program_count = 0;
    } else {
        rs_vector_free(&calm);
        windows->state = RS_ALL_DISTORTED;
    }
}

rs_status rs_windows_read(const struct rs_trace *trace, struct rs_windows *windows) {
    *windows = (struct rs_windows){.never_open = RS_NEW(bool, trace->rank_count)};
    rs_status status = RS_OK;
    struct rs_span computing = {RS_ALL_TIME.end, RS_ALL_TIME.start};
    find_common_time(trace, windows, &status);
    rs_spans distorted = find_distortion(trace, &computing, &status);
    if (distorted.count && windows->state == RS_COMPARABLE)
        keep_calm_time(&distorted, computing, windows);
    rs_vector_free(&distorted);
    if (windows->program_count || windows->state == RS_NEVER_OPEN ||
        (windows->parts.count &&
         rs_span_length(*windows->parts.items) == rs_span_length(RS_ALL_TIME)))
        windows->parts.count = 0;
    if (windows->parts.count)
        windows->run = estimate_run(trace, &status);
    return status;
}

struct rs_span rs_windows_choose(struct rs_windows *windows, size_t number, struct rs_span wanted) {
    int64_t most_ns = -1;
    windows->chosen = number;
    for (size_t i = 0; !number && i < windows->parts.count; i++) {
        int64_t length_ns =
            rs_windows_length(windows, rs_span_clip(windows->parts.items[i], wanted));
        windows->chosen = length_ns > most_ns ? i + 1 : windows->chosen;
        most_ns = RS_MAX(most_ns, length_ns);
    }
    return windows->chosen ? windows->parts.items[windows->chosen - 1] : RS_ALL_TIME;
}

void rs_windows_free(struct rs_windows *windows) {
    rs_vector_free(&windows->parts);
    free(windows->never_open);
}
