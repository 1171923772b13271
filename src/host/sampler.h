/* The collector of stacks. A thread of its own samples a few of the program's: the one that starts
 * the recording, and the first that call MPI, CUDA or NVTX. Any thread. */
#pragma once

/* Once the control thread runs. It starts the collector of cpu_use.h too. */
void rs_sampler_start(void);

/* For good, but in a forked child. */
void rs_sampler_stop(void);
