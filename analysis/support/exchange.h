/* Messages between the processes that analyse one trace: items of one size, handed to one function.
 * An item for the sender itself is delivered at once, so one process alone buffers nothing.
 * One thread. */
#pragma once

#include "analysis/support/allocation.h"
#include "team/team.h"

struct rs_exchange {
    const struct rs_team *team;
    size_t item_size;
    void (*deliver)(void *context, const void *item); /* may send */
    void *context;
    rs_bytes *outboxes; /* by member */
    size_t queued;      /* bytes */
};

void rs_exchange_queue(struct rs_exchange *exchange, int member, const void *item);

static inline void rs_exchange_send(struct rs_exchange *exchange, int member, const void *item) {
    if (member == exchange->team->rank)
        exchange->deliver(exchange->context, item);
    else
        rs_exchange_queue(exchange, member, item);
}

/* Whether to exchange before sending more: all members' messages may be for one of them. */
static inline bool rs_exchange_is_full(const struct rs_exchange *exchange) {
    enum { ALL_MEMBERS_BYTES = 2 << 20, LEAST_BYTES = 16 << 10 };
    return exchange->queued >
           RS_MAX((size_t)(ALL_MEMBERS_BYTES / exchange->team->size), LEAST_BYTES);
}

/* Collective. Delivers each member's items together and in order; false if there were none. */
bool rs_exchange_flush(struct rs_exchange *exchange);

/* Collective. Exchanges until the replies have been delivered too. */
void rs_exchange_drain(struct rs_exchange *exchange);

void rs_exchange_free(struct rs_exchange *exchange);

/* Collective: member 0's vector gets the others' items, in the members' order. */
#define RS_TEAM_JOIN(team, vector) \
    (rs_exchange_join(team, &(vector)->items, &(vector)->count, sizeof *(vector)->items), \
     (vector)->capacity = (vector)->count)
void rs_exchange_join(const struct rs_team *team, void *items, size_t *count, size_t item_size);

/* Collective: each member's vector becomes a copy of member 0's. Its items are RS_SUMMED structs.
 */
#define RS_TEAM_SHARE(team, vector) \
    ({ \
        int64_t count_ = (team)->rank == 0 ? (int64_t)(vector)->count : 0; \
        (vector)->count = (size_t)count_; \
        rs_team_sum(team, &count_, 1); \
        while ((vector)->count < (size_t)count_) \
            RS_PUSH(vector, (__typeof__(*(vector)->items)){0}); \
        RS_TEAM_SUM(team, (vector)->items, (vector)->count); \
    })
