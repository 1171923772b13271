/* The spool's layout on disk, little-endian. Any thread may use it.
 *
 *   header | two heartbeats | head | ring of segments | tail
 *
 * Checksummed blocks of packed records fill the head; most runs end there. After that, rows go
 * round the ring, and definitions, which must stay, go into the tail. So the file never outgrows
 * its cap. The heartbeats are rewritten in turn, which needs no new room on a full disk.
 *
 * A record is a type byte, a size byte and that many bytes. A size byte of RS_RECORD_LONG is
 * followed by a 32-bit size. Types below RS_RECORD_STRING are rows of the table with that number.
 *
 * In records, strings, communicators, GPUs and sites have numbers local to the process. Strings
 * carry theirs; the others count in the order of their records. A definition is always written
 * before its first use, so the spool is valid wherever writing stops. */
#pragma once

#include "base/hash.h"
#include "format/schema.h"

#include <string.h>

#define RS_SPOOL_MAGIC "rsspool"
#define RS_SPOOL_ENDING ".spool"
enum { RS_SPOOL_VERSION = 2, RS_OLDEST_SPOOL_VERSION = 2 };

struct rs_spool_header {
    char magic[8];
    uint64_t version;
    int64_t segment_bytes;
};

enum { RS_HEARTBEAT_OFFSET = 4096, RS_HEARTBEAT_BYTES = 16384 };
enum { RS_HEAD_OFFSET = RS_HEARTBEAT_OFFSET + 2 * RS_HEARTBEAT_BYTES };

/* Where the other parts begin, in segments. */
enum { RS_RING_SEGMENT = 2, RS_TAIL_SEGMENT = 14, RS_SPOOL_SEGMENTS = 16 };

/* What has been written so far. From it a reader knows exactly what it lacks. */
struct rs_progress {
    int64_t blocks, definition_blocks;
    int64_t weight; /* see rs_record_weight() */
};

enum { RS_BLOCK_OF_DEFINITIONS = -1 };

struct rs_block_header {
    uint64_t checksum; /* of the rest of the header, and the packed records */
    struct rs_progress before;
    int64_t ticks; /* when it was written */
    uint32_t packed_size, size;
    int32_t thread; /* whose rows it holds, 0 for several threads', or RS_BLOCK_OF_DEFINITIONS */
    uint32_t reserved;
};

static inline uint64_t rs_block_checksum(const struct rs_block_header *block, const void *packed) {
    uint64_t seed = rs_hash_bytes(0, &block->before, sizeof *block - sizeof block->checksum);
    return rs_checksum(seed, packed, block->packed_size);
}

enum rs_record_type {
    RS_RECORD_STRING = 128, /* int32_t number, then the text */
    RS_RECORD_ATTRIBUTE,
    RS_RECORD_COMMUNICATOR, /* struct rs_communicator_definition, then int32_t members */
    RS_RECORD_IDENTITY,
    RS_RECORD_CLOCK_PAIR,
    RS_RECORD_CLOCK_PROBE,
    RS_RECORD_MEMBERSHIP,
    /* Only in a heartbeat. */
    RS_RECORD_RANK_CLAIM, /* its first; see rank_claim.h */
    RS_RECORD_HISTORY,    /* uint32_t size, then packed rows, which count only after a kill */
    /* A definition again. */
    RS_RECORD_FRAME
};

enum { RS_RECORD_HEADER_BYTES = 2, RS_RECORD_LONG = 255 };

/* String numbers below this are fixed by the build, so that the hot path needs no look-up.
 * Number 0 is the empty string. */
enum { RS_FIXED_STRINGS = 1024 };

/* From here on come the names that a process does not remember for long; one text may have several
 * such numbers. They rise without gaps, but a process's second spool begins in their midst. */
enum { RS_FIRST_PASSING_STRING = 1 << 23 };

/* Becomes an attribute of the file's root. Both are string numbers. */
struct rs_attribute_record {
    int32_t name, value;
};

struct rs_communicator_definition {
    int32_t kind, size, remote_size;
    int32_t has_memberships; /* never in a spool; the writer then fills in the members */
    uint64_t identity;       /* equal in all its members */
};

/* A member of an NCCL communicator knows only its own place in it. So in a record of /nccl, `comm`
 * is a membership's number, and `peer` a place. In an import, int32_t members follow. */
struct rs_membership_record {
    int32_t number, kind, size, place;
    uint64_t identity;
};

/* The last is for an import. It is like Python's, but `function` is the string of its module. */
enum rs_frame_kind { RS_FRAME_NATIVE, RS_FRAME_PYTHON, RS_FRAME_NAMED };

/* A sampled call. They are numbered in their order, and the writer turns them into /frames. */
struct rs_frame_record {
    int32_t name, path; /* a module's build id and path; or Python's function and file */
    int32_t caller, kind;
    int64_t address;  /* in the module's file; or Python's line */
    int64_t function; /* the address of its start */
};

/* The last one counts. */
struct rs_identity_record {
    uint64_t clock_key; /* equal where processes may be reading the same counter */
    int32_t host, command, pid, local_rank, application;
    int32_t clock_error_ns; /* that its times already have, in an import */
};

enum rs_pair_clock { RS_PAIR_MONOTONIC, RS_PAIR_WALL, RS_PAIR_GPU, RS_PAIR_CLOCKS };

/* The process's own clock and another, read together. */
struct __attribute__((packed)) rs_clock_pair_record {
    int64_t ticks, other_ns;
    uint8_t clock;
};

/* The fastest of many round trips to a peer: its clock read `peer_ticks` at some moment between
 * our `sent_ticks` and `returned_ticks`. */
struct rs_clock_probe_record {
    int64_t sent_ticks, peer_ticks, returned_ticks, peer_rank;
};

struct rs_record {
    unsigned type;
    size_t size;
    const unsigned char *content;
};

/* Steps `*at` over one record. False at the end, or where the record would pass it. */
static inline bool rs_record_next(const unsigned char **at, const unsigned char *end,
                                  struct rs_record *record) {
    const unsigned char *next = *at;
    if (end - next < RS_RECORD_HEADER_BYTES)
        return false;
    unsigned type = *next++;
    uint32_t size = *next++;
    if (size == RS_RECORD_LONG) {
        if ((size_t)(end - next) < sizeof size)
            return false;
        memcpy(&size, next, sizeof size);
        next += sizeof size;
    }
    if ((size_t)(end - next) < size)
        return false;
    *record = (struct rs_record){type, size, next};
    *at = next + size;
    return true;
}

/* How many events a record in a block of rows stands for. */
static inline int64_t rs_record_weight(const struct rs_record *record) {
    struct rs_gaps_record gap;
    if (record->type != rs_table_gaps || record->size < sizeof gap)
        return record->type < RS_TABLE_COUNT;
    memcpy(&gap, record->content, sizeof gap);
    return (int64_t)((uint64_t)gap.dropped + (uint64_t)gap.invalid);
}
