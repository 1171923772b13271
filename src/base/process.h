/* What /proc tells of processes and threads. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* When it started; 0 once it has exited. Safe in a signal handler. */
int64_t rs_process_birth(int pid);

/* Unlike its id, this also tells when it has run another program. */
bool rs_process_has_open(int pid, const struct stat *file);

/* Returns true once each other thread of this process is asleep, or has run for 10 ms since the
 * call. None is then still preempted in a short piece of work that it began before. */
bool rs_process_await_turns(int64_t patience_ns);
