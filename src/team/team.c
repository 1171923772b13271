#include "team/team.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

struct rs_team rs_team_of(MPI_Comm comm) {
    struct rs_team team = {comm, 0, 1, 0};
    if (comm != MPI_COMM_NULL) {
        MPI_Comm_rank(comm, &team.rank);
        MPI_Comm_size(comm, &team.size);
    }
    return team;
}

void rs_team_reduce(const struct rs_team *team, int64_t *values, int count, MPI_Op operation) {
    if (team->size > 1)
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, operation, team->comm);
}

void rs_team_sum_before(const struct rs_team *team, int64_t *values, int count) {
    if (team->size > 1)
        MPI_Exscan(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_SUM, team->comm);
    for (int i = 0; team->rank == 0 && i < count; i++)
        values[i] = 0;
}

rs_status rs_team_check_time(const struct rs_team *team) {
    return team->deadline_ns && rs_clock_ns(CLOCK_MONOTONIC) > team->deadline_ns
               ? rs_fail(RS_OUT_OF_TIME)
               : RS_OK;
}

rs_status rs_team_vote(const struct rs_team *team, rs_status status) {
    if (status == RS_OK)
        status = rs_team_check_time(team);
    int64_t first_failed = status == RS_OK ? team->size : team->rank;
    rs_team_reduce(team, &first_failed, 1, MPI_MIN);
    if (first_failed == team->size || team->size == 1)
        return status;
    char words[RS_MESSAGE_BYTES];
    snprintf(words, sizeof words, "%s", rs_failure());
    MPI_Bcast(words, sizeof words, MPI_CHAR, (int)first_failed, team->comm);
    return rs_fail("%s", words);
}

static rs_status make_room(rs_bytes *bytes, int64_t size) {
    if (size > INT_MAX)
        return rs_fail("the job's names and communicators take more than 2 GiB");
    if (rs_vector_reserve(bytes, (size_t)size) != RS_OK)
        return RS_FAILED;
    bytes->count = (size_t)size;
    return RS_OK;
}

rs_status rs_team_gather(const struct rs_team *team, const void *own, size_t size, rs_bytes *all) {
    if (team->size == 1)
        return rs_bytes_append(all, own, size);
    int64_t total = (int64_t)size;
    rs_team_reduce(team, &total, 1, MPI_SUM);
    bool is_root = team->rank == 0;
    int *sizes = rs_allocate(is_root ? 2 * (size_t)team->size : 1, sizeof *sizes);
    rs_status status = rs_team_agree(team, sizes ? make_room(all, is_root ? total : 0) : RS_FAILED);
    if (status == RS_OK) {
        int own_size = (int)size, *starts = is_root ? sizes + team->size : NULL;
        MPI_Gather(&own_size, 1, MPI_INT, sizes, 1, MPI_INT, 0, team->comm);
        for (int i = 1; is_root && i < team->size; i++)
            starts[i] = starts[i - 1] + sizes[i - 1];
        MPI_Gatherv(own, own_size, MPI_BYTE, all->items, sizes, starts, MPI_BYTE, 0, team->comm);
    }
    free(sizes);
    return status;
}

rs_status rs_team_broadcast(const struct rs_team *team, rs_bytes *bytes) {
    if (team->size == 1)
        return RS_OK;
    int64_t size = (int64_t)bytes->count;
    MPI_Bcast(&size, 1, MPI_INT64_T, 0, team->comm);
    if (rs_team_agree(team, make_room(bytes, size)) != RS_OK)
        return RS_FAILED;
    MPI_Bcast(bytes->items, (int)size, MPI_BYTE, 0, team->comm);
    return RS_OK;
}

/* The receiver says whether it has room, so that a failure leaves no send hanging. A size of -1
 * stands for the sender's failure. Returns whether the bytes were wanted. */
static bool offer(const struct rs_team *team, int to, const void *bytes, int64_t size) {
    int wanted = 0;
    MPI_Sendrecv(&size, 1, MPI_INT64_T, to, 0, &wanted, 1, MPI_INT, to, 0, team->comm,
                 MPI_STATUS_IGNORE);
    if (wanted)
        MPI_Send(bytes, (int)size, MPI_BYTE, to, 0, team->comm);
    return wanted;
}

/* With no `bytes`, it declines the offer. */
static rs_status take_offer(const struct rs_team *team, int from, rs_bytes *bytes) {
    int64_t size = 0;
    MPI_Recv(&size, 1, MPI_INT64_T, from, 0, team->comm, MPI_STATUS_IGNORE);
    rs_status status = !bytes ? RS_OK : size < 0 ? rs_fail_memory() : make_room(bytes, size);
    int wanted = bytes && status == RS_OK && size > 0;
    MPI_Send(&wanted, 1, MPI_INT, from, 0, team->comm);
    if (wanted)
        MPI_Recv(bytes->items, (int)size, MPI_BYTE, from, 0, team->comm, MPI_STATUS_IGNORE);
    return status;
}

static rs_status absorb_set(const struct rs_team *team, int from, struct rs_set *set) {
    rs_bytes packed = {0};
    rs_status status = take_offer(team, from, &packed);
    if (status == RS_OK)
        status = rs_set_add_packed(set, &packed);
    rs_vector_free(&packed);
    return status;
}

rs_status rs_team_unite(const struct rs_team *team, struct rs_set *set) {
    rs_status status = RS_OK;
    for (int step = 1; step < team->size; step *= 2) {
        if (team->rank & step) {
            offer(team, team->rank - step, set->packed.items, (int64_t)set->packed.count);
            break;
        }
        if (team->rank + step < team->size && absorb_set(team, team->rank + step, set) != RS_OK)
            status = RS_FAILED;
    }
    if (rs_team_agree(team, status) != RS_OK)
        return RS_FAILED;
    if (team->rank == 0) {
        status = rs_team_broadcast(team, &set->packed);
    } else {
        rs_bytes packed = {0};
        rs_set_free(set);
        status = rs_team_broadcast(team, &packed);
        if (status == RS_OK)
            status = rs_set_add_packed(set, &packed);
        rs_vector_free(&packed);
    }
    return rs_team_agree(team, status);
}

rs_status rs_gatherer_next(struct rs_gatherer *gatherer) {
    rs_status status = rs_team_check_time(gatherer->team);
    gatherer->piece.count = 0;
    while (status == RS_OK && !gatherer->piece.count && gatherer->from < gatherer->team->size) {
        status = gatherer->from ? take_offer(gatherer->team, gatherer->from, &gatherer->piece)
                                : gatherer->produce(gatherer->state, &gatherer->piece);
        gatherer->from += status != RS_OK || !gatherer->piece.count;
    }
    return status;
}

void rs_gatherer_close(struct rs_gatherer *gatherer) {
    const struct rs_team *team = gatherer->team;
    for (int from = RS_MAX(gatherer->from, 1); team->rank == 0 && from < team->size; from++)
        (void)take_offer(team, from, NULL);
    for (bool wanted = team->rank > 0; wanted;) {
        gatherer->piece.count = 0;
        bool ok = gatherer->produce(gatherer->state, &gatherer->piece) == RS_OK;
        wanted = offer(team, 0, gatherer->piece.items, ok ? (int64_t)gatherer->piece.count : -1);
    }
    rs_vector_free(&gatherer->piece);
}
