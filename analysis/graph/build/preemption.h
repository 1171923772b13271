/* Ranks that share a GPU take turns on it, and a kernel's time includes the turns that it sat out.
 * This finds such kernels, so that their rank is not blamed for them. One thread. */
#pragma once

#include "base/spans.h"

#include <stdbool.h>

/* A kernel. */
struct rs_turn {
    struct rs_span span;
    int32_t rank;
    uint32_t node;
    bool preempted;
};

/* Of one GPU's kernels, marks each inside which another rank's begins or ends. */
void rs_mark_preempted(struct rs_turn *turns, size_t count);
