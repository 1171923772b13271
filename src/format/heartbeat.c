#include "format/heartbeat.h"

#include "base/numbers.h"

#include <errno.h>
#include <unistd.h>

static rs_status read_header(int file, struct rs_spool_header *header) {
    ssize_t size = pread(file, header, sizeof *header, 0);
    if (size < 0)
        return rs_fail("%s", strerror(errno));
    if (size < (ssize_t)sizeof *header) {
        *header = (struct rs_spool_header){.version = 0};
        return RS_OK;
    }
    if (memcmp(header->magic, RS_SPOOL_MAGIC, sizeof header->magic) != 0)
        return rs_fail("it is not a rankscope spool");
    if (header->version > RS_SPOOL_VERSION)
        return rs_fail("a newer rankscope wrote it");
    if (header->version < RS_OLDEST_SPOOL_VERSION)
        return rs_fail("its version is older than any release");
    if (header->segment_bytes < RS_HEAD_OFFSET || header->segment_bytes > 1024 * RS_GIB)
        return rs_fail("its header is damaged");
    return RS_OK;
}

rs_status rs_heartbeat_read(int file, struct rs_spool_header *header, struct rs_heartbeat *beat) {
    memset(beat, 0, sizeof *beat);
    if (read_header(file, header) != RS_OK)
        return RS_FAILED;
    for (int64_t slot = 0; slot < 2; slot++) {
        struct rs_heartbeat other = {0};
        if (pread(file, &other, sizeof other, rs_heartbeat_offset(slot)) > 0 &&
            other.row_bytes <= sizeof other.rows && other.serial > beat->serial &&
            other.checksum == rs_heartbeat_checksum(&other))
            *beat = other;
    }
    beat->host[sizeof beat->host - 1] = beat->failure[sizeof beat->failure - 1] = '\0';
    return RS_OK;
}

struct rs_rank_claim rs_heartbeat_claim(const struct rs_heartbeat *beat) {
    struct rs_rank_claim claim = RS_NO_RANK_CLAIM;
    const unsigned char *at = beat->rows;
    struct rs_record record;
    if (rs_record_next(&at, at + beat->row_bytes, &record) && record.type == RS_RECORD_RANK_CLAIM &&
        record.size >= sizeof claim)
        memcpy(&claim, record.content, sizeof claim);
    return claim;
}
