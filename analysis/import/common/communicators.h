/* Puts the communicators together from their members' own memberships. One thread. */
#pragma once

#include "analysis/import/common/job.h"

struct rs_imported_communicator {
    RS_VECTOR(int32_t) ranks; /* by place; -1 where it is not known */
    size_t present;           /* members with data */
};

struct rs_imported_communicators {
    struct rs_map numbers;
    RS_VECTOR(struct rs_imported_communicator) all;
};

/* Also gives every membership its place and size. */
struct rs_imported_communicators rs_gather_communicators(struct rs_imported_job *job,
                                                         int32_t rank_count);

/* NULL for an inferred one that no other rank has joined. */
const struct rs_imported_communicator *
rs_communicator_of(const struct rs_imported_communicators *communicators,
                   const struct rs_membership *membership);

/* Defines the process's next communicator of MPI's, or its membership with that number. */
void rs_define_communicator(struct rs_spool_writer *spool, int32_t number,
                            const struct rs_membership *membership, const int32_t *ranks);

void rs_imported_communicators_free(struct rs_imported_communicators *communicators);
