/* NCCL loads one profiler plug-in, and a site may have its own. rankscope then stands between the
 * two, and passes on the calls that the site's would have got. Any thread; NCCL chooses its plug-in
 * under a lock, and while it has no communicator. */
#pragma once

#include "cuda/nccl/profiler.h"

/* The plug-in that NCCL would have loaded if NCCL_PROFILER_PLUGIN did not name ours; or NULL. */
void *rs_neighbour_open(void);

/* `version` is from 4 to 7. NULL forgets it. */
void rs_neighbour_set(const struct rs_nccl_profiler *profiler, int version);

/* Those of the interface. The first returns false if there is none, or it has declined. */
bool rs_neighbour_join(void **context, uint64_t identity, const char *name, int nodes, int size,
                       int place, void *logger);
void rs_neighbour_begin_event(void *context, void **handle, struct rs_nccl_event *event);
void rs_neighbour_end_event(void *handle);
void rs_neighbour_change_event(void *handle, int state, void *arguments);
void rs_neighbour_leave(void *context);

/* The types that it wants, which it may change at any time. */
int rs_neighbour_events(void);
