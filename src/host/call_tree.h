/* Merges a native stack with Python's, and gives each path of calls a number. The sampler's thread.
 */
#pragma once

#include "format/commands.h"
#include "host/unwind.h"

/* The number of the innermost frame, or -1. Frames that are new go into the journal. */
int32_t rs_call_tree_add(const struct rs_native_stack *native,
                         const struct rs_python_stack *python);

/* That frame and its nearest callers, as in an answer to `rankscope ctl`. */
void rs_call_tree_describe(int32_t frame, char text[RS_ANSWERED_STACK_BYTES]);

void rs_call_tree_after_fork(void);
