/* Turns the output option into a file name, by Slurm's rules for its own output files. Reads the
 * launcher's variables, so call it when launcher.h may be called. */
#pragma once

#include <stdbool.h>

/* `job` is from rs_launcher_job_id(); `tagged` puts it before the name's ending. Allocated, and
 * NULL when out of memory. */
char *rs_naming_expand(const char *pattern, const char *job, bool tagged);
