/* A launcher's tasks that never call MPI are a job too, and so are the workers that any program
 * starts. Its last process to leave writes the file. One thread. */
#pragma once

#include "store/recover/spool_list.h"

/* Whether the folder holds such a job; else its process trees are what an MPI job, or one that has
 * been written, left over. `spools` is examined, and has process trees only. */
bool rs_process_trees_are_job(const char *output, const char *job_folder,
                              const rs_spool_list *spools);

/* Whether the roots of all process trees that have a folder have exited. Looks from `rank` on. */
bool rs_process_trees_have_ended(const char *job_folder, int rank, int size);

/* Where the list has no ranks, makes them of the workers, or else of the first in each process
 * tree. See workers.h for `ranks_from`. */
rs_status rs_process_trees_promote(rs_spool_list *spools, const char **ranks_from);

/* Whether it is torchrun's own, which has only counted the GPUs. */
bool rs_process_tree_is_idle_launcher(const char *tree_folder, const rs_spool_list *spools);
