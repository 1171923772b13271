/* Finds which of the members' items are equal, without any member holding the others' items. Each
 * key goes to the member that its hash picks, which sees all its copies. Collective. */
#pragma once

#include "team/team.h"

#include <stdbool.h>

/* Two hashes of an item. Items with equal keys count as equal. */
struct rs_key {
    uint64_t low, high;
};

struct rs_distinct {
    const struct rs_team *team;
    size_t count, received;
    uint32_t *slots;  /* by item: its place among the keys sent */
    uint32_t *firsts; /* by key received: the earliest equal one */
    int *traffic;     /* by member: counts and starts of the keys sent, and of those received */
    bool *is_first;   /* by item: no earlier member has an equal one, nor this one before it */
};

/* Close it after a failure too. */
rs_status rs_distinct_open(const struct rs_team *team, const struct rs_key *keys, size_t count,
                           struct rs_distinct *distinct);

/* Lays the distinct items end to end, in the order of their first appearance. `values` has each
 * item's length, and gets its start. With lengths of 1, that numbers them. */
rs_status rs_distinct_lay_out(const struct rs_distinct *distinct, int64_t *values, int64_t *total);

void rs_distinct_close(struct rs_distinct *distinct);
