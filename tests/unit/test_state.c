/* The recording's state, the windows that drive it, and the collectors that hear of them. */
#include "unit.h"

#include "clock/ticks.h"
#include "runtime/collectors.h"
#include "runtime/control.h"
#include "runtime/journal.h"
#include "runtime/state.h"
#include "runtime/windows.h"

static struct {
    int window_rows, edges;
    enum rs_state states[8]; /* as the collector found them */
} seen;

void rs_control_wake(void) {
}

void rs_journal_put(unsigned type, const void *record, size_t size) {
    (void)record, (void)size;
    seen.window_rows += type == rs_table_windows;
}

void rs_journal_put_row(unsigned type, const void *record, size_t size) {
    rs_journal_put(type, record, size);
}

static void follow_window(bool is_open) {
    assert_int_equal(is_open, rs_state() == RS_RESUMING || rs_state() == RS_RECORDING);
    seen.states[seen.edges++] = rs_state();
}

static void begin(enum rs_trigger trigger) {
    static const struct rs_collector collector = {.follow_window = follow_window};
    static struct rs_options options;
    options = (struct rs_options){.trigger = trigger};
    rs_recording = (struct rs_recording){RS_RECORDING, INT64_MAX, NULL};
    memset(&seen, 0, sizeof seen);
    rs_ticks_choose(true);
    rs_windows_configure(&options);
    rs_collector_register(RS_COLLECTOR_GPU, &collector);
}

static void collectors_hear_before_a_window_opens_and_after_it_closes(void **state) {
    (void)state;
    begin(RS_TRIGGER_CUDA);
    assert_int_equal(rs_state(), RS_PAUSED);
    rs_windows_trigger(RS_TRIGGER_CUDA, true);
    assert_int_equal(rs_state(), RS_RECORDING);
    rs_windows_trigger(RS_TRIGGER_CUDA, true);
    rs_windows_trigger(RS_TRIGGER_CUDA, false);
    assert_int_equal(rs_state(), RS_PAUSED);
    assert_int_equal(seen.edges, 2);
    assert_int_equal(seen.states[0], RS_RESUMING);
    assert_int_equal(seen.states[1], RS_PAUSING);
    assert_int_equal(seen.window_rows, 2); /* the empty first one too */
}

static void a_collector_that_comes_late_is_told_the_side_once(void **state) {
    (void)state;
    begin(RS_TRIGGER_CUDA);
    rs_windows_announce();
    rs_windows_keep_time();
    assert_int_equal(seen.edges, 1);
    assert_int_equal(seen.states[0], RS_PAUSED);
}

static void only_what_began_before_a_pause_is_kept(void **state) {
    (void)state;
    begin(RS_TRIGGER_NONE);
    rs_state_begin_pause(100);
    rs_state_finish_pause();
    assert_true(rs_state_keeps(99));
    assert_false(rs_state_keeps(100));
    rs_state_begin_resume();
    assert_false(rs_state_keeps(100));
    rs_state_finish_resume();
    assert_true(rs_state_keeps(100));
}

static void pause_now(void) {
    rs_state_begin_pause(1);
}

static void fail_now(void) {
    rs_state_fail("a reason");
}

static void each_step_leads_where_the_header_says(void **state) {
    (void)state;
    enum {
        R = RS_RECORDING,
        PG = RS_PAUSING,
        P = RS_PAUSED,
        RG = RS_RESUMING,
        F = RS_FAILING,
        S = RS_STOPPED
    };
    static const struct {
        void (*step)(void);
        int to[6]; /* by the state before */
    } steps[] = {{pause_now, {PG, PG, P, RG, F, S}},
                 {rs_state_finish_pause, {R, P, P, RG, F, S}},
                 {rs_state_begin_resume, {R, PG, RG, RG, F, S}},
                 {rs_state_finish_resume, {R, PG, P, R, F, S}},
                 {fail_now, {F, F, F, F, F, S}},
                 {rs_state_stop, {S, S, S, S, S, S}},
                 {rs_state_after_fork, {R, R, R, R, R, S}}};
    for (size_t i = 0; i < RS_COUNT_OF(steps); i++) {
        for (enum rs_state from = RS_RECORDING; from <= RS_STOPPED; from++) {
            rs_recording = (struct rs_recording){from, INT64_MAX, NULL};
            steps[i].step();
            assert_int_equal(rs_state(), steps[i].to[from]);
        }
    }
}

static void the_first_reason_for_a_failure_stays(void **state) {
    (void)state;
    begin(RS_TRIGGER_NONE);
    rs_state_fail("first");
    rs_state_fail("second");
    assert_string_equal(rs_state_failure(), "first");
    assert_false(rs_state_is_running());
    assert_true(rs_state_has_open_window());
}

static void a_forked_child_keeps_the_window_but_not_the_parents_collectors(void **state) {
    (void)state;
    begin(RS_TRIGGER_CUDA);
    rs_state_fail("the parent's");
    rs_state_after_fork();
    rs_collectors_after_fork();
    assert_int_equal(rs_state(), RS_PAUSED);
    assert_null(rs_state_failure());
    rs_windows_trigger(RS_TRIGGER_CUDA, true);
    assert_int_equal(rs_state(), RS_RECORDING);
    assert_int_equal(seen.edges, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(collectors_hear_before_a_window_opens_and_after_it_closes),
        cmocka_unit_test(a_collector_that_comes_late_is_told_the_side_once),
        cmocka_unit_test(only_what_began_before_a_pause_is_kept),
        cmocka_unit_test(each_step_leads_where_the_header_says),
        cmocka_unit_test(the_first_reason_for_a_failure_stays),
        cmocka_unit_test(a_forked_child_keeps_the_window_but_not_the_parents_collectors)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
