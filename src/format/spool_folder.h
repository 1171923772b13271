/* Where spools lie. Any thread may call these; paths are allocated, and NULL when out of memory.
 *
 *   OUTPUT.spool/JOB/rank-N.spool                   between MPI_Init and MPI_Finalize
 *   OUTPUT.spool/JOB/family-N/HOST-PID-TICKS.spool  the rest of rank N's process tree
 *
 * With --spool such an entry is a link to the data. Names that begin with a dot are marks, with
 * which the job's processes tell each other that something was done. */
#pragma once

#include "base/status.h"

#include <stdbool.h>

/* Set by whoever merges the folder's spools. */
#define RS_MARK_WRITING ".merging"
/* Set in a process tree's folder by its root, as that exits. */
#define RS_MARK_ORPHANED ".orphaned"
/* Set in torchrun's by its workers. */
#define RS_MARK_LAUNCHER ".launcher"
/* Set in a job's folder once a file has been written to which more may yet come. It links there. */
#define RS_MARK_PROVISIONAL ".provisional"
/* Set in a job's folder once the job has ended without writing its file. */
#define RS_MARK_LEFT ".left"

char *rs_spool_job_folder(const char *output, const char *job);
char *rs_spool_rank_entry(const char *job_folder, int rank);
char *rs_spool_tree_folder(const char *job_folder, int rank);

/* The rank in the file name of a rank's entry, or of a process tree's folder; else -1. */
int rs_spool_entry_rank(const char *name);
int rs_spool_tree_rank(const char *name);

/* Makes our folders above an entry. Those from JOB down are private to the user, while other users'
 * jobs may share OUTPUT.spool. Sets errno on failure. */
rs_status rs_spool_make_folders(const char *entry);

/* Returns whether this call set the mark; else errno says why not. Safe in a signal handler. */
bool rs_spool_mark(const char *folder, const char *mark);
void rs_spool_unmark(const char *folder, const char *mark);
bool rs_spool_has_mark(const char *folder, const char *mark);

/* Moves a process tree's folder, if it is there, from JOB to the first JOB-earlier-N that lacks
 * it. */
void rs_spool_set_aside(const char *tree_folder);
bool rs_spool_has_earlier_runs(const char *job_folder); /* that have been set aside */

/* Prints the message, unless another process of the job has printed one on that topic. Where no
 * mark can be set, one on each host does. The wait for the disk is bounded. */
void rs_spool_tell_once(const char *job_folder, const char *topic, const char *message);

#define RS_TOPIC_ABSENT_RANK "absent rank"
#define RS_NOTHING_RECORDED "no rank has recorded anything"

/* Prints `reason`, and the command that builds the file from the spool, unless that is empty. */
void rs_spool_advise(const char *reason, const char *output);

/* Removes our folders above an entry, as far as they hold nothing but marks. */
void rs_spool_remove_folders(const char *entry);

/* Removes the entry, the data that it links to, and the folders that this leaves empty. */
void rs_spool_remove(const char *entry);
