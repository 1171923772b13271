/* Says why nothing was recorded where no code of ours is left in the program to say so: it is
 * static, it has lost the preload, or it used neither MPI nor CUDA.
 *
 * `rankscope run` becomes the program, so it leaves a process behind for this, for rank 0 alone.
 * That holds a lock (see system/host_lock.h) whose key is in a variable. It ends as soon as any
 * process that records, or speaks for itself, connects to it. */
#pragma once

/* Just before the program is run. `output` is the absolute pattern, or NULL. */
void rs_observer_start(const char *program, const char *output);
