/* What the parts of the CUPTI double share. Any thread. */
#pragma once

#include "double.h"

/* Success, unless DOUBLE_FAIL picks this call. */
CUptiResult double_outcome(const char *function);

/* The GPU's counters, which one client at a time has. DOUBLE_COUNTERS is what taking them returns.
 * With DOUBLE_STRICT, it aborts if a launch is under way in another thread, as does a first
 * subscription after cuInit, tracing a kind for a second time, and changing or freeing a buffer
 * from a forced flush. */
CUptiResult double_take_counters(const char *function,
                                 void (*observer)(const struct double_kernel *));
void double_return_counters(void);
