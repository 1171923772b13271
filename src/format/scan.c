#include "format/scan.h"

#include "format/block.h"
#include "format/heartbeat.h"
#include "format/packing.h"
#include "format/scan_records.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static const char damage[] = "the spool is damaged";
static const char overwriting[] =
    "the spool reached --max-size or its share of the disk, and newer records took their place";

struct loss {
    struct rs_gaps_record gap;
    const char *reason;
};

struct walk {
    struct rs_spool_scanner scanner;
    int file;
    int64_t file_bytes, segment_bytes;
    struct rs_heartbeat beat;
    struct rs_block block;

    struct rs_progress found; /* `blocks` is past the last block of rows */
    int64_t last_rows_ticks;
    bool entering_ring;
    RS_VECTOR(struct loss) losses;
};

static rs_status note_loss(struct walk *walk, int64_t weight, int64_t end_ticks,
                           enum rs_gap_kind kind, const char *reason) {
    int64_t start = RS_MIN(walk->last_rows_ticks, end_ticks);
    struct rs_gaps_record gap = {
        .start = start, .duration = end_ticks - start, .dropped = weight, .kind = (int8_t)kind};
    return rs_vector_push(&walk->losses, (struct loss){gap, reason});
}

/* False for a block from an earlier lap of the ring, and for one whose definitions are lost. */
static bool follows(const struct walk *walk, const struct rs_block_header *header) {
    const struct rs_progress *before = &header->before;
    if (!rs_is_reading(header->ticks) || !rs_is_reading(before->weight) ||
        !rs_is_reading(before->blocks))
        return false;
    if (header->thread == RS_BLOCK_OF_DEFINITIONS)
        return before->definition_blocks == walk->found.definition_blocks;
    return before->blocks >= walk->found.blocks && before->weight >= walk->found.weight &&
           before->definition_blocks <= walk->found.definition_blocks;
}

static rs_status take_block(struct walk *walk, int64_t offset) {
    const struct rs_block_header *header = &walk->block.header;
    struct rs_scan *scan = walk->scanner.scan;
    walk->scanner.block = (struct rs_extent){offset, header->thread, 0, INT64_MAX, header->ticks};

    scan->last_ticks = RS_MAX(scan->last_ticks, header->ticks);

    const unsigned char *at = walk->block.records.items, *end = at + header->size;
    uint64_t weight = (uint64_t)header->before.weight;
    for (struct rs_record record; rs_record_next(&at, end, &record);) {
        if (rs_spool_scanner_add(&walk->scanner, &record) != RS_OK)
            return RS_FAILED;
        weight += (uint64_t)rs_record_weight(&record);
    }
    rs_status status = RS_OK;
    if (header->thread == RS_BLOCK_OF_DEFINITIONS) {
        if (!walk->found.definition_blocks++)
            walk->last_rows_ticks = header->ticks;
        return RS_OK;
    }
    int64_t lost = header->before.weight - walk->found.weight;
    if (lost > 0)
        status = walk->entering_ring
                     ? note_loss(walk, lost, header->ticks, RS_GAP_OVERWRITTEN, overwriting)
                     : note_loss(walk, lost, header->ticks, RS_GAP_RECORDS, damage);
    walk->found.blocks = header->before.blocks + 1;
    walk->found.weight = (int64_t)(weight & INT64_MAX);
    walk->last_rows_ticks = header->ticks;
    walk->entering_ring = false;
    return status;
}

static rs_status walk_part(struct walk *walk, int64_t offset, int64_t end_segment) {
    const struct rs_block *block = &walk->block;
    int64_t end = RS_MIN(end_segment * walk->segment_bytes, walk->file_bytes);
    for (;; offset += (int64_t)sizeof block->header + block->header.packed_size) {
        if (rs_block_read(walk->file, offset, end, &walk->block) != RS_OK)
            return RS_FAILED;
        if (block->state == RS_BLOCK_DAMAGED)
            continue;
        if (block->state == RS_BLOCK_NONE || !follows(walk, &block->header))
            return RS_OK;
        if (take_block(walk, offset) != RS_OK)
            return RS_FAILED;
    }
}

struct segment {
    int64_t first_block, number;
};

static int oldest_first(const void *left, const void *right) {
    return RS_COMPARE(((const struct segment *)left)->first_block,
                      ((const struct segment *)right)->first_block);
}

