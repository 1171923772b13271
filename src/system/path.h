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

/* An NFS client remembers for up to a minute what a name meant, and that it was missing. This makes
 * it ask the server again. Both are safe in a signal handler; the second follows no link. */
void rs_path_refresh(const char *path);
bool rs_path_exists(const char *path);

/* Makes a folder in which all may work who may in the one above it. Sets errno on failure. */
bool rs_folder_make_shared(const char *path);

/* Removes a file, or a folder with all that it holds. Follows no link. Safe in a signal handler. */
void rs_path_remove_all(const char *path);

/* Fails for a folder, a device or a pipe, which a rename would replace. */
rs_status rs_path_check_output(const char *path);

/* Waits for its turn, where the file system has locks. Returns a descriptor to close, or -1. */
int rs_folder_lock(const char *folder, int64_t timeout_ns);
