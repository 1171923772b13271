/* What a process knows of its rank in a job without MPI. It may learn that at any time, so each
 * heartbeat repeats it, and ranks are numbered only when the spools are read. Any thread. */
#pragma once

#include "format/spool.h"

#include <stdbool.h>

enum { RS_CLAIMED_COMMUNICATORS = 8, RS_CLAIMED_ANCESTORS = 6, RS_MOST_RANKS = 1 << 24 };

/* RANK, NODE_RANK, LOCAL_RANK and WORLD_SIZE; each is -1 if it is not set. */
struct rs_rank_variables {
    int32_t rank, node_rank, local_rank, size;
    uint64_t rendezvous; /* equal in the workers of a launch, and perhaps of a later one; or 0 */
};

struct rs_claimed_communicator {
    uint64_t identity;
    int32_t size;          /* 0 in an unused entry */
    int32_t place, places; /* the lowest that the process holds, and their number */
    int32_t padding;
};

struct rs_rank_claim {
    struct rs_rank_variables variables;
    int64_t start_unix_ns;                   /* of the recording */
    int32_t ancestors[RS_CLAIMED_ANCESTORS]; /* process ids, the parent's first */
    /* NCCL's largest, in order of their size and then of their making. */
    struct rs_claimed_communicator communicators[RS_CLAIMED_COMMUNICATORS];
};
_Static_assert(sizeof(struct rs_rank_claim) < RS_RECORD_LONG, "the claim needs a short record");

#define RS_NO_RANK_CLAIM ((struct rs_rank_claim){.variables = {-1, -1, -1, -1, 0}})

static inline bool rs_variables_name_rank(const struct rs_rank_variables *variables) {
    return variables->rank >= 0 || variables->local_rank >= 0;
}

/* Whether other processes are in it too. */
static inline bool rs_is_shared_communicator(const struct rs_claimed_communicator *communicator) {
    return communicator->size > communicator->places;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is declared here
#define RS_EACH_SHARED_COMMUNICATOR(communicator, claim) \
    for (const struct rs_claimed_communicator *communicator = (claim)->communicators; \
         communicator < (claim)->communicators + RS_CLAIMED_COMMUNICATORS; communicator++) \
        if (rs_is_shared_communicator(communicator))
// NOLINTEND(bugprone-macro-parentheses)

/* The largest of those, or NULL. */
static inline const struct rs_claimed_communicator *
rs_claimed_world(const struct rs_rank_claim *claim) {
    RS_EACH_SHARED_COMMUNICATOR (communicator, claim)
        return communicator;
    return NULL;
}

static inline bool rs_claims_rank(const struct rs_rank_claim *claim) {
    return rs_variables_name_rank(&claim->variables) || rs_claimed_world(claim);
}
