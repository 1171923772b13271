#include "unit.h"

#include "base/numbers.h"
#include "cuda/activity/window_edges.h"

static int kept[16];
static int64_t start_ns = 1000; /* the edges are at 100, 300 and 500 */

static bool keep(enum rs_table_id table, const void *record, size_t size) {
    (void)table, (void)size;
    kept[((const struct rs_kernels_record *)record)->correlation]++;
    return true;
}

/* A buffer with `kernels` of one launch, and then a call unless that is 0. */
static void decode(uint32_t lent, uint32_t returned, int kernels, uint32_t launch, uint32_t call) {
    struct rs_kernels_record record = {.start = start_ns, .correlation = launch};
    int64_t invalid = 0;
    bool wants_work = rs_edges_begin_buffer(lent, returned);
    for (int i = 0; wants_work && i < kernels; i++)
        if (!rs_edges_defer(rs_table_kernels, &record, sizeof record, launch))
            keep(rs_table_kernels, &record, sizeof record);
    if (call)
        rs_edges_note_call(call);
    assert_int_equal(rs_edges_end_buffer(keep, &invalid), RS_OK);
}

static void only_changes_are_edges(void **state) {
    (void)state;
    const bool opens[] = {true, false, false, true, true, false};
    for (size_t i = 0; i < RS_COUNT_OF(opens); i++)
        rs_edges_cross(opens[i], 100 * (int64_t)i);
    assert_int_equal(rs_edges_count(), 3);
    assert_true(rs_edges_is_closed_since(3));
    assert_false(rs_edges_is_closed_since(1) || rs_edges_is_closed_since(2));
}

static void a_call_counts_where_it_began(void **state) {
    (void)state;
    rs_edges_begin_buffer(0, 3);
    for (int64_t time = 0; time < 700; time++)
        assert_int_equal(rs_edges_hold(time, 700), time < 100 || (time >= 300 && time < 500));
    rs_edges_begin_buffer(1, 1);
    assert_true(rs_edges_hold(50, 150));
    assert_false(rs_edges_hold(150, 160));
    rs_edges_begin_buffer(2, 2);
    assert_false(rs_edges_hold(250, 350));
    assert_true(rs_edges_hold(50, 350));
    assert_true(rs_edges_hold(150, 160)); /* the clock has stepped back */
}

static void a_graph_is_whole_however_many_buffers_it_fills(void **state) {
    (void)state;
    for (int i = 0; i < 100; i++)
        decode(2, 3, 9, 1, 0);
    decode(2, 3, 9, 1, 1);
    assert_int_equal(kept[1], 909);
    decode(1, 2, 9, 2, 0);
    for (int i = 0; i < 100; i++)
        decode(2, 2, 9, 2, 0);
    assert_int_equal(kept[2], 909);
}

static void a_call_may_come_back_before_its_kernel(void **state) {
    (void)state;
    decode(2, 2, 0, 0, 3);
    decode(1, 2, 1, 3, 0);
    assert_int_equal(kept[3], 1);
}

static void work_without_a_call_is_left_out(void **state) {
    (void)state;
    decode(1, 1, 5, 4, 0);
    decode(1, 2, 5, 5, 6);
    decode(1, 2, 5, 0, 0);
    for (int i = 0; i < 5; i++)
        decode(2, 2, 1, 7, 7);
    decode(2, 2, 0, 0, 5); /* the ids have wrapped */
    assert_int_equal(kept[0] + kept[4] + kept[5], 0);
    assert_int_equal(kept[7], 5);
}

static void work_that_began_in_the_buffers_window_needs_no_call(void **state) {
    (void)state;
    start_ns = 99;
    decode(0, 3, 1, 8, 0);
    start_ns = 400; /* it may have been launched between the windows */
    decode(0, 3, 1, 9, 0);
    decode(1, 3, 1, 9, 0);
    decode(2, 3, 1, 8, 0);
    assert_true(kept[8] == 2 && kept[9] == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_changes_are_edges),
        cmocka_unit_test(a_call_counts_where_it_began),
        cmocka_unit_test(a_graph_is_whole_however_many_buffers_it_fills),
        cmocka_unit_test(a_call_may_come_back_before_its_kernel),
        cmocka_unit_test(work_without_a_call_is_left_out),
        cmocka_unit_test(work_that_began_in_the_buffers_window_needs_no_call)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
