/* A job may be started piece by piece, as from a shell on each node. Each such launch has a folder
 * of its own. Those whose workers share one of NCCL's communicators, or a rendezvous, are one job.
 * One thread. */
#pragma once

#include "store/recover/spool_list.h"

/* Appends the spools of the job's other launches to the examined ones of `job_folder`, each launch
 * as a further process tree. Returns how many launches it has added. */
int rs_launches_gather(const char *job_folder, rs_spool_list *spools);

/* As rs_spool_list_find_run(), with the job's other launches. `folder` is then the home. */
rs_status rs_launches_find_run(const char *output, const char *from, bool quietly, rs_bytes *folder,
                               rs_spool_list *spools);

/* Each is allocated, and NULL when out of memory: the folder of a spool's launch; and the home,
 * which is the one that all of a job's launches choose. */
char *rs_launch_folder(const struct rs_listed_spool *found);
char *rs_launches_home(const rs_spool_list *spools);

/* Once none is live: moves all process trees into the home, which leaves the list out of date. */
rs_status rs_launches_merge(const char *home, const rs_spool_list *spools);