static rs_status walk_ring(struct walk *walk) {
    struct segment segments[RS_TAIL_SEGMENT];
    size_t count = 0;
    for (int64_t number = RS_RING_SEGMENT; number < RS_TAIL_SEGMENT; number++) {
        struct rs_block_header first;
        if (pread(walk->file, &first, sizeof first, number * walk->segment_bytes) == sizeof first)
            segments[count++] = (struct segment){first.before.blocks, number};
    }
    qsort(segments, count, sizeof *segments, oldest_first);
    walk->entering_ring = true;
    for (const struct segment *segment = segments; segment < segments + count; segment++)
        if (walk_part(walk, segment->number * walk->segment_bytes, segment->number + 1) != RS_OK)
            return RS_FAILED;
    return RS_OK;
}

static rs_status add_row(struct walk *walk, const struct rs_record *record) {
    rs_bytes *added = &walk->scanner.scan->added;
    unsigned char header[] = {(unsigned char)record->type, (unsigned char)record->size};
    if (record->size >= RS_RECORD_LONG || record->type >= RS_TABLE_COUNT)
        return rs_fail("its heartbeat is malformed");
    if (rs_bytes_append(added, header, sizeof header) != RS_OK ||
        rs_bytes_append(added, record->content, record->size) != RS_OK)
        return RS_FAILED;
    return rs_spool_scanner_add(&walk->scanner, record);
}

static rs_status await_row(struct walk *walk, const struct rs_record *record) {
    return rs_map_insert(&walk->scanner.open_rows, rs_row_key(record)) ? RS_OK : RS_FAILED;
}

/* What was open at the heartbeat may have ended, and been spooled, just after it. */
static rs_status add_row_if_open(struct walk *walk, const struct rs_record *record) {
    return rs_map_find(&walk->scanner.open_rows, rs_row_key(record)) ? add_row(walk, record)
                                                                     : RS_OK;
}

static rs_status each_open_row(struct walk *walk,
                               rs_status (*visit)(struct walk *, const struct rs_record *)) {
    const unsigned char *at = walk->beat.rows, *end = at + walk->beat.row_bytes;
    for (struct rs_record record; rs_record_next(&at, end, &record);)
        if (record.type != RS_RECORD_RANK_CLAIM && record.type != RS_RECORD_HISTORY &&
            visit(walk, &record) != RS_OK)
            return RS_FAILED;
    return RS_OK;
}

static rs_status add_history(struct walk *walk) {
    const unsigned char *at = walk->beat.rows, *end = at + walk->beat.row_bytes;
    struct rs_record history = {0};
    while (history.type != RS_RECORD_HISTORY)
        if (!rs_record_next(&at, end, &history))
            return RS_OK;
    uint32_t size = UINT32_MAX;
    memcpy(&size, history.content, RS_MIN(sizeof size, history.size));
    unsigned char *records = malloc(RS_HISTORY_BYTES);
    rs_status status =
        !records ? rs_fail_memory()
        : size > RS_HISTORY_BYTES || history.size < sizeof size ||
                !rs_unpack(history.content + sizeof size, history.size - sizeof size, records, size)
            ? rs_fail("its heartbeat is malformed")
            : RS_OK;
    at = records;
    for (struct rs_record record; status == RS_OK && rs_record_next(&at, records + size, &record);)
        status = add_row(walk, &record);
    free(records);
    return status;
}

static rs_status take_heartbeat(struct walk *walk) {
    const struct rs_heartbeat *beat = &walk->beat;
    struct rs_scan *scan = walk->scanner.scan;
    for (size_t i = 0; i < RS_PAIR_CLOCKS; i++)
        if (beat->pairs[i].ticks &&
            rs_spool_scanner_add_pair(&walk->scanner, beat->pairs[i]) != RS_OK)
            return RS_FAILED;
    int64_t lost = RS_MAX(beat->progress.weight, walk->found.weight) - walk->found.weight;
    if (beat->life == RS_LIFE_FAILED)
        return note_loss(walk, lost, scan->last_ticks, RS_GAP_OTHER, beat->failure);
    if (lost || beat->progress.definition_blocks > walk->found.definition_blocks)
        return note_loss(walk, lost, scan->last_ticks, RS_GAP_RECORDS, damage);
    if (beat->life == RS_LIFE_UNKNOWN)
        return RS_OK;
    scan->coverage = beat->life == RS_LIFE_ENDED ? RS_COVERAGE_WHOLE : RS_COVERAGE_CUT_SHORT;
    scan->last_ticks = RS_MAX(scan->last_ticks, beat->pairs[RS_PAIR_MONOTONIC].ticks);
    scan->last_cpu_use = beat->cpu_use;
    if (each_open_row(walk, add_row_if_open) != RS_OK)
        return RS_FAILED;
    return beat->life == RS_LIFE_RECORDING ? add_history(walk) : RS_OK;
}

