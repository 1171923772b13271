/* Where each rank was when a killed job's recording ended, and whom a hung job was waiting for.
 * One thread. */
#pragma once

#include "base/vector.h"
#include "store/read/reader.h"

/* A rank is stuck if it has waited this long, and twice as long as usual. */
#define RS_LEAST_STUCK_NS RS_SECOND
/* Ranks that are killed together end within this. */
#define RS_KILLING_NS (2 * RS_SECOND)

enum rs_place { RS_NO_DATA, RS_OUTSIDE_MPI, RS_IN_CALL, RS_ABORTED, RS_FINISHED };
const char *rs_place_key(enum rs_place place);

struct rs_rank_end {
    enum rs_place place;
    /* Of the call that it is in, or else of its last one; -1 where there is none. */
    int32_t function, site, peer, tag;
    bool in_nccl; /* that call is NCCL's, and has these two */
    int64_t sequence, bytes;
    int64_t since_ns, last_ns;
    bool stuck;         /* it has waited in that call for unusually long */
    bool is_first_held; /* in NCCL, and directly by a rank that never arrived */
    bool active;        /* it was still making calls at its usual pace */
    bool silent;        /* its recording ended well before the others' */
    const char *doing;  /* one of the lines; only for the first few that never arrived */
};

struct rs_ending {
    struct rs_rank_end *ranks; /* NULL if the job ran to its end */
    int64_t end_ns;

    bool hung;
    bool deadlock; /* those that never arrived are themselves waiting */
    bool certain;  /* else only some of `never_arrived` may be awaited */
    bool stalled;  /* all ranks have launched the same in NCCL, and no GPU has finished */
    bool disputed; /* ranks are in different collectives, and nothing tells whose is right */
    int64_t hung_since_ns;
    RS_VECTOR(int32_t) never_arrived;

    RS_VECTOR(char *) lines; /* in words; the first is a summary */
};

/* Leaves the words to rs_report_ending(). Free it after a failure too. */
rs_status rs_ending_read(const struct rs_trace *trace, struct rs_ending *ending);
void rs_ending_free(struct rs_ending *ending);
