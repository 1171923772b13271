#include "store/read/check.h"

#include "base/numbers.h"

#include <inttypes.h>

/* GPU times may lie a little outside the host's first and last clock readings. */
#define TIME_SLACK_NS RS_SECOND

static rs_status check_descriptions(const struct rs_trace *trace) {
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT; table++)
        for (size_t i = 0; i < rs_tables[table].column_count; i++)
            if (!rs_trace_is_described(trace, table, i))
                return rs_fail("/%s/%s lacks its unit or description", rs_tables[table].name,
                               rs_tables[table].columns[i].name);
    return RS_OK;
}

static rs_status check_job_tables(const struct rs_trace *trace) {
    for (size_t row = 0; row < trace->process_count; row++) {
        int64_t coverage = RS_JOB(trace, processes, coverage)[row];
        if (trace->complete && coverage != RS_COVERAGE_WHOLE)
            return rs_fail("/processes: row %zu is not whole, yet the file is marked complete",
                           row);
    }
    for (int64_t a = 0; a < trace->row_count[rs_table_gpus]; a++)
        for (int64_t b = 0; b < a; b++)
            if (RS_JOB(trace, gpus, uuid)[a] == RS_JOB(trace, gpus, uuid)[b])
                return rs_fail("/gpus: rows %" PRId64 " and %" PRId64 " have one UUID", b, a);
    return RS_OK;
}

static rs_status check_losses(const struct rs_trace *trace, size_t process,
                              const struct rs_rows *gaps) {
    uint64_t dropped = 0, invalid = 0;
    for (size_t i = 0; i < gaps->count; i++) {
        dropped += (uint64_t)gaps->column[rs_gaps_dropped][i];
        invalid += (uint64_t)gaps->column[rs_gaps_invalid][i];
    }
    if (dropped != (uint64_t)RS_JOB(trace, processes, dropped)[process] ||
        invalid != (uint64_t)RS_JOB(trace, processes, invalid)[process])
        return rs_fail("/gaps and /processes disagree on what process %zu lost", process);
    return RS_OK;
}

static rs_status check_rows(const struct rs_trace *trace, enum rs_table_id table, size_t process,
                            const struct rs_rows *rows) {
    int64_t first_ns = RS_JOB(trace, processes, first_time)[process];
    int64_t last_ns = RS_JOB(trace, processes, last_time)[process];
    for (size_t i = 0; i < rows->count; i++) {
        int64_t start = rows->column[RS_COLUMN_START][i];
        int64_t duration = rows->column[RS_COLUMN_DURATION][i];
        const char *fault = NULL;
        if (start + TIME_SLACK_NS < first_ns || start + duration - TIME_SLACK_NS > last_ns)
            fault = "lies outside its process's recording";
        else if (table == rs_table_mpi &&
                 (rows->column[rs_mpi_count][i] < 1 || rows->column[rs_mpi_outside][i] > duration))
            fault = "has an impossible count or outside time";
        if (fault)
            return rs_fail("/%s: row %" PRId64 " %s", rs_tables[table].name,
                           trace->offsets[table][process] + (int64_t)i, fault);
    }
    return table == rs_table_gaps ? check_losses(trace, process, rows) : RS_OK;
}

rs_status rs_trace_check(const struct rs_trace *trace) {
    rs_status status = rs_trace_damaged(trace, check_descriptions(trace));
    if (status == RS_OK)
        status = rs_trace_damaged(trace, check_job_tables(trace));
    struct rs_rows rows = {0};
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT; table++) {
        if (rs_tables[table].layout != RS_LAYOUT_PROCESS)
            continue;
        for (size_t process = 0; process < trace->process_count && status == RS_OK; process++) {
            status = rs_trace_read(trace, table, process, RS_ALL_BITS, &rows);
            if (status == RS_OK)
                status = rs_trace_damaged(trace, check_rows(trace, table, process, &rows));
        }
    }
    rs_rows_free(&rows);
    return status;
}
