/* Takes the commands of `rankscope ctl`, and answers them. One process on each host watches the
 * command's file, and the others watch that process. For the control thread, except where noted. */
#pragma once

#include <stdint.h>

/* Any thread: where the process's spool is now. Both paths must stay valid. */
void rs_commands_place(const char *job_folder, const char *entry);

/* Looks for a new command. Returns the requests (see control.h) that carry it out, or 0. */
unsigned rs_commands_take(void);

/* After those were served. It may need more turns. */
void rs_commands_answer(void);

/* When to take the next turn, by the monotonic clock. */
int64_t rs_commands_due_ns(void);

/* Stops watching, until the next look. */
void rs_commands_leave(void);

void rs_commands_after_fork(void);
