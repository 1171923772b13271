#include "store/write/nccl_members.h"

/* A place is contested if two ranks hold it, as when unlike communicators have one identity. Until
 * all are known, that is a bit in its rank. */
enum { BATCH_MEMBERS = 1 << 16, CONTESTED = 1 << 30 };

static bool take_own_memberships(struct rs_partition *partition) {
    bool has_any = false;
    for (size_t i = 0; i < partition->count; i++) {
        RS_VECTOR_EACH (membership, &partition->processes[i].scan.memberships) {
            if (membership->comm < 0)
                continue;
            int32_t rank = rs_partition_rank(partition, i),
                    *member = rs_communicator_members(
                                  rs_partition_communicator(partition, (size_t)membership->comm)) +
                              membership->place;
            *member = *member < 0 || *member == rank
                          ? rank
                          : RS_MAX(*member & ~CONTESTED, rank) | CONTESTED;
            has_any = true;
        }
    }
    return has_any;
}

/* The highest of these among the writers tells both the highest and the lowest rank. */
struct holders {
    int64_t highest, from_top, is_contested;
};

static struct holders holders_of(int32_t member) {
    return member < 0 ? (struct holders){-1, -1, 0}
                      : (struct holders){member & ~CONTESTED, CONTESTED - (member & ~CONTESTED),
                                         member & CONTESTED};
}

static int32_t member_of(struct holders holders) {
    bool is_contested = holders.is_contested ||
                        (holders.highest >= 0 && holders.highest != CONTESTED - holders.from_top);
    return (int32_t)holders.highest | (is_contested ? CONTESTED : 0);
}

/* Copies between the catalog and the rows of /members from `first` on. */
static void copy_batch(const struct rs_partition *partition, int64_t first, struct holders *batch,
                       bool to_catalog) {
    for (size_t i = 0; i < rs_set_count(&partition->catalog.sets[RS_DEFINE_COMMUNICATOR]); i++) {
        struct rs_communicator_definition *comm = rs_partition_communicator(partition, i);
        int32_t *members = rs_communicator_members(comm);
        int64_t offset = partition->first_members[i] - first;
        int64_t end = comm->has_memberships ? RS_MIN(comm->size, BATCH_MEMBERS - offset) : 0;
        for (int64_t place = RS_MAX(-offset, 0); place < end; place++) {
            if (to_catalog)
                members[place] = member_of(batch[offset + place]);
            else
                batch[offset + place] = holders_of(members[place]);
        }
    }
}

static rs_status share_members(struct rs_partition *partition) {
    struct holders *batch =
        rs_allocate((size_t)RS_MIN(partition->job_members, BATCH_MEMBERS), sizeof *batch);
    rs_status status = rs_team_agree(&partition->team, batch ? RS_OK : RS_FAILED);
    for (int64_t first = 0; first < partition->job_members && status == RS_OK;
         first += BATCH_MEMBERS) {
        int count = (int)RS_MIN(partition->job_members - first, BATCH_MEMBERS);
        for (int i = 0; i < count; i++)
            batch[i] = holders_of(-1);
        copy_batch(partition, first, batch, false);
        rs_team_reduce(&partition->team, &batch->highest,
                       count * (int)(sizeof *batch / sizeof(int64_t)), MPI_MAX);
        copy_batch(partition, first, batch, true);
    }
    free(batch);
    return status;
}

/* The operations of a communicator with such a place are left without one. */
static rs_status drop_contested(struct rs_partition *partition) {
    size_t count = rs_set_count(&partition->catalog.sets[RS_DEFINE_COMMUNICATOR]);
    bool *is_contested = rs_allocate(count, sizeof *is_contested);
    if (!is_contested)
        return RS_FAILED;
    for (size_t i = 0; i < count; i++) {
        struct rs_communicator_definition *comm = rs_partition_communicator(partition, i);
        int32_t *members = rs_communicator_members(comm);
        for (int32_t place = 0; comm->has_memberships && place < comm->size; place++) {
            is_contested[i] |= members[place] >= CONTESTED;
            members[place] -= members[place] >= CONTESTED ? CONTESTED : 0;
        }
    }
    for (size_t i = 0; i < partition->count; i++)
        RS_VECTOR_EACH (membership, &partition->processes[i].scan.memberships)
            if (membership->comm >= 0 && is_contested[membership->comm])
                membership->comm = -1;
    free(is_contested);
    return RS_OK;
}

rs_status rs_nccl_members_fill(struct rs_partition *partition) {
    int64_t has_memberships = take_own_memberships(partition);
    rs_team_reduce(&partition->team, &has_memberships, 1, MPI_MAX);
    if (!has_memberships)
        return RS_OK;
    if (partition->team.size > 1 && share_members(partition) != RS_OK)
        return RS_FAILED;
    return rs_team_agree(&partition->team, drop_contested(partition));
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
