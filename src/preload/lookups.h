/* A look-up by a library's handle goes around any preload, so rankscope stands in for dlsym too. It
 * changes the answer for four kinds of name: MPI's functions that we wrap, NCCL's profiler plug-in,
 * and those of cupti_guard.h and driver_hook.h. Any thread.
 */
#pragma once

#include <stdbool.h>

typedef void *rs_lookup(void *handle, const char *name);

/* The function that is to answer a look-up by that handle. */
rs_lookup *rs_lookup_choose(void *handle, const char *name, const void *caller);

/* The dlsym that ours hides. */
rs_lookup *rs_lookup_next(void);
