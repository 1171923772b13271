/* Streams one table's rows of a partition, as the file holds them: by process, sorted by start,
 * with job-wide numbers and times. One thread.
 *
 * Spool blocks are loaded in the order of their earliest rows and merged, so memory holds only the
 * blocks that overlap in time. */
#pragma once

#include "format/block.h"
#include "store/write/partition.h"

struct rs_run {
    int64_t *rows, *next, *end;
};

struct rs_cursor {
    const struct rs_partition *partition;
    enum rs_table_id table;
    uint32_t durations; /* a bit for each column that is one */
    size_t process;     /* in the partition; that of the last row given */
    size_t next_process, next_extent;
    int file;
    rs_extents extents; /* the process's, with first_start on the common clock */
    struct rs_block block;
    RS_VECTOR(struct rs_run) runs;
    struct rs_run *current; /* may give rows until they pass `limit_ns` */
    int64_t limit_ns;
};

void rs_cursor_open(const struct rs_partition *partition, enum rs_table_id table,
                    struct rs_cursor *cursor);

/* `*row` has a value per column and is valid until the next call; it is NULL at the end. */
rs_status rs_cursor_next(struct rs_cursor *cursor, const int64_t **row);

/* Also takes the next rows, as far as they lie directly behind that one. Returns their number. */
int64_t rs_cursor_take_following(struct rs_cursor *cursor, int64_t most);

void rs_cursor_close(struct rs_cursor *cursor);
