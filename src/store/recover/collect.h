/* Brings the spools that only other nodes can read into writer 0's folder, over MPI. Collective. */
#pragma once

#include "store/recover/spool_list.h"
#include "team/team.h"

/* Takes those that have certainly ended. `sent` gets this writer's originals, for the caller to
 * remove. */
rs_status rs_collect_spools(const struct rs_team *team, const char *job_folder,
                            rs_spool_list *sent);
