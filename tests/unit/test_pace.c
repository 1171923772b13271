#include "unit.h"

#include "analysis/support/thresholds.h"
#include "host/pace.h"

struct run {
    struct rs_pace pace;
    int64_t now_ns, cost_ns;
};

/* Returns the number of samples. Each costs between nothing and twice the mean. */
static int sample_for(struct run *run, int64_t duration_ns, int64_t mean_cost_ns) {
    int samples = 0;
    for (int64_t end_ns = run->now_ns + duration_ns; run->now_ns < end_ns; samples++) {
        run->now_ns += run->pace.period_ns;
        run->cost_ns += random_below(2 * mean_cost_ns);
        rs_pace_reckon(&run->pace, run->now_ns, run->cost_ns);
    }
    return samples;
}

static void cheap_samples_come_at_the_full_rate(void **state) {
    (void)state;
    struct run run = {.pace = rs_pace_begin(0)};
    assert_int_equal(sample_for(&run, 100 * RS_SECOND, 20 * RS_US), 10000);
}

static void dear_samples_keep_to_the_share_at_every_moment_and_use_most_of_it(void **state) {
    (void)state;
    for (int64_t cost_ns = 50 * RS_US; cost_ns < RS_MS; cost_ns += cost_ns / 3) {
        struct run run = {.pace = rs_pace_begin(0)};
        double due_ns = 0;
        while (run.now_ns < 1000 * RS_SECOND) {
            sample_for(&run, RS_SECOND, cost_ns);
            due_ns = RS_SAMPLING_SHARE * (double)run.now_ns;
            assert_true((double)run.cost_ns < due_ns + 2 * RS_SAMPLING_ALLOWANCE_NS);
        }
        assert_true((double)run.cost_ns > 0.8 * due_ns);
    }
}

static void the_second_after_a_dear_start_has_enough_samples(void **state) {
    (void)state;
    for (int64_t start_ns = RS_SECOND / 2; start_ns < 20 * RS_SECOND; start_ns += RS_SECOND / 3) {
        struct run run = {.pace = rs_pace_begin(0)};
        sample_for(&run, start_ns, 600 * RS_US);
        assert_in_range(sample_for(&run, RS_SECOND, 50 * RS_US), RS_LEAST_STACK_SAMPLES, 100);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cheap_samples_come_at_the_full_rate),
        cmocka_unit_test(dear_samples_keep_to_the_share_at_every_moment_and_use_most_of_it),
        cmocka_unit_test(the_second_after_a_dear_start_has_enough_samples)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
