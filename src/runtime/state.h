/* The state of the process's recording. Nothing else keeps a flag for whether it records.
 *
 *   RECORDING ─► PAUSING ─► PAUSED ─► RESUMING ─► RECORDING      windows.c, one thread at a time
 *   any of these ─► FAILING                                       any thread
 *   any ─► STOPPED                                                control.c, or a start that fails
 *
 * Any thread may read it. A step from a state that it does not start from leaves the state alone.
 */
#pragma once

#include "base/numbers.h"

#include <stdatomic.h>
#include <stdbool.h>

enum rs_state {
    RS_RECORDING, /* a window is open; without window options, that is the whole run */
    RS_PAUSING,   /* the window has closed, and the collectors are being told */
    RS_PAUSED,
    RS_RESUMING, /* the collectors are being told that a window is about to open */
    RS_FAILING,  /* nothing new is taken; the control thread will spool the rest, and stop */
    RS_STOPPED   /* for good, also in a forked child */
};

/* Only state.c writes it. It is visible so that the hot path needs no call. */
extern struct rs_recording {
    _Atomic enum rs_state state;
    _Atomic int64_t closed_ticks; /* when the last window closed; INT64_MAX inside one */
    const char *_Atomic failure;
} rs_recording;

enum rs_state rs_state(void);

/* Whether records are taken, now or in a later window. */
RS_INLINE bool rs_is_running(enum rs_state state) {
    return state < RS_FAILING;
}

RS_INLINE bool rs_state_is_running(void) {
    return rs_is_running(atomic_load_explicit(&rs_recording.state, memory_order_relaxed));
}

/* Whether a call or range that began then, and ends now, overlaps a window. */
RS_INLINE bool rs_state_keeps(int64_t start_ticks) {
    return start_ticks < atomic_load_explicit(&rs_recording.closed_ticks, memory_order_relaxed);
}

/* This holds its meaning after a failure, so that the last window gets its row. */
static inline bool rs_state_has_open_window(void) {
    return rs_recording.closed_ticks == INT64_MAX;
}

/* The four steps of the first line. */
void rs_state_begin_pause(int64_t closed_ticks);
void rs_state_finish_pause(void);
void rs_state_begin_resume(void);
void rs_state_finish_resume(void);

/* The first reason stays, and must be a constant. */
void rs_state_fail(const char *reason);
const char *rs_state_failure(void); /* or NULL */

void rs_state_stop(void);

/* A forked child goes on in the parent's window, but without a failure that is not yet a stop. */
void rs_state_after_fork(void);
