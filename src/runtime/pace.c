#include "runtime/pace.h"

#include "runtime/environment.h"
#include "runtime/state.h"

#define TICK_NS (250 * RS_MS)
#define MARGIN_NS (100 * RS_US) /* so that a tick does not come just before an interval's end */

/* CUPTI delivers a window's last records after it has closed. */
#define AFTER_WINDOW_NS (2 * RS_SECOND)

enum { AGE_PER_PAUSE = 4, LONGEST_PAUSE = 64 /* intervals */ };

static struct { int64_t first_interval, due_interval, in_window_ns; } pace;

static int64_t interval_ns(void) {
    return rs_environment()->options.watch_interval_ns;
}

int64_t rs_pace_interval(void) {
    return rs_clock_ns(CLOCK_REALTIME) / interval_ns();
}

int64_t rs_pace_until_tick(void) {
    if (!rs_environment()->options.watch)
        return TICK_NS;
    int64_t left_ns = interval_ns() - rs_clock_ns(CLOCK_REALTIME) % interval_ns();
    return RS_MIN(left_ns + MARGIN_NS, TICK_NS);
}

bool rs_pace_is_sparing(void) {
    int64_t now_ns = rs_clock_ns(CLOCK_MONOTONIC);
    pace.in_window_ns = rs_state() == RS_PAUSED ? pace.in_window_ns : now_ns;
    return rs_environment()->options.watch && now_ns - pace.in_window_ns > AFTER_WINDOW_NS;
}

bool rs_pace_is_write_due(bool is_requested) {
    if (!rs_pace_is_sparing())
        return true;
    int64_t interval = rs_pace_interval();
    pace.first_interval = pace.first_interval ? pace.first_interval : interval;
    bool is_due = interval >= pace.due_interval || interval < pace.due_interval - LONGEST_PAUSE;
    if (is_due) {
        /* A power of two, so that all ranks write in the same intervals. */
        int64_t pause = 1;
        while (pause < LONGEST_PAUSE && 2 * pause * AGE_PER_PAUSE <= interval - pace.first_interval)
            pause *= 2;
        pace.due_interval = (interval / pause + 1) * pause;
    }
    return is_due || is_requested;
}

void rs_pace_hurry(void) {
    pace.due_interval = 0;
}
