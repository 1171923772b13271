/* The GPU's part of a watched rank's sums. It comes from the hook on the driver, and needs no
 * CUPTI.
 *
 * A kernel of NCCL's on a stream of its own may wait beside useful work, so its time says little.
 * What counts is the time that the stream with the other kernels loses: to NCCL's kernels in it,
 * and to waiting for other streams. */
#pragma once

#include "cuda/cupti/library.h"
#include "format/watch.h"

/* While CUDA starts. */
void rs_gpu_sums_start(void);

/* For the control thread. */
void rs_gpu_sums_add(struct rs_raw_reading *to);
