/* What the ranks sent each other, as the graph counts it: by pair of ranks, and by operation and
 * size. One thread. */
#pragma once

#include "analysis/support/allocation.h"
#include "analysis/support/amounts.h"

enum rs_pair_amount { RS_PAIR_BYTES, RS_PAIR_MESSAGES, RS_PAIR_WAITING_NS, RS_PAIR_AMOUNTS };

/* What `from` sent to `to`, and how long `to` waited for `from`. */
struct rs_pair {
    int32_t from, to;
    int64_t amounts[RS_PAIR_AMOUNTS];
};
typedef RS_VECTOR(struct rs_pair) rs_pairs;

/* Adds it to the like pair that `numbers` knows, or else appends it. */
static inline void rs_pairs_add(rs_pairs *pairs, struct rs_map *numbers, struct rs_pair more) {
    struct rs_pair *pair = RS_ITEM_AT(numbers, rs_map_key32(more.from) << 32 | (uint32_t)more.to,
                                      pairs, (struct rs_pair){more.from, more.to, {0}});
    for (size_t i = 0; i < RS_PAIR_AMOUNTS; i++)
        pair->amounts[i] = rs_add_saturating(pair->amounts[i], more.amounts[i]);
}

/* In place of a collective's function. */
enum { RS_MPI_MESSAGES = -3, RS_NCCL_MESSAGES, RS_ONE_SIDED_TRANSFERS };

/* The transfers of one operation, among equally many ranks, whose sizes have the same highest bit.
 * A collective counts once for each member, with the size that nccl-tests would give it. */
struct rs_transfer_class {
    int32_t function; /* a string number, or one of the above */
    int32_t ranks;
    uint8_t size_bits; /* 0 for those without a size */
    bool is_remote;
    double bus_factor; /* of a collective whose bandwidth is defined; else 0 */
    int64_t count, bytes;
    int64_t timed, timed_bytes, time_ns; /* of those whose transfer the trace shows */
};
typedef RS_VECTOR(struct rs_transfer_class) rs_transfer_classes;

static inline uint64_t rs_transfer_class_key(const struct rs_transfer_class *each) {
    return rs_map_key32(each->function - RS_MPI_MESSAGES) << 32 | (uint32_t)each->ranks << 7 |
           (uint32_t)each->is_remote << 6 | each->size_bits;
}
