/* A launcher's tasks that never call MPI are a job too, in which each family is a rank. Its last
 * process to leave writes the file. One thread. */
#pragma once

#include "store/recover/spool_list.h"

/* Whether the folder holds such a job; else its families are what an MPI job, or one that has been
 * written, left over. `survey` is examined, and has families only. */
bool rs_families_are_job(const char *output, const char *job_folder, const rs_survey *survey);

/* Whether the roots of all families that have a folder have exited. Looks from `rank` on. */
bool rs_families_have_ended(const char *job_folder, int rank, int size);

/* Where the survey has no ranks, makes one of the first in each family. Returns whether it did. */
bool rs_families_promote(rs_survey *survey);

/* Whether it is torchrun's own, which has only counted the GPUs. */
bool rs_family_is_idle_launcher(const char *family_folder, const rs_survey *survey);
