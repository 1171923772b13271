#include "analysis/import/common/spool_writer.h"

#include "analysis/support/allocation.h"
#include "format/block.h"
#include "format/heartbeat.h"
#include "format/packing.h"
#include "format/scan_records.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { BLOCK_BYTES = 128 << 10, LONGEST_STRING = 16 << 10, MOST_STRINGS = 1 << 20 };

/* The head takes two segments, so the ring is never reached. */
#define SEGMENT_BYTES (512 * RS_GIB)

/* No descriptor is kept, since thousands of spools may be unfinished at once. */
void rs_spool_transfer(struct rs_spool_writer *spool, const char *path, void *bytes, size_t size,
                       int64_t offset, bool writes) {
    errno = EIO; /* for a file that ends early */
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    bool ok = file >= 0;
    for (char *at = bytes; ok && size;) {
        ssize_t done = writes ? pwrite(file, at, size, offset) : pread(file, at, size, offset);
        ok = done > 0;
        if (ok) {
            at += done;
            offset += done;
            size -= (size_t)done;
        }
    }
    if (((file >= 0 && close(file) != 0) || !ok) && !spool->error)
        spool->error = errno;
}

static void write_at(struct rs_spool_writer *spool, void *bytes, size_t size, int64_t offset) {
    rs_spool_transfer(spool, spool->path, bytes, size, offset, true);
}

static void write_block(struct rs_spool_writer *spool, rs_bytes *records) {
    if (!records->count)
        return;
    bool defines = records == &spool->definitions;
    struct rs_block_header *block =
        rs_non_null(malloc(sizeof *block + RS_PACKED_MOST(records->count)));
    *block = (struct rs_block_header){.before = spool->progress,
                                      .size = (uint32_t)records->count,
                                      .thread = defines ? RS_BLOCK_OF_DEFINITIONS : 0};
    int64_t weight = 0;
    block->packed_size =
        (uint32_t)rs_pack(records->items, records->count, (unsigned char *)(block + 1), &weight);
    block->checksum = rs_block_checksum(block, block + 1);
    write_at(spool, block, sizeof *block + block->packed_size, RS_HEAD_OFFSET + spool->size);
    spool->size += (int64_t)sizeof *block + block->packed_size;
    spool->progress.definition_blocks += defines;
    spool->progress.blocks += !defines;
    spool->progress.weight += defines ? 0 : weight;
    records->count = 0;
    free(block);
}

static void append(struct rs_spool_writer *spool, rs_bytes *records, unsigned type,
                   const void *record, size_t size, const void *more, size_t more_size) {
    uint32_t whole = (uint32_t)(size + more_size);
    unsigned char header[] = {(unsigned char)type, (unsigned char)RS_MIN(whole, RS_RECORD_LONG)};
    rs_require(rs_bytes_append(records, header, sizeof header));
    if (whole >= RS_RECORD_LONG)
        rs_require(rs_bytes_append(records, &whole, sizeof whole));
    rs_require(rs_bytes_append(records, record, size));
    if (more_size)
        rs_require(rs_bytes_append(records, more, more_size));
    if (records->count >= BLOCK_BYTES)
        write_block(spool, records);
}

void rs_spool_define(struct rs_spool_writer *spool, unsigned type, const void *record, size_t size,
                     const int32_t *members, size_t member_count) {
    append(spool, &spool->definitions, type, record, size, members, member_count * sizeof *members);
}

/* Its number among all that `count` has counted, of which the set holds the last. */
static int32_t number_in(struct rs_set *set, int32_t *count, const void *bytes, size_t size,
                         bool *is_new) {
    size_t known = rs_set_count(set);
    int64_t member = rs_set_add(set, bytes, size);
    rs_require(member < 0 ? RS_FAILED : RS_OK);
    *is_new = (size_t)member == known;
    int32_t number = *count - (int32_t)known + (int32_t)member;
    *count += *is_new;
    return number;
}

int32_t rs_spool_string(struct rs_spool_writer *spool, const char *text) {
    size_t length = strnlen(text, LONGEST_STRING);
    if (!length)
        return 0;
    if (spool->string_count >= MOST_STRINGS && rs_set_find(&spool->strings, text, length) < 0)
        length = strlen(text = "(one of over a million names)");
    bool is_new;
    int32_t number = 1 + number_in(&spool->strings, &spool->string_count, text, length, &is_new);
    if (is_new)
        append(spool, &spool->definitions, RS_RECORD_STRING, &number, sizeof number, text, length);
    return number;
}

