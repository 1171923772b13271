/* Walks one table's rows, process by process, in bounded memory. It reads ahead across processes,
 * since a read per rank and column would cost more than the data. One thread. */
#pragma once

#include "store/read/reader.h"

struct rs_scanner {
    const struct rs_trace *trace;
    enum rs_table_id table;
    uint32_t columns;
    rs_status *status; /* set when a read fails; the rows then end */

    struct rs_rows rows;
    int64_t first;               /* the row that `rows` begins with */
    int64_t next, end;           /* of the current process */
    struct rs_read_ahead *ahead; /* or NULL */
};

static inline struct rs_scanner rs_scanner_of(const struct rs_trace *trace, enum rs_table_id table,
                                              uint32_t columns, rs_status *status) {
    return (struct rs_scanner){
        .trace = trace, .table = table, .columns = columns, .status = status};
}

/* From now on another thread reads the rows that follow. That suits a pass through all processes in
 * order, during which nothing but slices is read from any trace. */
void rs_scanner_read_ahead(struct rs_scanner *scanner);

void rs_scanner_free(struct rs_scanner *scanner);

static inline void rs_scanner_seek(struct rs_scanner *scanner, size_t process) {
    scanner->next = scanner->trace->offsets[scanner->table][process];
    scanner->end = scanner->trace->offsets[scanner->table][process + 1];
}

bool rs_scanner_fill(struct rs_scanner *scanner);

/* Whether the process has a current row. The caller moves on with `next++`. */
static inline bool rs_scanner_has(struct rs_scanner *scanner) {
    return scanner->next < scanner->end &&
           ((uint64_t)(scanner->next - scanner->first) < scanner->rows.count ||
            rs_scanner_fill(scanner));
}

static inline int64_t rs_scanner_get(const struct rs_scanner *scanner, int column) {
    return scanner->rows.column[column][scanner->next - scanner->first];
}

static inline struct rs_span rs_scanner_span(const struct rs_scanner *scanner) {
    return rs_rows_span(&scanner->rows, (size_t)(scanner->next - scanner->first));
}

/* Of the scanners with a row, the one whose row starts first; in a tie the first. Or NULL. */
static inline struct rs_scanner *rs_scanner_earliest(struct rs_scanner *scanners, size_t count) {
    struct rs_scanner *earliest = NULL;
    int64_t start = INT64_MAX;
    for (struct rs_scanner *each = scanners; each < scanners + count; each++) {
        if (rs_scanner_has(each) && rs_scanner_get(each, RS_COLUMN_START) < start) {
            start = rs_scanner_get(each, RS_COLUMN_START);
            earliest = each;
        }
    }
    return earliest;
}

#define RS_SCAN(scanner, process) \
    for (rs_scanner_seek(scanner, process); rs_scanner_has(scanner); (scanner)->next++)
