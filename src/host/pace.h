/* Sets the time between samples of stacks, so that they take no more than a share of one core. A
 * short run may take more, up to an allowance, since it has few samples anyway. */
#pragma once

#include "base/numbers.h"

/* Every period is the least one times a power of two. */
#define RS_LEAST_SAMPLE_PERIOD_NS (10 * RS_MS)
#define RS_SAMPLING_SHARE 0.003
#define RS_SAMPLING_ALLOWANCE_NS (30 * RS_MS)

struct rs_pace {
    int64_t period_ns;
    int64_t credit_ns;            /* what is left of the allowance; below 0, a debt */
    int64_t reckoned_ns, cost_ns; /* the time of the last reckoning, and the cost until then */
};

struct rs_pace rs_pace_begin(int64_t now_ns);

/* `cost_ns` is the CPU time of all sampling so far. */
void rs_pace_reckon(struct rs_pace *pace, int64_t now_ns, int64_t cost_ns);
