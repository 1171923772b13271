/* Reads a trace. Every value that it hands out is in range for its column's role, so callers may
 * index with it and add times without checking. One thread, except where noted. */
#pragma once

#include "base/spans.h"
#include "format/schema.h"

/* Some columns of some rows, widened. A zeroed one is empty; reading into it again reuses it. */
struct rs_rows {
    size_t count;
    int64_t *column[RS_MOST_COLUMNS]; /* valid for the columns last asked for */
    size_t capacity[RS_MOST_COLUMNS];
};

static inline struct rs_span rs_rows_span(const struct rs_rows *rows, size_t row) {
    int64_t start = rows->column[RS_COLUMN_START][row];
    return (struct rs_span){start, start + rows->column[RS_COLUMN_DURATION][row]};
}

/* A set of columns: RS_BIT(rs_mpi_start) | ... */
#define RS_BIT(column) (UINT32_C(1) << (column))
#define RS_SPAN_BITS (RS_BIT(RS_COLUMN_START) | RS_BIT(RS_COLUMN_DURATION))
#define RS_ALL_BITS UINT32_MAX

struct rs_trace {
    const char *path;
    bool complete, is_snapshot;
    bool is_imported, hides_waiting, hides_stages; /* by the attributes of an import */
    int64_t start_unix_ns;

    size_t process_count, rank_count; /* the first processes are the ranks */
    size_t string_count, gpu_count;
    char **strings;
    int64_t row_count[RS_TABLE_COUNT];
    int64_t *offsets[RS_TABLE_COUNT];                        /* of the tables by process */
    struct rs_rows job[RS_TABLE_COUNT];                      /* the other tables, whole */
    int64_t file, datasets[RS_TABLE_COUNT][RS_MOST_COLUMNS]; /* HDF5's ids */
    uint64_t (*sums)[RS_MOST_COLUMNS]; /* if set, by table: each read adds its rs_column_sum() */
};

/* A column of one of the job's own tables: RS_JOB(trace, processes, host)[rank]. */
#define RS_JOB(trace, table, name) ((trace)->job[rs_table_##table].column[rs_##table##_##name])

static inline struct rs_span rs_trace_recording(const struct rs_trace *trace, size_t process) {
    int64_t first = RS_MIN(RS_JOB(trace, processes, first_time)[process], RS_ALL_TIME.end);
    return rs_span_clip((struct rs_span){first, RS_JOB(trace, processes, last_time)[process]},
                        RS_ALL_TIME);
}

static inline int64_t rs_trace_rows_of(const struct rs_trace *trace, enum rs_table_id table,
                                       size_t process) {
    return trace->offsets[table][process + 1] - trace->offsets[table][process];
}

/* From the run's start to the end of the last recording. */
struct rs_span rs_trace_extent(const struct rs_trace *trace);

/* Passes on a failure as the file's damage. */
rs_status rs_trace_damaged(const struct rs_trace *trace, rs_status status);

/* Close the trace after a failure too. `path` must outlive it. */
rs_status rs_trace_open(const char *path, struct rs_trace *trace);
void rs_trace_close(struct rs_trace *trace);

/* The same without the strings, and with /processes alone of the job's own tables. Those others can
 * be large, and rs_trace_read_slice() still reads them. */
rs_status rs_trace_open_bare(const char *path, struct rs_trace *trace);

rs_status rs_trace_read(const struct rs_trace *trace, enum rs_table_id table, size_t process,
                        uint32_t columns, struct rs_rows *rows);

/* `count` rows from `first`, of any processes. Several threads may be in this and the above. */
rs_status rs_trace_read_slice(const struct rs_trace *trace, enum rs_table_id table, int64_t first,
                              int64_t count, uint32_t columns, struct rs_rows *rows);

/* A text attribute of the trace at the path, allocated; NULL if either is missing. */
char *rs_trace_attribute(const char *path, const char *name);
bool rs_trace_has_attribute(const char *path, const char *name, const char *value);

/* Whether something that cannot be told to be a trace lies there. An empty file holds nothing. */
bool rs_is_foreign_file(const char *path);

/* True of any HDF5 file but an exported overview. */
bool rs_may_hold_data(const char *path);

/* Whether the column has its `unit` and `description`. */
bool rs_trace_is_described(const struct rs_trace *trace, enum rs_table_id table, size_t column);

void rs_rows_free(struct rs_rows *rows);
