/* What passes between the processes of a watched job. They are all of one build. Any thread.
 *
 *   rank ── reading ──► its node's watcher ── JOB/.node-HOST ──► the watcher that judges
 *   one rank ◄── notice ───────────────────────────────────────────────┘
 *
 * A rank reaches its watcher through the host lock of this purpose. Its key holds the job's folder
 * and the host's name, since nodes that are containers may share a network namespace. */
#pragma once

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

#define RS_WATCH_PURPOSE "watch"

/* In the job's folder: a node's latest readings; a link to the name of the judge's host; and the
 * alarms that are on, a line each. */
#define RS_MARK_NODE ".node-"
#define RS_MARK_JUDGE ".judge"
#define RS_MARK_ALARMS ".alarms"

/* Polls are none of these, since a rank that hangs may go on polling. */
enum rs_call_kind {
    RS_CALLS_SENDING,
    RS_CALLS_RECEIVING,
    RS_CALLS_COMPLETING,
    RS_CALLS_REDUCING,
    RS_CALLS_EXCHANGING, /* the other collectives in which all wait for all */
    RS_CALLS_FROM_ROOT,
    RS_CALLS_TO_ROOT,
    RS_CALLS_ON_FILES,
    RS_CALLS_OTHER,
    RS_CALL_KINDS
};

/* A process's totals since it began. A reading that is lost only makes an interval longer. */
struct rs_sums {
    int64_t time_ns;
    int64_t mpi_ns;
    int64_t gpu_waiting_ns, kernels_ns; /* as in /sums */
    int64_t cuda_ns;
    int64_t queued_ns;
    int64_t process_ns;  /* CPU time */
    int64_t recorded_ns; /* inside windows, which distort the rest */
    int64_t file_bytes;  /* read and written */
    int64_t launches, message_bytes;
    int64_t calls[RS_CALL_KINDS]; /* of MPI and NCCL */
};

static inline int64_t rs_sums_calls(const struct rs_sums *sums) {
    int64_t calls = 0;
    for (int kind = 0; kind < RS_CALL_KINDS; kind++)
        calls += sums->calls[kind];
    return calls;
}

enum { RS_SUMS_WORDS = sizeof(struct rs_sums) / sizeof(int64_t) };

static inline struct rs_sums rs_sums_since(struct rs_sums now, const struct rs_sums *before) {
    for (int i = 0; i < RS_SUMS_WORDS; i++) {
        int64_t *word = (int64_t *)&now + i, earlier = ((const int64_t *)before)[i];
        *word = *word > earlier ? *word - earlier : 0;
    }
    return now;
}

struct rs_reading {
    struct rs_sums sums;
    uint64_t groups; /* equal in ranks whose communicators are alike */
    int32_t rank;
    int32_t gpu;          /* its ordinal, or -1 */
    int32_t sm_clock_mhz; /* or 0 */
    bool is_blind;        /* without the preload, nothing is known of the GPU */
    char gpu_uuid[43];
};

/* A collector's part of a reading. Its times on the host are in ticks. */
struct rs_raw_reading {
    struct rs_reading reading;
    int64_t mpi_ticks, cuda_ticks;
    int64_t throttle_reasons;
    int16_t gpu_number;
};

static inline uint64_t rs_group_bit(int64_t size) {
    return size > 1 ? UINT64_C(1) << size % 61 : 0;
}

enum { RS_NOTICE_RANKS = 64 };

/* The rank prints the text. Unless `alarm` is 0, it also adds rows to /alarms. */
struct rs_notice {
    int32_t alarm, rank_count;
    int32_t ranks[RS_NOTICE_RANKS];
    int64_t since_unix_ns, until_unix_ns;
    double loss;
    bool is_over;
    char cause[23];
    char text[RS_MESSAGE_BYTES];
};
