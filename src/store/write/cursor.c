#include "store/write/cursor.h"

#include "store/write/nccl_members.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

void rs_cursor_open(const struct rs_partition *partition, enum rs_table_id table,
                    struct rs_cursor *cursor) {
    *cursor = (struct rs_cursor){.partition = partition, .table = table, .file = -1};
    for (size_t i = 0; i < rs_tables[table].column_count; i++)
        cursor->durations |= (uint32_t)(rs_tables[table].columns[i].role == RS_ROLE_DURATION) << i;
}

RS_INLINE int64_t common_time(const struct rs_cursor *cursor, const struct rs_extent *extent,
                              int64_t recorded) {
    const struct rs_process *process = &cursor->partition->processes[cursor->process];
    if (rs_tables[cursor->table].time_source == RS_TIME_GPU)
        recorded = rs_gpu_time_map(&process->gpu_time, recorded, extent->delivered_ticks);
    return rs_partition_time(cursor->partition, process, recorded);
}

#define EACH_ROW(row, run, width) \
    for (int64_t * (row) = (run)->rows; (row) < (run)->end; (row) += (width))

/* Through its end, so that what ended in order still does. */
RS_INLINE int64_t common_duration(const struct rs_cursor *cursor, const struct rs_extent *extent,
                                  int64_t recorded_start, int64_t start, int64_t recorded) {
    if (recorded <= 0)
        return 0;
    int64_t end =
        common_time(cursor, extent, (int64_t)((uint64_t)recorded_start + (uint64_t)recorded));
    return RS_MAX(end - start, 0);
}

static void translate_times(const struct rs_cursor *cursor, const struct rs_extent *extent,
                            const struct rs_run *run) {
    const size_t width = rs_tables[cursor->table].column_count;
    EACH_ROW (row, run, width) {
        int64_t recorded_start = row[RS_COLUMN_START];
        int64_t start = row[RS_COLUMN_START] = common_time(cursor, extent, recorded_start);
        for (uint32_t left = cursor->durations; left; left &= left - 1) {
            int64_t *duration = row + __builtin_ctz(left);
            *duration = common_duration(cursor, extent, recorded_start, start, *duration);
        }
    }
}

static void translate_numbers(const struct rs_cursor *cursor, const struct rs_run *run) {
    const struct rs_table *table = &rs_tables[cursor->table];
    const struct rs_scan *scan = &cursor->partition->processes[cursor->process].scan;
    const size_t width = table->column_count;
    for (size_t i = 0; i < width; i++) {
        enum rs_role role = table->columns[i].role;
        enum rs_definition kind = role == RS_ROLE_STRING  ? RS_DEFINE_STRING
                                  : role == RS_ROLE_COMM  ? RS_DEFINE_COMMUNICATOR
                                  : role == RS_ROLE_GPU   ? RS_DEFINE_GPU
                                  : role == RS_ROLE_SITE  ? RS_DEFINE_SITE
                                  : role == RS_ROLE_FRAME ? RS_DEFINE_FRAME
                                                          : RS_DEFINITION_KINDS;
        if (role == RS_ROLE_COMM && cursor->table == rs_table_nccl)
            EACH_ROW (row, run, width)
                rs_nccl_members_translate(cursor->partition, scan, row);
        else if (kind != RS_DEFINITION_KINDS)
            EACH_ROW (row, run, width)
                row[i] = rs_partition_number_of(cursor->partition, scan, kind, row[i]);
    }
}

