/* Builds the file from a folder of spools, and then removes those that have certainly ended.
 * One thread. */
#pragma once

#include "store/recover/spool_list.h"
#include "store/write/writer.h"

struct rs_recovery {
    struct rs_team team;
    const char *output, *writer;
    bool at_exit;   /* for the job itself, as it ends; then a file with fewer ranks is no use */
    bool announce;  /* says where the file is even if that is `output` */
    bool has_ended; /* the user says so, of a job that cannot be seen from here */
    int64_t deadline_ns; /* by the monotonic clock; 0 for none */
    char **written;      /* unless NULL, gets the file's allocated path on writer 0 */
};

/* Collective. Process trees become the ranks' children; or the ranks, where there are no others. */
rs_status rs_recover_job(const struct rs_recovery *recovery, const char *job_folder);

/* For one writer alone: a file of a process tree's own. Its root, or else its earliest process,
 * stands as rank 0. */
rs_status rs_recover_tree(const struct rs_recovery *recovery, const char *tree_folder);

/* For one writer alone: a file from the readable spools of a job that goes on, which are left. */
rs_status rs_recover_snapshot(const char *output, const char *job, rs_spool_list *spools);
