/* What the parts of the CUPTI double share. Any thread. */
#pragma once

#include "double.h"

/* Success, unless DOUBLE_FAIL picks this call. */
CUptiResult double_outcome(const char *function);

/* With DOUBLE_STRICT, it aborts if a launch or a copy is under way in another thread. So do
 * switching the counters or the tracing of GPU work then, a first subscription after cuInit, and
 * changing or freeing a buffer from a forced flush. */
void double_forbid_launches(void);

/* The GPU's counters, which one client at a time has. DOUBLE_COUNTERS is what taking them returns.
 */
CUptiResult double_take_counters(const char *function,
                                 void (*observer)(const struct double_kernel *));
void double_return_counters(void);
