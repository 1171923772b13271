#include "runtime/spool_file.h"

#include "clock/ticks.h"
#include "format/packing.h"
#include "format/spool_folder.h"
#include "runtime/buffer.h"
#include "runtime/disk_share.h"
#include "runtime/journal.h"
#include "system/descriptor.h"
#include "system/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum { BATCH_BLOCKS = 64, FOLDER_ATTEMPTS = 4 };

static struct spool {
    struct rs_descriptor file;
    int64_t segment_bytes, heartbeats;
    int64_t held_bytes; /* on the disk */
    struct rs_progress progress;
    bool begun;

    /* Where the next blocks go. Until the head is full, `tail` is 0 and all go to `next`. */
    int64_t next, segment_end, tail;

    rs_bytes definitions, rows;
    rs_bytes batch; /* blocks that follow each other in the file */
    int64_t batch_offset;
} spool;

static int create_file(const char *unused, const char *path) {
    (void)unused;
    spool.file = rs_descriptor_of(open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    return spool.file.is_open ? 0 : -1;
}

/* Tries again, since a process that is leaving may remove an empty folder under us. */
static rs_status place(int (*make)(const char *, const char *), const char *from,
                       const char *path) {
    for (int attempt = 0; attempt < FOLDER_ATTEMPTS; attempt++) {
        if (rs_spool_make_folders(path) == RS_OK && make(from, path) >= 0)
            return RS_OK;
        if (errno != ENOENT)
            break;
    }
    return rs_fail("%s", strerror(errno));
}

rs_status rs_spool_create(const char *entry, const char *data, int64_t most_bytes) {
    const char *path = data ? data : entry;
    if (place(create_file, NULL, path) != RS_OK)
        return RS_FAILED;
    if (rs_disk_share_begin(spool.file.number, &most_bytes) != RS_OK ||
        (data && place(symlink, data, entry) != RS_OK)) {
        rs_spool_close();
        rs_spool_remove(path);
        return RS_FAILED;
    }
    spool.segment_bytes = most_bytes / RS_SPOOL_SEGMENTS;
    spool.next = spool.held_bytes = RS_HEAD_OFFSET;
    spool.segment_end = RS_RING_SEGMENT * spool.segment_bytes;
    return RS_OK;
}

/* Unlike rename, this never replaces a spool that an earlier run has left. */
static int move_entry(const char *from, const char *to) {
    if (!rs_path_exists(to))
        return rename(from, to);
    errno = EEXIST;
    return -1;
}

rs_status rs_spool_move(const char *from, const char *to) {
    if (place(move_entry, from, to) != RS_OK)
        return RS_FAILED;
    rs_spool_remove_folders(from);
    return RS_OK;
}

static int copy_file(const char *unused, const char *path) {
    (void)unused;
    int copy = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return -1;
    ssize_t size;
    for (off_t offset = 0;
         (size = sendfile(copy, rs_descriptor_number(&spool.file), &offset, RS_GIB)) > 0;)
        continue;
    return close(copy) == 0 ? (int)size : -1;
}

rs_status rs_spool_restore(const char *entry) {
    return place(copy_file, NULL, entry) == RS_OK
               ? RS_OK
               : rs_fail("its spool has been removed or moved, and cannot be put back: %s",
                         rs_failure());
}

/* A spool is valid wherever it ends, and its first eighth is never overwritten. */
static rs_status give_room_back(const char *why) {
    int64_t kept_bytes = RS_MAX(spool.held_bytes / 8, RS_KEPT_SPOOL_BYTES);
    if (kept_bytes < spool.held_bytes &&
        ftruncate(rs_descriptor_number(&spool.file), kept_bytes) == 0)
        return rs_fail("%s. To leave the program its room, only the start of the run is kept", why);
    return rs_fail("%s", why);
}

static rs_status write_at(int64_t offset, const void *bytes, size_t size) {
    int file = size ? rs_descriptor_number(&spool.file) : 0;
    if (file < 0)
        return rs_fail("the program has closed the spool's file descriptor");
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(file, (const char *)bytes + done, size - done, offset + (int64_t)done);
        if (written < 0 && errno != EINTR) {
            bool is_full = errno == ENOSPC || errno == EDQUOT;
            rs_failure_set("cannot write the spool: %s", strerror(errno));
            return is_full && offset >= RS_HEAD_OFFSET ? give_room_back(rs_failure()) : RS_FAILED;
        }
        done += (size_t)RS_MAX(written, 0);
    }
    return RS_OK;
}

static rs_status write_blocks(size_t size) {
    static const char shortage[] = "the spool's disk or quota is running short";
    int64_t held_bytes =
        RS_MIN(spool.held_bytes + (int64_t)size, RS_SPOOL_SEGMENTS * spool.segment_bytes);
    enum rs_disk_action verdict =
        rs_disk_share_check(rs_descriptor_number(&spool.file), held_bytes);
    if (verdict != RS_DISK_GO_ON)
        return verdict == RS_DISK_STOP ? rs_fail(shortage) : give_room_back(shortage);
    spool.held_bytes = held_bytes;
    return write_at(spool.batch_offset, spool.batch.items, size);
}

/* Writes the heartbeats' room too, so that the last one can say that the disk is full. */
static rs_status begin_file(void) {
    static char zeros[RS_HEARTBEAT_BYTES];
    struct rs_spool_header header = {RS_SPOOL_MAGIC, RS_SPOOL_VERSION, spool.segment_bytes};
    spool.begun = true;
    bool ok = write_at(0, &header, sizeof header) == RS_OK &&
              write_at(rs_heartbeat_offset(0), zeros, sizeof zeros) == RS_OK &&
              write_at(rs_heartbeat_offset(1), zeros, sizeof zeros) == RS_OK;
    return ok ? RS_OK : RS_FAILED;
}

