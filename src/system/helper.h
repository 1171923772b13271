/* Processes that rankscope starts beside the program. Any thread; nothing is allocated. */
#pragma once

#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>

/* Of an entry of the environment. A helper must not be profiled, or join the job. */
bool rs_helper_inherits(const char *variable);

/* With no signal blocked. `files` may be NULL. Returns 0 or an errno. */
int rs_helper_start(const char *const *arguments, char *const *variables,
                    const posix_spawn_file_actions_t *files, pid_t *helper);

/* Kills it at the deadline, by the monotonic clock. The program may reap it first, so its exit
 * status is not known. */
bool rs_helper_await(pid_t helper, int64_t deadline_ns);
