/* Decides, for a process that is leaving, whether its job's file is now to be written. One
 * thread. */
#pragma once

#include "store/recover/recovery.h"

/* `folder` is a job's or a process tree's. Where that is put off or fails, the user is told what to
 * run. */
void rs_write_at_exit(const struct rs_recovery *recovery, const char *folder, bool later);
