/* Finds the spools in a job's or a process tree's folder, and which of them are still being
 * written. One thread. */
#pragma once

#include "base/vector.h"
#include "format/heartbeat.h"

struct rs_listed_spool {
    char *path;
    int rank;
    int family; /* the rank that it is filed under, which workers.h may not leave it */
    bool in_tree;
    bool is_launcher; /* it has only started the workers; see workers.h */

    /* Set by rs_spool_list_examine(). */
    enum { RS_LISTED_SPOOL_READABLE, RS_LISTED_SPOOL_ELSEWHERE, RS_LISTED_SPOOL_UNREADABLE } state;
    bool live;          /* for certain */
    bool has_ended;     /* likewise: nothing more will be written to it */
    bool job_has_ended; /* as far as this spool tells, nor will its process tree do more */
    bool is_root;
    int world_size;
    int64_t birth;
    int pid;
    uint64_t host; /* a hash */
    int64_t last_unix_ns;
    struct rs_rank_claim claim;

    /* For its own use. */
    bool undecided;
    int64_t serial;
};
typedef RS_VECTOR(struct rs_listed_spool) rs_spool_list;

/* Appends what the folder holds: the ranks' spools by rank, then the process trees' by rank. */
rs_status rs_spool_list_read(const char *folder, rs_spool_list *spools);
void rs_spool_list_sort(rs_spool_list *spools);

/* The newest run in `from`, or with NULL in the output's spool; `from` may be the run itself. Fills
 * `folder` with its absolute path, `spools` with what is there, and `runs` with how many there were
 * to choose from. */
rs_status rs_spool_list_find_run(const char *output, const char *from, rs_bytes *folder,
                                 rs_spool_list *spools, int *runs);

/* Reads the heartbeats. Takes a moment where one may still be beating, and a few seconds where a
 * rank's is, since killed ranks may linger. `at_exit` means that the caller is of the job. */
void rs_spool_list_examine(rs_spool_list *spools, bool at_exit);

/* The same, without waiting to see which are live. */
void rs_spool_list_glance(rs_spool_list *spools);

/* After either: whether the job in that folder is certainly over, and all its spools are here. */
bool rs_spool_list_is_over(const rs_spool_list *spools, const char *job_folder);

/* The first that is in this state, or NULL. */
const struct rs_listed_spool *rs_spool_list_first(const rs_spool_list *spools, int state);
const struct rs_listed_spool *rs_spool_list_first_live(const rs_spool_list *spools, bool trees_too);

void rs_spool_list_free(rs_spool_list *spools);
