/* Makes whole spools of the processes that the readers have left. One thread. */
#pragma once

#include "analysis/import/common/job.h"

/* Gives every process a rank, and sorts them by it, with children last. `rank_count` includes those
 * without data. */
rs_status rs_number_ranks(struct rs_imported_job *job, int32_t *rank_count);

/* Pairs their operations, writes the rows that were held back, and notes what the sources lack. */
rs_status rs_complete_spools(struct rs_imported_job *job, int32_t rank_count);
