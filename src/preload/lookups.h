/* A look-up by a library's handle goes around any preload, so rankscope stands in for dlsym too. It
 * changes the answer for four kinds of name: MPI's functions that we wrap, those with which a
 * program takes CUPTI for itself, NCCL's profiler plug-in, and those of driver_hook.h. Any thread.
 */
#pragma once

#include <stdbool.h>

typedef void *rs_lookup(void *handle, const char *name);

/* The function that is to answer a look-up by that handle. */
rs_lookup *rs_lookup_choose(void *handle, const char *name, const void *caller);

/* The dlsym that ours hides. */
rs_lookup *rs_lookup_next(void);

/* The CUPTI function of that name which the program has last been given ours for, or NULL. */
void *rs_lookup_hidden_cupti(const char *name);
