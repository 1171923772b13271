#include "store/write/nccl_members.h"

enum { BATCH_MEMBERS = 1 << 17 };

static bool take_own_memberships(struct rs_partition *partition) {
    bool has_any = false;
    for (size_t i = 0; i < partition->count; i++) {
        RS_VECTOR_EACH (membership, &partition->processes[i].scan.memberships) {
            if (membership->comm < 0)
                continue;
            rs_communicator_members(
                rs_partition_communicator(partition, (size_t)membership->comm))[membership->place] =
                rs_partition_rank(partition, i);
            has_any = true;
        }
    }
    return has_any;
}

/* Copies between the catalog and the rows of /members from `first` on. */
static void copy_batch(const struct rs_partition *partition, int64_t first, int64_t *ranks,
                       bool to_catalog) {
    for (size_t i = 0; i < rs_set_count(&partition->catalog.sets[RS_DEFINE_COMMUNICATOR]); i++) {
        struct rs_communicator_definition *comm = rs_partition_communicator(partition, i);
        int32_t *members = rs_communicator_members(comm);
        int64_t offset = partition->first_members[i] - first;
        int64_t end = comm->has_memberships ? RS_MIN(comm->size, BATCH_MEMBERS - offset) : 0;
        for (int64_t place = RS_MAX(-offset, 0); place < end; place++) {
            if (to_catalog)
                members[place] = (int32_t)ranks[offset + place];
            else
                ranks[offset + place] = members[place];
        }
    }
}

rs_status rs_nccl_members_fill(struct rs_partition *partition) {
    int64_t has_memberships = take_own_memberships(partition);
    rs_team_reduce(&partition->team, &has_memberships, 1, MPI_MAX);
    if (!has_memberships || partition->team.size == 1)
        return RS_OK;
    int64_t *ranks =
        rs_allocate((size_t)RS_MIN(partition->job_members, BATCH_MEMBERS), sizeof *ranks);
    rs_status status = rs_team_agree(&partition->team, ranks ? RS_OK : RS_FAILED);
    for (int64_t first = 0; first < partition->job_members && status == RS_OK;
         first += BATCH_MEMBERS) {
        int count = (int)RS_MIN(partition->job_members - first, BATCH_MEMBERS);
        for (int i = 0; i < count; i++)
            ranks[i] = -1;
        copy_batch(partition, first, ranks, false);
        rs_team_reduce(&partition->team, ranks, count, MPI_MAX);
        copy_batch(partition, first, ranks, true);
    }
    free(ranks);
    return status;
}

void rs_nccl_members_translate(const struct rs_partition *partition, const struct rs_scan *scan,
                               int64_t *row) {
    int64_t membership = row[rs_nccl_comm], place = row[rs_nccl_peer];
    int32_t member = (size_t)membership < scan->memberships.count
                         ? scan->memberships.items[membership].comm
                         : -1;
    struct rs_communicator_definition *comm =
        member >= 0 ? rs_partition_communicator(partition, (size_t)member) : NULL;
    row[rs_nccl_comm] = comm ? partition->numberings[RS_DEFINE_COMMUNICATOR].numbers[member] : -1;
    row[rs_nccl_peer] =
        comm && place >= 0 && place < comm->size ? rs_communicator_members(comm)[place] : -1;
}
