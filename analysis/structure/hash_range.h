/* Tells whether all ranks have the same hash, wherever they are held. One thread. */
#pragma once

#include "analysis/support/exchange.h"

/* The least and the greatest of some hashes, without their lowest bit. */
struct rs_hash_range {
    RS_SUMMED(most, negated_least);
};

#define RS_EMPTY_HASH_RANGE ((struct rs_hash_range){-INT64_MAX, .negated_least = -INT64_MAX})

static inline void rs_hash_range_add(struct rs_hash_range *range, uint64_t hash) {
    range->most = RS_MAX(range->most, (int64_t)(hash >> 1));
    range->negated_least = RS_MAX(range->negated_least, -(int64_t)(hash >> 1));
}

/* Collective. Each range then holds the hashes of all processes. */
static inline void rs_hash_ranges_join(const struct rs_team *team, struct rs_hash_range *ranges,
                                       size_t count) {
    rs_team_reduce(team, (void *)ranges, 2 * (int)count, MPI_MAX);
}

static inline bool rs_is_one_hash(struct rs_hash_range range) {
    return range.most == -range.negated_least;
}
