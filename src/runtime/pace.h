/* When the control thread works, and when it writes. A watched job spares the file system: outside
 * a window, a process writes its spool ever more rarely. For the control thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The number of the watch's interval that the wall clock is in. All hosts agree on it. */
int64_t rs_pace_interval(void);

/* The time from now until the next tick. */
int64_t rs_pace_until_tick(void);

/* Whether records are to wait for the next write that is due. */
bool rs_pace_is_sparing(void);

/* At each tick: whether to write the spool and its heartbeat. */
bool rs_pace_is_write_due(bool is_requested);

/* Has the next tick write. */
void rs_pace_hurry(void);
