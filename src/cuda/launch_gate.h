/* Keeps launches away while the GPU's counters are being switched, or are measuring one kernel.
 * Every wait here is bounded, since a launch that is held back may be what the GPU is waiting for.
 * Any thread. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* The graphs that are being captured, which even a query of their context would break. A capture
 * begins inside the gate. */
extern atomic_int rs_gate_captures;

/* Some launches go around the gate, so it can never be shut again. */
extern atomic_bool rs_gate_leaks;

/* Around a launch; a copy or a fill may be one too. */
void rs_gate_enter(void);
void rs_gate_leave(void);

/* Not between those two. Returns whether no launch is under way; then none begins until the gate is
 * opened again. */
bool rs_gate_shut(void);
void rs_gate_open(void);

/* For whoever shut it. Lets each thread make one launch, and then returns as rs_gate_shut() does.
 */
bool rs_gate_admit_waiting(void);
