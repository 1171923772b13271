/* Finds the ranks of a job without MPI by what its processes claim, where the process trees are not
 * the ranks. Variables count first, then NCCL's communicators, then the order of starting. Every
 * other process becomes a child of the worker that started it. One thread. */
#pragma once

#include "store/recover/spool_list.h"

/* For an examined list of process trees. It sets `rank`, `world_size`, `is_root` and `is_launcher`,
 * and sorts. `source` gets the file's attribute ranks_from, or NULL if nothing has changed. */
rs_status rs_workers_number(rs_spool_list *spools, const char **source);

/* Whether the process has given no GPU any work. */
bool rs_spool_is_idle(const struct rs_listed_spool *found);
