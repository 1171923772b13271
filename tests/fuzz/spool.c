/* libFuzzer's entry to all that reads a spool: the scan, the numbering, the clocks and the cursor.
 *
 * An input is two spools of equal length. Each is a heartbeat of HEARTBEAT_BYTES and then blocks.
 * Their checksums are put right, since no mutation would get past them otherwise. */
#include "format/heartbeat.h"
#include "store/write/align.h"
#include "store/write/cursor.h"
#include "store/write/numbering.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SEGMENT_BYTES = 1 << 16, HEARTBEAT_BYTES = 1024 };

static void put(int file, const void *bytes, size_t size, int64_t offset) {
    if (pwrite(file, bytes, size, offset) != (ssize_t)size)
        abort();
}

static int make_spool(const uint8_t *data, size_t size) {
    int file = memfd_create("spool", 0);
    put(file, &(struct rs_spool_header){RS_SPOOL_MAGIC, RS_SPOOL_VERSION, SEGMENT_BYTES},
        sizeof(struct rs_spool_header), 0);
    struct rs_heartbeat beat = {0};
    memcpy(&beat, data, HEARTBEAT_BYTES);
    if (beat.row_bytes <= sizeof beat.rows)
        beat.checksum = rs_heartbeat_checksum(&beat);
    put(file, &beat, sizeof beat, RS_HEARTBEAT_OFFSET);

    int64_t offset = RS_HEAD_OFFSET;
    struct rs_block_header block;
    for (size_t at = HEARTBEAT_BYTES; at + sizeof block <= size;) {
        memcpy(&block, data + at, sizeof block);
        at += sizeof block;
        size_t packed_size = RS_MIN(block.packed_size, size - at);
        if (block.reserved % RS_SPOOL_SEGMENTS >= RS_RING_SEGMENT) /* moves on to that segment */
            offset = (int64_t)(block.reserved % RS_SPOOL_SEGMENTS) * SEGMENT_BYTES;
        if (packed_size == block.packed_size && block.reserved < 128)
            block.checksum = rs_block_checksum(&block, data + at);
        put(file, &block, sizeof block, offset);
        put(file, data + at, packed_size, offset + (int64_t)sizeof block);
        at += packed_size;
        offset += (int64_t)(sizeof block + packed_size);
    }
    return file;
}

/* The writer sizes its datasets by the scan. */
static void read_table(const struct rs_partition *partition, enum rs_table_id table) {
    struct rs_cursor cursor;
    rs_cursor_open(partition, table, &cursor);
    int64_t left =
        partition->processes[0].scan.rows[table] + partition->processes[1].scan.rows[table];
    const int64_t *row;
    while (rs_cursor_next(&cursor, &row) == RS_OK && row)
        left--;
    if (left)
        abort();
    rs_cursor_close(&cursor);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size / 2 < HEARTBEAT_BYTES)
        return 0;
    struct rs_partition partition = {.team = rs_team_of(MPI_COMM_NULL),
                                     .job_processes = 2,
                                     .processes = calloc(2, sizeof *partition.processes),
                                     .count = 2};
    int files[2];
    char paths[2][32];
    bool ok = true;
    for (size_t i = 0; i < 2; i++) {
        files[i] = make_spool(data + i * (size / 2), size / 2);
        snprintf(paths[i], sizeof paths[i], "/proc/self/fd/%d", files[i]);
        ok &= rs_scan_spool(paths[i], NULL, &partition.catalog, &partition.processes[i].scan) ==
              RS_OK;
    }
    ok = ok && rs_partition_number(&partition) == RS_OK && rs_partition_align(&partition) == RS_OK;
    for (enum rs_table_id table = 0; ok && table < RS_TABLE_COUNT; table++)
        read_table(&partition, table);
    rs_partition_free(&partition);
    close(files[0]);
    close(files[1]);
    return 0;
}
