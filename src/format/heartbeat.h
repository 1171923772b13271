/* What a process last said of itself: it rewrites this in its spool several times a second.
 * Any thread. */
#pragma once

#include "base/status.h"
#include "format/rank_claim.h"

enum rs_life { RS_LIFE_UNKNOWN, RS_LIFE_RECORDING, RS_LIFE_ENDED, RS_LIFE_FAILED };

/* The most of an RS_RECORD_HISTORY. */
enum { RS_HISTORY_BYTES = 192 << 10, RS_PACKED_HISTORY_BYTES = 12000 };

struct rs_heartbeat {
    uint64_t checksum; /* of all that follows, up to the end of the rows */
    int64_t serial;
    struct rs_progress progress;
    int64_t birth; /* see rs_process_birth() */
    int32_t pid, life;
    int32_t tree_root;  /* its pid; see job/process_tree.h */
    int32_t world_size; /* MPI's, or the launcher's */
    int32_t cpu_use;    /* as in /processes/last_cpu_use */
    uint32_t row_bytes;
    struct rs_clock_pair_record pairs[RS_PAIR_CLOCKS]; /* ticks of 0 for a clock never read */
    char host[248];
    unsigned char id_space[8]; /* rs_process_id_space(); the first release left it zero */
    char failure[256];
    /* Records of what had begun and not ended, such as the call that each thread was in. */
    unsigned char rows[15000];
};
_Static_assert(sizeof(struct rs_heartbeat) <= RS_HEARTBEAT_BYTES, "heartbeat too large");

static inline size_t rs_heartbeat_size(const struct rs_heartbeat *beat) {
    return offsetof(struct rs_heartbeat, rows) + beat->row_bytes;
}

static inline uint64_t rs_heartbeat_checksum(const struct rs_heartbeat *beat) {
    return rs_checksum(0, &beat->serial, rs_heartbeat_size(beat) - sizeof beat->checksum);
}

static inline int64_t rs_heartbeat_offset(int64_t serial) {
    return RS_HEARTBEAT_OFFSET + serial % 2 * RS_HEARTBEAT_BYTES;
}

/* Reads the file's header and its newest whole heartbeat. Either is zeroed if the process never
 * got to write it. Fails for a file that is no spool, or that a newer rankscope wrote. */
rs_status rs_heartbeat_read(int file, struct rs_spool_header *header, struct rs_heartbeat *beat);

struct rs_rank_claim rs_heartbeat_claim(const struct rs_heartbeat *beat);
