#include "analysis/import/common/communicators.h"

#include "analysis/support/allocation.h"

static void add_member(struct rs_imported_communicator *communicator,
                       struct rs_membership *membership, int32_t rank, int32_t rank_count) {
    while (communicator->ranks.count < (size_t)membership->size)
        RS_PUSH(&communicator->ranks, -1);
    if (membership->place < 0)
        membership->place = membership->size == rank_count ? rank : (int32_t)communicator->present;
    if ((size_t)membership->place >= communicator->ranks.count)
        RS_PUSH(&communicator->ranks, rank);
    communicator->ranks.items[membership->place] = rank;
    communicator->present++;
}

/* Nothing shows that a rank without data is not a member. */
static void add_absent(const struct rs_imported_job *job, int32_t rank_count,
                       struct rs_imported_communicator *communicator) {
    size_t next = 0;
    for (int32_t rank = 0; rank < rank_count; rank++) {
        if (next < job->processes.count && job->processes.items[next]->rank == rank)
            next++;
        else
            RS_PUSH(&communicator->ranks, rank);
    }
}

static struct rs_imported_communicator *find(struct rs_imported_communicators *communicators,
                                             const struct rs_membership *membership) {
    return RS_ITEM_AT(&communicators->numbers, membership->identity, &communicators->all,
                      (struct rs_imported_communicator){0});
}

struct rs_imported_communicators rs_gather_communicators(struct rs_imported_job *job,
                                                         int32_t rank_count) {
    struct rs_imported_communicators communicators = {0};
    for (size_t i = 0; i < job->processes.count; i++)
        RS_VECTOR_EACH (membership, &job->processes.items[i]->memberships)
            add_member(find(&communicators, membership), membership, job->processes.items[i]->rank,
                       rank_count);
    for (size_t i = 0; i < job->processes.count; i++) {
        RS_VECTOR_EACH (membership, &job->processes.items[i]->memberships) {
            struct rs_imported_communicator *communicator = find(&communicators, membership);
            if (membership->is_inferred && communicator->ranks.count == communicator->present)
                add_absent(job, rank_count, communicator);
            membership->size = (int32_t)communicator->ranks.count;
        }
    }
    return communicators;
}

const struct rs_imported_communicator *
rs_communicator_of(const struct rs_imported_communicators *communicators,
                   const struct rs_membership *membership) {
    const struct rs_map_slot *slot = rs_map_find(&communicators->numbers, membership->identity);
    const struct rs_imported_communicator *found =
        &communicators->all.items[slot->value.number - 1];
    return membership->is_inferred && found->present < 2 ? NULL : found;
}

void rs_define_communicator(struct rs_spool_writer *spool, int32_t number,
                            const struct rs_membership *membership, const int32_t *ranks) {
    int32_t kind =
        rs_spool_string(spool, membership->is_nccl ? RS_NCCL_COMMUNICATOR : "communicator");
    struct rs_membership_record nccl = {number, kind, membership->size, membership->place,
                                        membership->identity};
    struct rs_communicator_definition mpi = {kind, membership->size,
                                             .identity = membership->identity};
    if (membership->is_nccl)
        rs_spool_define(spool, RS_RECORD_MEMBERSHIP, &nccl, sizeof nccl, ranks, (size_t)nccl.size);
    else
        rs_spool_define(spool, RS_RECORD_COMMUNICATOR, &mpi, sizeof mpi, ranks, (size_t)mpi.size);
}

void rs_imported_communicators_free(struct rs_imported_communicators *communicators) {
    RS_VECTOR_EACH (communicator, &communicators->all)
        rs_vector_free(&communicator->ranks);
    rs_vector_free(&communicators->all);
    rs_map_free(&communicators->numbers);
}
