/* The half of a scan that takes in single records. One thread. */
#pragma once

#include "format/scan.h"

struct rs_spool_scanner {
    struct rs_scan *scan;
    struct rs_catalog *catalog;
    struct rs_extent block;  /* that the records come from */
    struct rs_map open_rows; /* keys of the heartbeat's rows; a row that turns up loses its key */
    rs_bytes scratch;
};

/* Whether a clock can have read this. Sums and differences of two such cannot overflow. */
static inline bool rs_is_reading(int64_t value) {
    return value >= 0 && value < INT64_C(1) << 62;
}

/* The same for an open row and for the finished one. */
uint64_t rs_row_key(const struct rs_record *record);

rs_status rs_spool_scanner_add(struct rs_spool_scanner *scanner, const struct rs_record *record);
rs_status rs_spool_scanner_add_pair(struct rs_spool_scanner *scanner,
                                    struct rs_clock_pair_record pair);

/* A new local number for the text, once the spool's own are all defined; -1 when out of memory. */
int32_t rs_spool_scanner_string(struct rs_spool_scanner *scanner, const char *text);
