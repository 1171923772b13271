/* Mail between the processes that analyse one trace: items of one size, handed to one function.
 * An item for the sender itself is delivered at once, so one process alone buffers nothing.
 * One thread. */
#pragma once

#include "analysis/support/allocation.h"
#include "team/team.h"

struct rs_post {
    const struct rs_team *team;
    size_t item_size;
    void (*deliver)(void *context, const void *item); /* may send */
    void *context;
    rs_bytes *outboxes; /* by member */
    size_t queued;      /* bytes */
};

void rs_post_queue(struct rs_post *post, int member, const void *item);

static inline void rs_post_send(struct rs_post *post, int member, const void *item) {
    if (member == post->team->rank)
        post->deliver(post->context, item);
    else
        rs_post_queue(post, member, item);
}

/* Whether to exchange before sending more: all members' mail may be for one of them. */
static inline bool rs_post_is_full(const struct rs_post *post) {
    enum { ALL_MEMBERS_BYTES = 2 << 20, LEAST_BYTES = 16 << 10 };
    return post->queued > RS_MAX((size_t)(ALL_MEMBERS_BYTES / post->team->size), LEAST_BYTES);
}

/* Collective. Delivers each member's items together and in order; false if there were none. */
bool rs_post_exchange(struct rs_post *post);

/* Collective. Exchanges until the replies have been delivered too. */
void rs_post_drain(struct rs_post *post);

void rs_post_free(struct rs_post *post);

/* Collective: each item, which is made of int64_t, becomes its sum over the members. */
#define RS_TEAM_SUM(team, items, count) \
    rs_team_reduce(team, (int64_t *)(items), (int)((count) * sizeof *(items) / sizeof(int64_t)), \
                   MPI_SUM)

/* Collective: member 0's vector gets the others' items, in the members' order. */
#define RS_TEAM_JOIN(team, vector) \
    (rs_post_join(team, &(vector)->items, &(vector)->count, sizeof *(vector)->items), \
     (vector)->capacity = (vector)->count)
void rs_post_join(const struct rs_team *team, void *items, size_t *count, size_t item_size);
