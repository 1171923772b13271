/* Threads only change the inputs. Whichever of them finds nobody at work then brings the window in
 * line, so a thread inside one of CUPTI's callbacks never depends on one that is calling CUPTI. */
#include "runtime/windows.h"

#include "clock/ticks.h"
#include "runtime/collectors.h"
#include "runtime/control.h"
#include "runtime/journal.h"
#include "runtime/state.h"

#include <errno.h>

/* How long a thread waits for another to finish a switch. */
#define TIMEOUT_NS RS_SECOND

static struct {
    const struct rs_options *options;

    /* The inputs. Times are by the wall clock, which NTP keeps alike on all hosts for good. */
    _Atomic int64_t origin_ns, allowed_ns; /* the second: when the program last allowed a window */
    atomic_bool paused, warming_up;
    atomic_int triggers;
    _Atomic enum rs_override override;
    _Atomic int64_t commanded_until_ns, sampled_until_ns;
    _Atomic enum rs_edge_cause cause; /* of the latest change to them */

    atomic_bool stale, busy, must_announce;
    atomic_bool is_limited; /* it has been closed at some time */
    _Atomic int64_t opened_ticks;
    _Atomic enum rs_edge_cause opened_by;
} windows;

static bool is_allowed(void) {
    return !windows.paused && !windows.warming_up && windows.triggers > 0;
}

/* Lowers `change_ns` to the time until the schedule's next edge. */
static bool is_scheduled(int64_t now_ns, int64_t *change_ns) {
    const struct rs_options *options = windows.options;
    int64_t start_ns = windows.origin_ns + options->delay_ns;
    if (options->delay_ns && now_ns < start_ns) {
        *change_ns = RS_MIN(*change_ns, start_ns - now_ns);
        return false;
    }
    if (!options->duration_ns)
        return true;
    int64_t age_ns = options->every_ns ? RS_MAX(now_ns - start_ns, 0) % options->every_ns
                                       : now_ns - RS_MAX(start_ns, windows.allowed_ns);
    bool inside = age_ns < options->duration_ns;
    if (inside || options->every_ns)
        *change_ns =
            RS_MIN(*change_ns, (inside ? options->duration_ns : options->every_ns) - age_ns);
    return inside;
}

static bool is_wanted(int64_t *change_ns) {
    int64_t now_ns = rs_clock_ns(CLOCK_REALTIME);
    int64_t sampled_ns = windows.sampled_until_ns - now_ns;
    int64_t commanded_ns = sampled_ns > 0 ? sampled_ns : windows.commanded_until_ns - now_ns;
    *change_ns = commanded_ns > 0 ? commanded_ns : RS_SECOND;
    if (commanded_ns > 0 || windows.override != RS_NO_OVERRIDE)
        return commanded_ns > 0 || windows.override == RS_FORCED_OPEN;
    return is_scheduled(now_ns, change_ns) && is_allowed();
}

static struct rs_windows_record window_until(int64_t end_ticks, enum rs_edge_cause cause) {
    int64_t start_ticks = windows.opened_ticks;
    return (struct rs_windows_record){start_ticks, RS_MAX(end_ticks - start_ticks, 0),
                                      (int8_t)windows.opened_by, (int8_t)cause};
}

/* The first row is a definition, so that the spool's cap cannot erase that there are windows. */
static void close_window(int64_t ticks, enum rs_edge_cause cause) {
    struct rs_windows_record row = window_until(ticks, cause);
    rs_state_begin_pause(ticks);
    (windows.is_limited ? rs_journal_put_row : rs_journal_put)(rs_table_windows, &row, sizeof row);
    windows.is_limited = true;
}

static void tell_collectors(bool is_open) {
    RS_EACH_COLLECTOR (collector, follow_window)
        collector->follow_window(is_open);
}

/* The collectors are at work for all of a window. */
static void switch_to(bool open) {
    enum rs_edge_cause cause = atomic_exchange(&windows.cause, RS_BY_CLOCK);
    bool must_announce = atomic_exchange(&windows.must_announce, false);
    if (open == rs_state_has_open_window()) {
        if (must_announce)
            tell_collectors(open);
    } else if (open) {
        rs_state_begin_resume();
        tell_collectors(true);
        windows.opened_by = cause;
        windows.opened_ticks = rs_ticks(); /* for a heartbeat that comes in between */
        rs_state_finish_resume();
        windows.opened_ticks = rs_ticks();
    } else {
        close_window(rs_ticks(), cause);
        tell_collectors(false);
        rs_state_finish_pause();
    }
}

