#include "analysis/trace/scanner.h"

#include "analysis/support/allocation.h"
#include "analysis/support/background_task.h"

/* Few enough to stay in the CPU's cache. HDF5 keeps the chunk that they come from. */
enum { SLICE_ROWS = 8192 };
/* A chunk's worth, so that the other thread has as much to inflate for each. */
enum { AHEAD_ROWS = 65536 };

struct rs_read_ahead {
    struct rs_background_task task;
    struct rs_scanner scanner; /* of the next slice */
    rs_status status;
};

/* One row again, so that the reader sees the order across the border too. */
static rs_status read_slice(struct rs_scanner *scanner, int64_t most_rows) {
    scanner->first = RS_MAX(scanner->next - 1, 0);
    int64_t count = RS_MIN(scanner->trace->row_count[scanner->table] - scanner->first, most_rows);
    return rs_trace_read_slice(scanner->trace, scanner->table, scanner->first, count,
                               scanner->columns, &scanner->rows);
}

static void *read_ahead(void *argument) {
    struct rs_read_ahead *ahead = argument;
    ahead->status = read_slice(&ahead->scanner, AHEAD_ROWS);
    return NULL;
}

/* A slice that has failed is read again, for the reason. */
static bool take_read_ahead(struct rs_scanner *scanner) {
    struct rs_read_ahead *ahead = scanner->ahead;
    rs_background_task_await(&ahead->task);
    if (ahead->status != RS_OK || scanner->next < ahead->scanner.next ||
        scanner->next >= ahead->scanner.first + (int64_t)ahead->scanner.rows.count)
        return false;
    struct rs_rows spare = scanner->rows;
    scanner->rows = ahead->scanner.rows;
    scanner->first = ahead->scanner.first;
    ahead->scanner.rows = spare;
    ahead->status = RS_FAILED;
    return true;
}

bool rs_scanner_fill(struct rs_scanner *scanner) {
    struct rs_read_ahead *ahead = scanner->ahead;
    if (*scanner->status == RS_OK && !(ahead && take_read_ahead(scanner)))
        *scanner->status = read_slice(scanner, SLICE_ROWS);
    if (*scanner->status != RS_OK) {
        scanner->rows.count = 0;
        return false;
    }
    int64_t end = scanner->first + (int64_t)scanner->rows.count;
    if (ahead && end < scanner->trace->row_count[scanner->table]) {
        ahead->scanner.next = end;
        rs_background_task_start(&ahead->task, read_ahead, ahead);
    }
    return true;
}

void rs_scanner_read_ahead(struct rs_scanner *scanner) {
    struct rs_read_ahead *ahead = RS_NEW(struct rs_read_ahead, 1);
    ahead->scanner = rs_scanner_of(scanner->trace, scanner->table, scanner->columns, NULL);
    scanner->ahead = ahead;
}

void rs_scanner_free(struct rs_scanner *scanner) {
    if (scanner->ahead) {
        rs_background_task_await(&scanner->ahead->task);
        rs_rows_free(&scanner->ahead->scanner.rows);
        free(scanner->ahead);
        scanner->ahead = NULL;
    }
    rs_rows_free(&scanner->rows);
}
