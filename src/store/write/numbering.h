/* Gives strings, GPUs, sites and communicators job-wide numbers. Collective. */
#pragma once

#include "store/write/partition.h"

/* Fills in the share's numberings. Numbers follow the order of the processes, however many writers
 * there are. */
rs_status rs_partition_number(struct rs_partition *partition);