int32_t rs_spool_frame(struct rs_spool_writer *spool, struct rs_frame_record frame) {
    bool is_new;
    int32_t number = number_in(&spool->frames, &spool->frame_count, &frame, sizeof frame, &is_new);
    if (is_new)
        rs_spool_define(spool, RS_RECORD_FRAME, &frame, sizeof frame, NULL, 0);
    return number;
}

void rs_spool_attribute(struct rs_spool_writer *spool, const char *name, const char *value) {
    struct rs_attribute_record attribute = {.name = rs_spool_string(spool, name)};
    attribute.value = rs_spool_string(spool, value);
    rs_spool_define(spool, RS_RECORD_ATTRIBUTE, &attribute, sizeof attribute, NULL, 0);
}

bool rs_spool_takes(struct rs_span span) {
    return rs_is_reading(span.start) && span.end >= span.start && span.end < INT64_MAX / 2 - 1;
}

void rs_spool_cover(struct rs_spool_writer *spool, struct rs_span span) {
    if (!rs_spool_takes(span))
        return;
    spool->time.start = spool->time.end ? RS_MIN(spool->time.start, span.start) : span.start;
    spool->time.end = RS_MAX(spool->time.end, RS_MAX(span.end, span.start + 1));
}

void rs_spool_row(struct rs_spool_writer *spool, enum rs_table_id table, const void *record,
                  size_t size) {
    struct rs_span span;
    memcpy(&span, record, sizeof span);
    span.end += span.start;
    if (!rs_spool_takes(span))
        return;
    rs_spool_cover(spool, span);
    spool->rows[table]++;
    append(spool, &spool->records, table, record, size, NULL, 0);
}

void rs_spool_rest(struct rs_spool_writer *spool) {
    write_block(spool, &spool->definitions);
    write_block(spool, &spool->records);
    rs_vector_free(&spool->definitions);
    rs_vector_free(&spool->records);
    rs_set_free(&spool->strings);
    rs_set_free(&spool->frames);
}

void rs_spool_revisit(struct rs_spool_writer *spool, enum rs_table_id table,
                      void (*visit)(void *context, const void *record), void *context) {
    write_block(spool, &spool->records);
    int file = open(spool->path, O_RDONLY | O_CLOEXEC);
    struct rs_block block = {0};
    for (int64_t offset = RS_HEAD_OFFSET, end = offset + spool->size; offset < end && !spool->error;
         offset += (int64_t)sizeof block.header + block.header.packed_size) {
        if (rs_block_read(file, offset, end, &block) != RS_OK || block.state != RS_BLOCK_WHOLE) {
            spool->error = EIO;
            break;
        }
        const unsigned char *at = block.records.items, *last = at + block.records.count;
        for (struct rs_record record; rs_record_next(&at, last, &record);)
            if (record.type == table)
                visit(context, record.content);
    }
    rs_block_free(&block);
    if (file >= 0)
        close(file);
}

rs_status rs_spool_end(struct rs_spool_writer *spool, int64_t wall_offset_ns, bool is_cut_short) {
    struct rs_span time = {spool->time.start, RS_MAX(spool->time.end, 1)};
    const struct rs_clock_pair_record pairs[] = {
        {time.start, time.start, RS_PAIR_MONOTONIC},
        {time.end, time.end, RS_PAIR_MONOTONIC},
        {time.start, time.start + wall_offset_ns, RS_PAIR_WALL}};
    for (size_t i = 0; i < RS_COUNT_OF(pairs); i++)
        rs_spool_define(spool, RS_RECORD_CLOCK_PAIR, &pairs[i], sizeof pairs[i], NULL, 0);
    rs_spool_rest(spool);
    struct rs_heartbeat beat = {.serial = 1,
                                .progress = spool->progress,
                                .life = is_cut_short ? RS_LIFE_RECORDING : RS_LIFE_ENDED,
                                .cpu_use = spool->last_cpu_use,
                                .pairs[RS_PAIR_MONOTONIC] = pairs[1]};
    beat.checksum = rs_heartbeat_checksum(&beat);
    write_at(spool, &beat, rs_heartbeat_size(&beat), rs_heartbeat_offset(beat.serial));
    write_at(spool, &(struct rs_spool_header){RS_SPOOL_MAGIC, RS_SPOOL_VERSION, SEGMENT_BYTES},
             sizeof(struct rs_spool_header), 0);
    return spool->error ? rs_fail("cannot write %s: %s", spool->path, strerror(spool->error))
                        : RS_OK;
}
