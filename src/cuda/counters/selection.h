/* Which launches may be measured. Measuring synchronises the context, so none may while a kernel
 * that waits for a peer could be running there. Any thread. */
#pragma once

#include "base/vector.h"
#include "cuda/counters/counters.h"

/* One kernel in one context. The counts are changed behind the shut gate. */
struct rs_kernel_progress {
    int32_t name;
    bool is_chosen, waits_for_peer;
    _Atomic int64_t rounds; /* through all the metrics */
    size_t group, pass;     /* the next */
    rs_bytes data;          /* of the passes so far */
};

/* NULL unless the options choose this launch. */
struct rs_kernel_progress *rs_selection_choose(const struct rs_launch *launch);

/* With the gate shut. Tells the user, once, why it is not. */
bool rs_selection_is_safe(const struct rs_launch *launch);
