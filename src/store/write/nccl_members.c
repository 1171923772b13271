#include "store/write/nccl_members.h"

enum { BATCH_MEMBERS = 1 << 17 };

static bool take_own_seats(struct rs_share *share) {
    bool has_any = false;
    for (size_t i = 0; i < share->count; i++) {
        RS_VECTOR_EACH (seat, &share->processes[i].scan.seats) {
            if (seat->comm < 0)
                continue;
            rs_communicator_members(rs_share_communicator(share, (size_t)seat->comm))[seat->place] =
                rs_share_rank(share, i);
            has_any = true;
        }
    }
    return has_any;
}

/* Copies between the catalog and the rows of /members from `first` on. */
static void copy_batch(const struct rs_share *share, int64_t first, int64_t *ranks,
                       bool to_catalog) {
    for (size_t i = 0; i < rs_set_count(&share->catalog.sets[RS_DEFINE_COMMUNICATOR]); i++) {
        struct rs_communicator_definition *comm = rs_share_communicator(share, i);
        int32_t *members = rs_communicator_members(comm);
        int64_t offset = share->first_members[i] - first;
        int64_t end = comm->has_seats ? RS_MIN(comm->size, BATCH_MEMBERS - offset) : 0;
        for (int64_t place = RS_MAX(-offset, 0); place < end; place++) {
            if (to_catalog)
                members[place] = (int32_t)ranks[offset + place];
            else
                ranks[offset + place] = members[place];
        }
    }
}

rs_status rs_seats_fill(struct rs_share *share) {
    int64_t has_seats = take_own_seats(share);
    rs_team_reduce(&share->team, &has_seats, 1, MPI_MAX);
    if (!has_seats || share->team.size == 1)
        return RS_OK;
    int64_t *ranks = rs_allocate((size_t)RS_MIN(share->job_members, BATCH_MEMBERS), sizeof *ranks);
    rs_status status = rs_team_agree(&share->team, ranks ? RS_OK : RS_FAILED);
    for (int64_t first = 0; first < share->job_members && status == RS_OK; first += BATCH_MEMBERS) {
        int count = (int)RS_MIN(share->job_members - first, BATCH_MEMBERS);
        for (int i = 0; i < count; i++)
            ranks[i] = -1;
        copy_batch(share, first, ranks, false);
        rs_team_reduce(&share->team, ranks, count, MPI_MAX);
        copy_batch(share, first, ranks, true);
    }
    free(ranks);
    return status;
}

void rs_seats_translate(const struct rs_share *share, const struct rs_scan *scan, int64_t *row) {
    int64_t seat = row[rs_nccl_comm], place = row[rs_nccl_peer];
    int32_t member = (size_t)seat < scan->seats.count ? scan->seats.items[seat].comm : -1;
    struct rs_communicator_definition *comm =
        member >= 0 ? rs_share_communicator(share, (size_t)member) : NULL;
    row[rs_nccl_comm] = comm ? share->numberings[RS_DEFINE_COMMUNICATOR].numbers[member] : -1;
    row[rs_nccl_peer] =
        comm && place >= 0 && place < comm->size ? rs_communicator_members(comm)[place] : -1;
}
