/* Puts NCCL's communicators together from the memberships that the processes know. One thread. */
#pragma once

#include "store/write/partition.h"

/* Collective. Fills in the catalog's members, once their rows have been placed. */
rs_status rs_nccl_members_fill(struct rs_partition *partition);

/* Gives a row of /nccl its communicator and peer, in place of a membership and a place. */
void rs_nccl_members_translate(const struct rs_partition *partition, const struct rs_scan *scan,
                               int64_t *row);
