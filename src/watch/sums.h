/* The collector of a watched job: in each interval it takes the other collectors' sums, passes them
 * to the watcher, and keeps their course in /sums. Any thread may call these. */
#pragma once

/* Once the control thread runs. It does nothing without --watch, or a second time. */
void rs_watch_start(void);

/* The next flush takes the last reading. */
void rs_watch_end(void);
