/* What rankscope's OTF2 archives hold beyond OTF2's own records, so that importing one loses
 * nothing.
 *
 * A row that is a region has its other columns as attributes of its enter event, where they differ
 * from their defaults; the duration always. Every other row is a metric event on its process's
 * location of metrics, and the job's own tables come first on the first such location. Attributes
 * and metrics are named "table/column". The trace's strings keep their numbers, and its root
 * attributes are properties of the first location group. One thread. */
#pragma once

#include "base/status.h"

#include <otf2/otf2.h>

#define RS_OTF2_CREATOR "rankscope"

/* Keeps the library's messages from the terminal, and forgets any earlier error. */
void rs_otf2_catch_errors(void);

/* Fails with the first error since then. */
rs_status rs_otf2_status(void);

/* From now on an error ends the command, with a message that names that output. After a failed
 * write OTF2 3.0 crashes, even within the same call, so it must not be returned to. */
void rs_otf2_exit_on_error(const char *name);
