/* Writes one imported process's spool, so that the job's own writer can align, sort and verify it.
 * Its ticks are nanoseconds. A failure is kept until the end. One thread. */
#pragma once

#include "base/set.h"
#include "base/spans.h"
#include "format/spool.h"

#include <stdio.h>

/* Only the first two need be set. */
struct rs_spool_writer {
    char *path;
    int32_t last_cpu_use; /* as in /processes */
    int error;            /* the first errno */
    struct rs_span time;  /* of the rows; empty before the first */
    int64_t rows[RS_TABLE_COUNT];

    int32_t string_count, frame_count;
    struct rs_progress progress;
    int64_t size;
    struct rs_set strings, frames; /* the last so many of each */
    rs_bytes definitions, records;
};

int32_t rs_spool_string(struct rs_spool_writer *spool, const char *text);
int32_t rs_spool_frame(struct rs_spool_writer *spool, struct rs_frame_record frame);
void rs_spool_attribute(struct rs_spool_writer *spool, const char *name, const char *value);

/* A record that is no row. `members` may be NULL. */
void rs_spool_define(struct rs_spool_writer *spool, unsigned type, const void *record, size_t size,
                     const int32_t *members, size_t member_count);

/* Whether a spool can hold a row with those times. */
bool rs_spool_takes(struct rs_span span);

/* Leaves out a row that it cannot hold. */
void rs_spool_row(struct rs_spool_writer *spool, enum rs_table_id table, const void *record,
                  size_t size);
#define RS_SPOOL_ROW(spool, table, record) \
    rs_spool_row(spool, rs_table_##table, (const struct rs_##table##_record *){record}, \
                 sizeof(struct rs_##table##_record))

/* Writes or reads a part of any file. A failure counts as the spool's. */
void rs_spool_transfer(struct rs_spool_writer *spool, const char *path, void *bytes, size_t size,
                       int64_t offset, bool writes);

/* Extends `time`. */
void rs_spool_cover(struct rs_spool_writer *spool, struct rs_span span);

/* Writes what it holds, and gives up its memory. It can be used again. */
void rs_spool_rest(struct rs_spool_writer *spool);

/* Visits the rows of one table that it has so far. */
void rs_spool_revisit(struct rs_spool_writer *spool, enum rs_table_id table,
                      void (*visit)(void *context, const void *record), void *context);

/* The wall clock is `wall_offset_ns` ahead of its ticks. */
rs_status rs_spool_end(struct rs_spool_writer *spool, int64_t wall_offset_ns, bool is_cut_short);
