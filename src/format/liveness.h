/* Whether a spool's process may still write to it. Only a process that can look it up by its id can
 * tell that it has died: from elsewhere, a suspended job looks the same. Whoever can tell leaves a
 * mark beside the spool for the others. Any thread. */
#pragma once

#include "format/heartbeat.h"

enum rs_liveness { RS_MAY_RUN, RS_RUNS, RS_HAS_ENDED };

/* `file` is the entry, open, and `beat` its heartbeat. */
enum rs_liveness rs_liveness_of(const char *entry, int file, const struct rs_heartbeat *beat);

/* Whether the first process of the spool's process tree has certainly exited. */
bool rs_liveness_root_has_exited(const struct rs_heartbeat *beat);

/* Marks a spool to which nothing more will be written, although its heartbeat does not say so. */
void rs_liveness_mark_ended(const char *entry);

/* Marks those in the folder whose processes this one can tell to have died. */
void rs_liveness_mark_dead(const char *tree_folder);
