/* Runs a command for the doctor, and keeps what it said. One thread. */
#pragma once

#include "base/status.h"

#include <limits.h>
#include <stdbool.h>

struct rs_trial {
    int exit_status;
    char said[RS_MESSAGE_BYTES / 2]; /* how its output begins, on one line */
    char file[PATH_MAX];             /* the trace, if it was to write one */
};

enum { RS_TRIAL_TIMED_OUT = 124, RS_TRIAL_NOT_FOUND = 127 };

/* Makes an empty folder for trials in `place`. NULL and errno on failure. */
char *rs_trial_folder_make(const char *place);

/* Removes it with all that it holds, and frees the name, which may be NULL. */
void rs_trial_folder_remove(char *folder);

/* `words` ends with NULL. The command is ended after a minute. */
void rs_trial_run(const char *folder, const char *const *words, struct rs_trial *trial);

/* Profiles lib/rankscope/probe: with MPI on two ranks, or else on the GPU without MPI. */
void rs_trial_profile(const char *folder, bool with_mpi, struct rs_trial *trial);

/* The family of MPI whose mpirun is on the PATH, by the name of its folder. */
const char *rs_trial_family(const char *folder);
