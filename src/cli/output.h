/* A file that a command writes. An earlier one of its name stays until the new one is whole.
 * One thread. */
#pragma once

#include "cli/subcommands.h"

#include <limits.h>
#include <stdio.h>

struct rs_output {
    const char *path;      /* "-" is the standard output */
    char target[PATH_MAX]; /* the same, behind any links */
    char *temporary;       /* or NULL where the path is written itself, as a device or pipe is */
    FILE *file;
};

/* The value of an option that names one. */
const char *rs_output_argument(const struct rs_subcommand *subcommand, const char *flag,
                               const char *path);

/* Refuses to replace a trace. The store must have been started. */
rs_status rs_output_open(struct rs_output *output);

/* Keeps the file if `status` is success, and returns the outcome. It need not be open. */
rs_status rs_output_close(struct rs_output *output, rs_status status);

/* In place of such a file: a new folder, which is also removed if the command is interrupted.
 * Returns its allocated path, or NULL. */
char *rs_scratch_folder_make(const char *beside);
void rs_scratch_folder_remove(char *folder);