static rs_status add_ending(struct walk *walk, const char *note) {
    walk->scanner.block = (struct rs_extent){RS_EXTENT_ADDED, 0, 0, INT64_MAX, INT64_MAX};
    if (take_heartbeat(walk) != RS_OK)
        return RS_FAILED;
    walk->last_rows_ticks = INT64_MAX;
    if (note && note_loss(walk, 0, walk->scanner.scan->last_ticks, RS_GAP_OTHER, note) != RS_OK)
        return RS_FAILED;
    RS_VECTOR_EACH (loss, &walk->losses) {
        loss->gap.reason = rs_spool_scanner_string(&walk->scanner, loss->reason);
        struct rs_record record = {rs_table_gaps, sizeof loss->gap, (unsigned char *)&loss->gap};
        if (loss->gap.reason < 0 || add_row(walk, &record) != RS_OK)
            return RS_FAILED;
    }
    return RS_OK;
}

static rs_status walk_file(struct walk *walk, const char *note) {
    struct rs_spool_header header;
    if (walk->file < 0)
        return rs_fail("%s", strerror(errno));
    if (rs_heartbeat_read(walk->file, &header, &walk->beat) != RS_OK)
        return RS_FAILED;
    /* Measured after the heartbeat was read, since a child may still be writing. */
    walk->file_bytes = lseek(walk->file, 0, SEEK_END);
    walk->segment_bytes = header.segment_bytes;
    if (!header.segment_bytes)
        return RS_OK;
    bool ok = each_open_row(walk, await_row) == RS_OK &&
              walk_part(walk, RS_HEAD_OFFSET, RS_RING_SEGMENT) == RS_OK &&
              walk_part(walk, RS_TAIL_SEGMENT * header.segment_bytes, RS_SPOOL_SEGMENTS) == RS_OK &&
              walk_ring(walk) == RS_OK &&
              (!walk->found.definition_blocks || add_ending(walk, note) == RS_OK);
    return ok ? RS_OK : RS_FAILED;
}

rs_status rs_scan_spool(const char *path, const char *note, struct rs_catalog *catalog,
                        struct rs_scan *scan) {
    *scan = (struct rs_scan){.path = path,
                             .coverage = RS_COVERAGE_CUT_SHORT,
                             .last_cpu_use = -1,
                             .first_ticks = INT64_MAX};
    if (rs_set_add(&catalog->sets[RS_DEFINE_STRING], "", 0) < 0)
        return RS_FAILED;
    struct walk walk = {.scanner = {.scan = scan, .catalog = catalog},
                        .file = open(path, O_RDONLY | O_CLOEXEC)};
    rs_status status = walk_file(&walk, note);
    if (walk.file >= 0)
        close(walk.file);
    rs_vector_free(&walk.losses);
    rs_block_free(&walk.block);
    rs_map_free(&walk.scanner.open_rows);
    rs_vector_free(&walk.scanner.scratch);
    if (status != RS_OK)
        return rs_fail("cannot read %s: %s", path, rs_failure());
    /* Without two readings to give its clock's rate, its times mean nothing. */
    if (scan->pairs[RS_PAIR_MONOTONIC].count < 2 || !scan->pairs[RS_PAIR_WALL].count)
        rs_scan_free(scan);
    return RS_OK;
}

void rs_scan_free(struct rs_scan *scan) {
    for (size_t i = 0; i < RS_DEFINITION_KINDS; i++)
        rs_vector_free(&scan->numbers[i]);
    for (size_t i = 0; i < RS_PAIR_CLOCKS; i++)
        rs_vector_free(&scan->pairs[i]);
    for (size_t i = 0; i < RS_TABLE_COUNT; i++)
        rs_vector_free(&scan->extents[i]);
    rs_vector_free(&scan->passing_strings);
    rs_vector_free(&scan->probes);
    rs_vector_free(&scan->memberships);
    rs_vector_free(&scan->added);
    *scan = (struct rs_scan){.coverage = RS_COVERAGE_NONE};
}

void rs_catalog_free(struct rs_catalog *catalog) {
    for (size_t i = 0; i < RS_DEFINITION_KINDS; i++)
        rs_set_free(&catalog->sets[i]);
}
