/* Keeps launches away while tracing or the GPU's counters are switched, or one kernel is measured.
 * Every wait here is bounded, since a launch that is held back may be what the GPU is waiting for.
 * Any thread. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The graphs that are being captured, which even a query of their context would break. A capture
 * begins inside the gate. */
extern atomic_int rs_gate_captures;

/* Some launches go around the gate, so it can never be shut again. */
extern atomic_bool rs_gate_leaks;

/* Each launch, copy and fill that is under way has passed it. */
extern atomic_bool rs_gate_sees_all;

/* Around a launch; a copy or a fill may be one too. */
void rs_gate_enter(void);
void rs_gate_leave(void);

/* Not between those two. Returns whether no launch is under way; then none begins until the gate is
 * opened again. */
bool rs_gate_shut(void);
bool rs_gate_shut_within(int64_t timeout_ns); /* for those launches, in place of a second */
void rs_gate_open(void);

/* For whoever shut it. Lets each thread make one launch, and then returns as rs_gate_shut()
 * does. */
bool rs_gate_admit_waiting(void);
