/* The processes that write or analyse one file together. A team of one makes no MPI call, so the
 * same code serves without MPI. Every function is collective, and returns the same status on all
 * members. */
#pragma once

#include "base/set.h"

#include <mpi.h>

struct rs_team {
    MPI_Comm comm; /* MPI_COMM_NULL for a team of one without MPI */
    int rank, size;
    int64_t deadline_ns; /* by the monotonic clock, after which every vote fails; or 0 */
};

#define RS_OUT_OF_TIME "that would hold the job's nodes for longer than --write-budget allows"

struct rs_team rs_team_of(MPI_Comm comm);

/* Fails once the deadline has passed. Not collective. */
rs_status rs_team_check_time(const struct rs_team *team);

/* Where a member's even share of `count` items begins. Not collective. */
static inline size_t rs_team_first(const struct rs_team *team, int member, size_t count) {
    return count * (size_t)member / (size_t)team->size;
}

/* Fails everywhere, with the lowest failing member's words, if any member has failed. */
rs_status rs_team_vote(const struct rs_team *team, rs_status status);

static inline rs_status rs_team_agree(const struct rs_team *team, rs_status status) {
    return rs_team_vote(team, status) == RS_OK && status == RS_OK ? RS_OK : RS_FAILED;
}

/* In place. */
void rs_team_reduce(const struct rs_team *team, int64_t *values, int count, MPI_Op operation);

static inline void rs_team_sum(const struct rs_team *team, int64_t *values, size_t count) {
    rs_team_reduce(team, values, (int)count, MPI_SUM);
}

/* Declares the fields of a struct that RS_TEAM_SUM() takes. All of them are int64_t. */
#define RS_SUMMED(...) \
    int64_t __VA_ARGS__; \
    struct { \
        int64_t __VA_ARGS__; \
    } summed_fields[0]

/* Sums such structs field by field. It does not compile for any other, or one with other fields. */
#define RS_TEAM_SUM(team, items, count) \
    ({ \
        _Static_assert(sizeof *(items) == sizeof *(items)->summed_fields, \
                       "all fields must be inside RS_SUMMED"); \
        rs_team_sum(team, (void *)(items), (count) * (sizeof *(items) / sizeof(int64_t))); \
    })

/* In place: each value becomes its sum over the members before this one. */
void rs_team_sum_before(const struct rs_team *team, int64_t *values, int count);

/* Joins the members' bytes in their order, on member 0. `all` must be empty. */
rs_status rs_team_gather(const struct rs_team *team, const void *own, size_t size, rs_bytes *all);

/* Replaces every member's bytes with member 0's. */
rs_status rs_team_broadcast(const struct rs_team *team, rs_bytes *bytes);

/* Replaces every member's set with the union, numbered alike everywhere; log P rounds. */
rs_status rs_team_unite(const struct rs_team *team, struct rs_set *set);

/* Brings the members' bytes to member 0 in their order, a piece at a time, so that nobody holds
 * them all. `produce` fills an empty piece, and leaves it empty at the member's end. */
struct rs_gatherer {
    const struct rs_team *team;
    rs_status (*produce)(void *state, rs_bytes *piece);
    void *state;
    rs_bytes piece;
    int from;
};

/* For member 0 alone. Afterwards `piece` is the next one, or empty at the end. */
rs_status rs_gatherer_next(struct rs_gatherer *gatherer);

/* The other members send their pieces in this, as far as member 0 has asked for them. */
void rs_gatherer_close(struct rs_gatherer *gatherer);
