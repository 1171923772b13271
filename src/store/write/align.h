/* Puts every process of the job on the common clock, and bounds its error. Collective. */
#pragma once

#include "store/write/partition.h"

/* Needs the job-wide numbers. Fills in each process's clock fields, and the partition's origin. */
rs_status rs_partition_align(struct rs_partition *partition);
