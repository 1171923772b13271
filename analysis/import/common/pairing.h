/* Numbers the operations of all processes, so that partners agree. One thread. */
#pragma once

#include "analysis/import/common/job.h"

/* The processes rest, and are in the order of their ranks. Where a communicator is unknown, those
 * whose operations keep ending together get a membership of a new one. */
void rs_pair_operations(struct rs_imported_job *job);
