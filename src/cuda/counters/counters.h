/* Hardware counters around single launches, through CUPTI's range profiler. No kernel is replayed:
 * each launch takes one pass, and the next launch of that kernel takes the next. These run on the
 * launching thread, inside CUPTI's callbacks. */
#pragma once

#include "cuda/counters/sessions.h"

struct rs_launch {
    CUcontext context;
    CUstream stream;
    const char *symbol; /* NULL for a graph */
    uint32_t correlation;
};

/* Outside the launch gate. Returns whether this launch is measured; then the gate is shut, and the
 * second must follow the launch. */
bool rs_counters_begin(const struct rs_launch *launch);
void rs_counters_end(void);

/* Inside the gate, for a launch that is not measured. */
void rs_counters_note(const struct rs_launch *launch);

/* A stream is about to be destroyed, or with NULL the whole context. */
void rs_counters_forget(CUcontext context, const CUstream *stream);
