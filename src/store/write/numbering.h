/* Gives strings, GPUs, sites, communicators and frames job-wide numbers. Collective. */
#pragma once

#include "store/write/partition.h"

/* Fills in the partition's numberings. Numbers follow the order of the processes, however many
 * writers there are. */
rs_status rs_partition_number(struct rs_partition *partition);
