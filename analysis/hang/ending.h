/* Where each rank was when a killed job's recording ended, and whom a hung job was waiting for.
 * One thread. */
#pragma once

#include "analysis/support/thresholds.h"
#include "base/vector.h"
#include "store/read/reader.h"

enum rs_place { RS_NO_DATA, RS_OUTSIDE_MPI, RS_IN_CALL, RS_ABORTED, RS_FINISHED };
const char *rs_place_key(enum rs_place place);

struct rs_rank_end {
    enum rs_place place;
    /* Of the call that it is in, or else of its last one; -1 where there is none. */
    int32_t function, site, peer, tag;
    bool in_nccl; /* that call is NCCL's, and has these two */
    int64_t sequence, bytes;
    int64_t since_ns, last_ns;
    bool stuck;          /* it has waited in that call for unusually long */
    bool is_first_held;  /* in NCCL, and directly by a rank that never arrived */
    bool active;         /* it was still making calls at its usual pace */
    bool silent;         /* its recording ended well before the others' */
    bool has_pending;    /* its dump lists unfinished operations */
    bool is_left_behind; /* among them one that its partners have finished */
};

struct rs_ending {
    struct rs_rank_end *ranks; /* NULL if the job ran to its end */
    int64_t end_ns;
    /* The trace is made of dumps. They say which operations are unfinished, but not for how long.
     */
    bool is_dumped;

    bool hung;
    bool deadlock; /* those that never arrived are themselves waiting */
    bool certain;  /* else only some of `never_arrived` may be awaited */
    bool stalled;  /* all ranks have launched the same in NCCL, and no GPU has finished */
    bool disputed; /* ranks are in different collectives, and nothing tells whose is right */
    int64_t hung_since_ns;
    RS_VECTOR(int32_t) never_arrived;
};

/* Free it after a failure too. */
rs_status rs_ending_read(const struct rs_trace *trace, struct rs_ending *ending);
void rs_ending_free(struct rs_ending *ending);
