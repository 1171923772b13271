/* Which of CUPTI's records are on. Switching those of GPU work while a thread copies or fills
 * crashes CUPTI about once in sixty times. So once CUDA has started, that is done behind the launch
 * gate, by a thread that is about to pass it. Any thread, except where noted. */
#pragma once

#include "base/status.h"
#include "system/options.h"

/* While CUDA starts. Unless the gate sees all, everything is traced from now on. */
rs_status rs_tracing_start(const struct rs_options *options, bool is_open);

/* At an edge, one thread at a time. Calls are traced at once, and work from the next launch on. */
void rs_tracing_follow_window(bool is_open);

/* Outside the gate. Makes the switch that is due, with bounded waits. */
void rs_tracing_before_launch(void);

/* CUPTI refuses to resume while it samples. So a sampler starts only while nothing is paused, and
 * holds it so. The first two are called with the gate shut. */
bool rs_tracing_is_whole(void);
void rs_tracing_hold(void);
void rs_tracing_release(void);

/* Whether kernels have ever been paused, which can cost them their names in PC samples. */
bool rs_tracing_has_paused_kernels(void);

/* How many launches, copies and fills in a window have gone untraced since the last call. */
int64_t rs_tracing_take_missed(void);

/* Whether CUPTI has refused a switch. */
bool rs_tracing_has_failed(void);

/* The rest is for the control thread. */

/* For each that CUPTI returns, with the number of kernels in all so far. */
void rs_tracing_note_buffer(int64_t kernel_count);

/* Once the program has managed memory, since CUPTI refuses it while the driver is starting. */
void rs_tracing_add_migrations(void);

/* Once the client is leaving: waits for a switch that is under way. */
void rs_tracing_await_switch(void);

/* After that: switches all but the calls off, and returns whether it did, which takes a gate to
 * shut. Kernels stay on under a CUPTI that can deadlock there. What stays on is discarded, or goes
 * to the next client. */
bool rs_tracing_end(void);