static int64_t settle(int64_t timeout_ns) {
    int saved_errno = errno;
    int64_t change_ns = RS_MS, deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + timeout_ns;
    for (windows.stale = true; windows.stale || windows.busy;) {
        if (!atomic_exchange(&windows.busy, true)) {
            windows.stale = false;
            switch_to(is_wanted(&change_ns));
            windows.busy = false;
        } else if (rs_clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
            rs_sleep_ns(20 * RS_US);
        } else {
            break;
        }
    }
    errno = saved_errno;
    return change_ns;
}

static void settle_for_program(enum rs_edge_cause cause) {
    windows.allowed_ns = rs_clock_ns(CLOCK_REALTIME);
    windows.cause = cause;
    settle(TIMEOUT_NS);
    if (windows.options->duration_ns || windows.options->sample_metrics ||
        windows.options->pc_sampling)
        rs_control_wake();
}

static void give_open_rows(rs_open_row_sink *sink) {
    struct rs_windows_record row = window_until(rs_ticks(), RS_BY_RECORDING);
    if (windows.is_limited && rs_state_has_open_window())
        sink(rs_table_windows, &row, sizeof row);
}

static void answer(struct rs_answer *to) {
    to->recording = rs_state_has_open_window();
}

void rs_windows_set_origin(int64_t origin_ns) {
    windows.origin_ns = origin_ns;
    rs_control_wake();
}

void rs_windows_restart(void) {
    windows.opened_ticks = rs_ticks();
    windows.opened_by = RS_BY_RECORDING;
    windows.is_limited = false;
    if (!rs_state_has_open_window())
        close_window(windows.opened_ticks, RS_BY_RECORDING);
}

static bool after_fork(void) {
    windows.busy = false;
    rs_windows_restart();
    return true;
}

void rs_windows_configure(const struct rs_options *options) {
    static const struct rs_collector collector = {
        .give_open_rows = give_open_rows, .answer = answer, .after_fork = after_fork};
    int64_t change_ns;
    windows.options = options;
    windows.paused = options->trigger == RS_TRIGGER_MPI;
    windows.warming_up = options->skip_launches > 0;
    windows.triggers = options->trigger <= RS_TRIGGER_MPI;
    windows.cause = RS_BY_CLOCK;
    if (!is_wanted(&change_ns)) {
        rs_state_begin_pause(rs_ticks());
        rs_state_finish_pause();
    }
    rs_windows_restart();
    rs_collector_register(RS_COLLECTOR_WINDOWS, &collector);
}

bool rs_windows_samples_on_command(void) {
    return rs_state_has_open_window() && rs_clock_ns(CLOCK_REALTIME) < windows.sampled_until_ns;
}

void rs_windows_announce(void) {
    windows.must_announce = true;
    settle(TIMEOUT_NS);
}

void rs_windows_trigger(enum rs_trigger trigger, bool on) {
    bool changed = false;
    if (trigger == RS_TRIGGER_MPI && windows.options->trigger != RS_TRIGGER_NONE)
        changed = atomic_exchange(&windows.paused, !on) == on;
    else if (trigger == RS_TRIGGER_CUDA && windows.options->trigger == trigger)
        changed = atomic_exchange(&windows.triggers, on) != on;
    else if (trigger == RS_TRIGGER_NVTX && windows.options->trigger == trigger)
        changed = atomic_fetch_add(&windows.triggers, on ? 1 : -1) == !on;
    if (changed)
        settle_for_program(RS_BY_PROGRAM);
}

void rs_windows_end_warm_up(void) {
    windows.warming_up = false;
    settle_for_program(RS_BY_LAUNCHES);
}

void rs_windows_obey(const struct rs_command *command, bool is_for_us) {
    int64_t until_ns = rs_clock_ns(CLOCK_REALTIME) + command->duration_ns;
    windows.override = command->override;
    if (command->verb == RS_VERB_STATUS || command->verb == RS_VERB_SNAPSHOT || !is_for_us)
        return;
    if (command->verb != RS_VERB_SAMPLE)
        windows.commanded_until_ns = until_ns;
    if (command->verb != RS_VERB_START)
        windows.sampled_until_ns = until_ns;
    windows.cause = RS_BY_COMMAND;
    settle(TIMEOUT_NS);
}

int64_t rs_windows_keep_time(void) {
    return settle(0);
}
