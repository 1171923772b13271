/* When the process records. The clock, the program and `rankscope ctl` each have a say; see
 * docs/windows.md. Any thread may call these, except where noted. */
#pragma once

#include "format/commands.h"
#include "system/options.h"

/* By the wall clock. It may be set first, and again later. */
void rs_windows_set_origin(int64_t origin_ns);
void rs_windows_configure(const struct rs_options *options);

/* Whether `ctl sample` is in force. */
bool rs_windows_samples_on_command(void);

/* These three have taken effect when they return, so the caller's next launch falls on the right
 * side. A trigger that the options do not ask for is ignored; NVTX ranges may overlap. */
void rs_windows_announce(void); /* tells the collectors the side, for one that has just come */
void rs_windows_trigger(enum rs_trigger trigger, bool on);
void rs_windows_end_warm_up(void);

/* The rest is for the control thread. */

/* Without `is_for_us`, only the command's lasting part counts. */
void rs_windows_obey(const struct rs_command *command, bool is_for_us);

/* Opens or closes what is due. Returns the time until it must be called again. */
int64_t rs_windows_keep_time(void);

/* For a new spool. */
void rs_windows_restart(void);
