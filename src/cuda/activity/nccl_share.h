/* The share of the last seconds that NCCL's kernels took, for `rankscope ctl`. The control thread.
 */
#pragma once

#include <stdint.h>

/* Takes any kernel, with its times on CUPTI's clock. */
void rs_nccl_share_add(const char *symbol, int64_t start_ns, int64_t end_ns);

/* -1 if none has been seen lately. */
double rs_nccl_share(void);
