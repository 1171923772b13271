/* MPI's part of a watched rank's sums. For the control thread. */
#pragma once

#include "format/watch.h"
#include "wrappers/caller.h"

/* They grow by what the thread with the most calls has done since the last time. */
void rs_call_sums_add(struct rs_caller *callers, struct rs_raw_reading *to);

/* Any thread: the rank has become a member of a communicator of this size. */
void rs_call_sums_note_group(int size);
