/* Puts NCCL's communicators together from the seats that the processes know. One thread. */
#pragma once

#include "store/write/partition.h"

/* Collective. Fills in the catalog's members, once their rows have been placed. */
rs_status rs_seats_fill(struct rs_share *share);

/* Gives a row of /nccl its communicator and peer, in place of a seat and a place. */
void rs_seats_translate(const struct rs_share *share, const struct rs_scan *scan, int64_t *row);
