/* The collector of GPU work and CUDA calls. After any failure it disables CUPTI and goes
 * quiet, without waiting for the GPU. */
#pragma once

#include "system/options.h"

/* From the thread that starts CUDA. Tells the user of a failure. */
void rs_gpu_collector_start(const struct rs_options *options);
