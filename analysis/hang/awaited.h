/* Who waits for whom at the end of a trace. One thread. */
#pragma once

#include "analysis/hang/ending.h"
#include "base/map.h"

/* An operation that a rank has begun and not seen the end of. */
struct rs_wait {
    int32_t event, comm, sequence, peer, tag;
};

struct rs_waits {
    const struct rs_trace *trace;
    bool is_dumped; /* as in the ending */
    struct rs_waiter {
        RS_VECTOR(struct rs_wait) open;
        bool finalizing;
        bool for_some; /* its call waits for only some of what is open */
    } * ranks;
    struct rs_map counts; /* the next sequence number, by channel or by rank and communicator */
    struct rs_map fewest; /* by communicator: the least of those among its members, plus 1 */
    struct rs_map absent; /* by communicator: 2 if a member has no data, else 1 */
};

/* Takes in one rank. `calls` has all columns; `current` is the row of the call that it is in, or
 * -1. */
rs_status rs_waits_add(struct rs_waits *waits, int32_t rank, const struct rs_rows *calls,
                       int64_t current);

/* nccl.c: after all ranks, adds what they do in NCCL, to their places too. */
rs_status rs_place_in_nccl(struct rs_waits *waits, struct rs_ending *ending);

/* What nccl.c needs for that. */

/* The second longest of the recent pauses between calls; the longest may be start-up. */
int64_t rs_usual_pause(const struct rs_rows *calls);
struct rs_wait rs_wait_in_row(const struct rs_rows *rows, enum rs_table_id table, size_t i);
void rs_waits_count(struct rs_waits *waits, int32_t rank, const struct rs_rows *rows,
                    enum rs_table_id table);
/* From now on the rank counts as not having come to that collective. */
void rs_waits_retract(struct rs_waits *waits, int32_t rank, const struct rs_wait *wait);
/* How many operations of that series all partners with data have come to, or -1 without any. */
int64_t rs_waits_partners_count(struct rs_waits *waits, int32_t rank, const struct rs_wait *wait);
/* Whether a partner with data has not come to the operation. */
bool rs_waits_lacks_partner(struct rs_waits *waits, int32_t rank, const struct rs_wait *wait);
/* Whether some partner has no data. */
bool rs_waits_lacks_data(struct rs_waits *waits, const struct rs_wait *wait);
/* Since when nothing of the rank is missing; INT64_MAX if it ended outside a window. */
rs_status rs_whole_since(const struct rs_trace *trace, int32_t rank, int64_t *since_ns);

/* Follows the waits of the stuck ranks, and fills in `never_arrived`, `certain`, `deadlock` and
 * each rank's `is_first_held`. */
void rs_waits_follow(const struct rs_waits *waits, struct rs_ending *ending);

void rs_waits_free(struct rs_waits *waits);