static int by_start(const void *left, const void *right) {
    return RS_COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* NULL on failure. */
static const rs_bytes *read_records(struct rs_cursor *cursor, const struct rs_extent *extent) {
    const struct rs_scan *scan = &cursor->partition->processes[cursor->process].scan;
    if (extent->offset == RS_EXTENT_ADDED)
        return &scan->added;
    if (rs_block_read(cursor->file, extent->offset, INT64_MAX, &cursor->block) != RS_OK)
        rs_failure_set("cannot read %s: %s", scan->path, rs_failure());
    else if (cursor->block.state != RS_BLOCK_WHOLE ||
             cursor->block.header.ticks != extent->delivered_ticks)
        rs_failure_set("%s has changed while it was being read", scan->path);
    else
        return &cursor->block.records;
    return NULL;
}

static rs_status load_run(struct rs_cursor *cursor, const struct rs_extent *extent,
                          struct rs_run *run) {
    const rs_bytes *records = read_records(cursor, extent);
    if (!records)
        return RS_FAILED;
    const struct rs_table *table = &rs_tables[cursor->table];
    const size_t width = table->column_count;
    int64_t *rows = reallocarray(NULL, extent->rows * width, sizeof *rows);
    if (!rows)
        return rs_fail_memory();
    int64_t *row = rows, *rows_end = rows + extent->rows * width;
    const unsigned char *at = records->items, *end = at + records->count;
    for (struct rs_record record; row < rows_end && rs_record_next(&at, end, &record);) {
        if (record.type == cursor->table) {
            rs_record_unpack(table, record.content, record.size, extent->thread, row);
            row += width;
        }
    }
    if (row < rows_end) {
        free(rows);
        return rs_fail("a spool has changed while it was being read");
    }
    *run = (struct rs_run){rows, rows, rows_end};
    translate_times(cursor, extent, run);
    translate_numbers(cursor, run);
    for (row = rows + width; row < rows_end && *(row - width) <= *row;)
        row += width;
    if (row < rows_end)
        qsort(rows, extent->rows, width * sizeof *rows, by_start);
    return RS_OK;
}

static int by_first_start(const struct rs_extent *a, const struct rs_extent *b) {
    return a->first_start != b->first_start ? RS_COMPARE(a->first_start, b->first_start)
                                            : RS_COMPARE(a->offset, b->offset);
}

static void close_file(struct rs_cursor *cursor) {
    if (cursor->file >= 0)
        close(cursor->file);
    cursor->file = -1;
}

static rs_status begin_process(struct rs_cursor *cursor) {
    cursor->process = cursor->next_process++;
    const struct rs_process *process = &cursor->partition->processes[cursor->process];
    cursor->extents.count = cursor->next_extent = 0;
    close_file(cursor);
    if (!process->scan.rows[cursor->table])
        return RS_OK;
    cursor->file = open(process->scan.path, O_RDONLY | O_CLOEXEC);
    if (cursor->file < 0)
        return rs_fail("cannot read %s: %s", process->scan.path, strerror(errno));

    /* Across a step of the wall clock, the least time recorded need not be the earliest. */
    bool stepped =
        rs_tables[cursor->table].time_source == RS_TIME_GPU && process->gpu_time.eras.count > 1;
    RS_VECTOR_EACH (recorded, &process->scan.extents[cursor->table]) {
        struct rs_extent extent = *recorded;
        struct rs_run run = {0};
        if (stepped && load_run(cursor, &extent, &run) != RS_OK)
            return RS_FAILED;
        extent.first_start =
            run.rows ? *run.rows : common_time(cursor, &extent, extent.first_start);
        free(run.rows);
        if (rs_vector_push(&cursor->extents, extent) != RS_OK)
            return RS_FAILED;
    }
    rs_vector_sort(&cursor->extents, by_first_start);
    return RS_OK;
}

/* Picks the run with the earliest row, and how far it may go before another's turn. */
static void choose_run(struct rs_cursor *cursor) {
    cursor->current = NULL;
    cursor->limit_ns = cursor->next_extent < cursor->extents.count
                           ? cursor->extents.items[cursor->next_extent].first_start
                           : INT64_MAX;
    size_t kept = 0;
    RS_VECTOR_EACH (run, &cursor->runs) {
        if (run->next == run->end)
            free(run->rows);
        else
            cursor->runs.items[kept++] = *run;
    }
    cursor->runs.count = kept;
    RS_VECTOR_EACH (run, &cursor->runs) {
        struct rs_run *later = run;
        if (!cursor->current || *run->next < *cursor->current->next) {
            later = cursor->current;
            cursor->current = run;
        }
        if (later)
            cursor->limit_ns = RS_MIN(cursor->limit_ns, *later->next);
    }
}

static bool can_give(const struct rs_cursor *cursor) {
    const struct rs_run *run = cursor->current;
    return run && run->next < run->end && *run->next <= cursor->limit_ns;
}

rs_status rs_cursor_next(struct rs_cursor *cursor, const int64_t **row) {
    while (!can_give(cursor)) {
        choose_run(cursor);
        if (can_give(cursor))
            break;
        cursor->current = NULL;
        if (cursor->next_extent < cursor->extents.count) {
            if (rs_vector_reserve(&cursor->runs, cursor->runs.count + 1) != RS_OK ||
                load_run(cursor, &cursor->extents.items[cursor->next_extent++],
                         &cursor->runs.items[cursor->runs.count]) != RS_OK)
                return RS_FAILED;
            cursor->runs.count++;
        } else if (cursor->next_process == cursor->partition->count) {
            *row = NULL;
            return RS_OK;
        } else if (begin_process(cursor) != RS_OK) {
            return RS_FAILED;
        }
    }
    *row = cursor->current->next;
    cursor->current->next += rs_tables[cursor->table].column_count;
    return RS_OK;
}

int64_t rs_cursor_take_following(struct rs_cursor *cursor, int64_t most) {
    int64_t count = 0;
    for (; count < most && can_give(cursor); count++)
        cursor->current->next += rs_tables[cursor->table].column_count;
    return count;
}

void rs_cursor_close(struct rs_cursor *cursor) {
    close_file(cursor);
    RS_VECTOR_EACH (run, &cursor->runs)
        free(run->rows);
    rs_vector_free(&cursor->runs);
    rs_block_free(&cursor->block);
    rs_vector_free(&cursor->extents);
}