/* The block's offset, or -1 if it does not fit. */
static int64_t find_room(int64_t size, bool definitions) {
    if (!spool.tail && spool.next + size > spool.segment_end) {
        spool.tail = RS_TAIL_SEGMENT * spool.segment_bytes;
        spool.next = spool.segment_end;
    }
    int64_t *position = definitions && spool.tail ? &spool.tail : &spool.next;
    if (position == &spool.next && spool.next + size > spool.segment_end) {
        bool wraps = spool.segment_end == RS_TAIL_SEGMENT * spool.segment_bytes;
        spool.next = wraps ? RS_RING_SEGMENT * spool.segment_bytes : spool.segment_end;
        spool.segment_end = spool.next + spool.segment_bytes;
    }
    *position += size;
    return *position <= RS_SPOOL_SEGMENTS * spool.segment_bytes ? *position - size : -1;
}

static rs_status add_block(int32_t thread, const unsigned char *records, size_t size) {
    struct rs_block_header block = {
        .before = spool.progress, .ticks = rs_ticks(), .size = (uint32_t)size, .thread = thread};
    size_t earlier = spool.batch.count;
    if (rs_vector_reserve(&spool.batch, earlier + sizeof block + RS_PACKED_MOST(size)) != RS_OK)
        return RS_FAILED;
    bool definitions = thread == RS_BLOCK_OF_DEFINITIONS;
    int64_t unused = 0;
    unsigned char *header = spool.batch.items + earlier, *packed = header + sizeof block;
    block.packed_size =
        (uint32_t)rs_pack(records, size, packed, definitions ? &unused : &spool.progress.weight);
    block.checksum = rs_block_checksum(&block, packed);
    memcpy(header, &block, sizeof block);
    spool.progress.blocks++;
    spool.progress.definition_blocks += definitions;

    size_t block_bytes = sizeof block + block.packed_size;
    int64_t offset = find_room((int64_t)block_bytes, definitions);
    if (offset < 0)
        return rs_fail("names and communicators have filled their part of the spool (raise "
                       "--max-size, or use a larger disk)");
    if (offset != spool.batch_offset + (int64_t)earlier) {
        spool.batch.count = 0;
        if (write_blocks(earlier) != RS_OK)
            return RS_FAILED;
        memmove(spool.batch.items, header, block_bytes);
        spool.batch_offset = offset;
        earlier = 0;
    }
    spool.batch.count = earlier + block_bytes;
    return RS_OK;
}

/* Under a small cap, several blocks, since each must fit into a segment however badly it packs. */
static rs_status add_records(int32_t thread, const unsigned char *records, size_t size) {
    const size_t most = (size_t)spool.segment_bytes / 4;
    while (size) {
        const unsigned char *end = size <= most ? records + size : records;
        struct rs_record unused;
        while ((size_t)(end - records) < most && rs_record_next(&end, records + size, &unused))
            continue;
        if (add_block(thread, records, (size_t)(end - records)) != RS_OK)
            return RS_FAILED;
        size -= (size_t)(end - records);
        records = end;
    }
    return RS_OK;
}

static rs_status write_batch(const struct rs_portion *portions, size_t count) {
    /* Taken after the portions and written before them: definitions precede their uses. */
    rs_journal_swap(&spool.definitions, &spool.rows);
    spool.batch.count = 0;
    bool ok = (spool.begun || begin_file() == RS_OK) &&
              add_records(RS_BLOCK_OF_DEFINITIONS, spool.definitions.items,
                          spool.definitions.count) == RS_OK &&
              add_records(0, spool.rows.items, spool.rows.count) == RS_OK;
    for (size_t i = 0; i < count && ok; i++) {
        struct rs_chunk *chunk = portions[i].chunk;
        ok = add_records(chunk->thread, chunk->records + chunk->spooled,
                         portions[i].end - chunk->spooled) == RS_OK;
    }
    return (!spool.batch.count || write_blocks(spool.batch.count) == RS_OK) && ok ? RS_OK
                                                                                  : RS_FAILED;
}

rs_status rs_spool_drain(bool all) {
    struct rs_portion portions[BATCH_BLOCKS];
    /* Threads may fill chunks as fast as we write them, so only those there now are taken. */
    for (size_t left = all ? rs_buffer_count() : 0;; left -= BATCH_BLOCKS) {
        size_t count = rs_buffer_collect(all, portions, BATCH_BLOCKS);
        rs_status status = write_batch(portions, count);
        rs_buffer_release(portions, count);
        if (status != RS_OK || count < BATCH_BLOCKS || left <= BATCH_BLOCKS)
            return status;
    }
}

rs_status rs_spool_beat(struct rs_heartbeat *beat) {
    beat->serial = ++spool.heartbeats;
    beat->progress = spool.progress;
    beat->checksum = rs_heartbeat_checksum(beat);
    return write_at(rs_heartbeat_offset(beat->serial), beat, rs_heartbeat_size(beat));
}

void rs_spool_sync(void) {
    fdatasync(rs_descriptor_number(&spool.file));
}

static void forget_spool(void) {
    rs_descriptor_close(&spool.file);
    spool = (struct spool){0};
}

void rs_spool_after_fork(void) {
    rs_disk_share_after_fork();
    forget_spool();
}

void rs_spool_close(void) {
    rs_disk_share_end();
    rs_vector_free(&spool.definitions);
    rs_vector_free(&spool.rows);
    rs_vector_free(&spool.batch);
    forget_spool();
}
