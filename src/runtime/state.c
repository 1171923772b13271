#include "runtime/state.h"

#include <stddef.h>

struct rs_recording rs_recording = {RS_RECORDING, INT64_MAX, NULL};

enum rs_state rs_state(void) {
    return rs_recording.state;
}

static void step(enum rs_state from, enum rs_state to) {
    atomic_compare_exchange_strong(&rs_recording.state, &from, to);
}

void rs_state_begin_pause(int64_t closed_ticks) {
    rs_recording.closed_ticks = closed_ticks;
    step(RS_RECORDING, RS_PAUSING);
}

void rs_state_finish_pause(void) {
    step(RS_PAUSING, RS_PAUSED);
}

void rs_state_begin_resume(void) {
    step(RS_PAUSED, RS_RESUMING);
}

void rs_state_finish_resume(void) {
    rs_recording.closed_ticks = INT64_MAX;
    step(RS_RESUMING, RS_RECORDING);
}

void rs_state_fail(const char *reason) {
    const char *none = NULL;
    atomic_compare_exchange_strong(&rs_recording.failure, &none, reason);
    for (enum rs_state now; rs_is_running(now = rs_state());)
        step(now, RS_FAILING);
}

const char *rs_state_failure(void) {
    return rs_recording.failure;
}

void rs_state_stop(void) {
    rs_recording.state = RS_STOPPED;
}

void rs_state_after_fork(void) {
    rs_recording.failure = NULL;
    if (rs_state() != RS_STOPPED)
        rs_recording.state = rs_state_has_open_window() ? RS_RECORDING : RS_PAUSED;
}
