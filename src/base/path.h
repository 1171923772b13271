/* Paths. Results are allocated, and NULL when out of memory. Any thread may call these. */
#pragma once

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

/* Does not need the path to exist. */
char *rs_path_absolute(const char *path);
char *rs_path_folder(const char *path);

/* Like rs_path_absolute, for a pattern: a % in the current folder's name is doubled. */
char *rs_pattern_absolute(const char *pattern);

/* "a/job.h5" and "x" give "a/job.x.h5". */
char *rs_path_with_tag(const char *path, const char *tag);

/* Where a file written to this path lands: behind any links, also if it does not exist yet. */
char *rs_path_target(const char *path);
bool rs_path_has_same_target(const char *path, const char *other);

/* Fails for a folder, a device or a pipe, which a rename would replace. */
rs_status rs_path_check_output(const char *path);

/* Open MPI 4 overruns a buffer on a longer file name, and ROMIO takes what precedes a colon for the
 * name of a file system. Other paths are written without MPI-IO. */
bool rs_path_suits_mpi_io(const char *path);

/* Waits for its turn, where the file system has locks. Returns a descriptor to close, or -1. */
int rs_folder_lock(const char *folder, int64_t patience_ns);
