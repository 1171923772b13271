/* Starting and stopping a sampler waits inside CUPTI for the context's kernels, and deadlocks with
 * a launch that comes meanwhile. So both are done only at a moment when no kernel runs. Any thread,
 * with the context current. */
#pragma once

#include "cuda/cupti/library.h"

/* A running kernel may be waiting for the next launch, so each try has one more launch before it.
 * The first waits for 50 ms, and each further one twice as long. */
enum { RS_IDLE_TRIES = 6 };

/* One try, from 0, with the gate shut. */
rs_status rs_await_idleness(CUcontext context, int attempt);

/* The same, where launches have only just begun to pass the gate. One from before may still be
 * under way, however long ago it began, if its thread was preempted. */
rs_status rs_await_unseen_launches(CUcontext context, int attempt);

/* All tries. The gate is shut if and only if it succeeds. */
rs_status rs_shut_gate_when_idle(CUcontext context);
