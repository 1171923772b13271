/* Collects what the job's own messages and collectives say about the order of events on different
 * clock domains. Collective. */
#pragma once

#include "store/write/partition.h"

/* Appends to `orderings` on writer 0. The partition's times must be those of the straight lines.
 * A long run is sampled, so that writer 0 never holds more than a fixed number of events. */
rs_status rs_partition_orderings(const struct rs_partition *partition,
                                 const struct rs_clock_fit *fits, rs_orderings *orderings);
