/* Finds the slowdown in which no rank is late: even the busiest waits more than it did, and the job
 * makes fewer calls. So it is seen only if it begins while the job runs. */
#include "analysis/watch/judge.h"

#include <math.h>

static void learn(struct rs_usual_pace *usual, double waiting, double rate) {
    usual->samples++;
    double weight = 1.0 / (double)RS_MIN(usual->samples, RS_BASELINE_SAMPLES);
    usual->scatter +=
        usual->samples > 1 ? weight * (fabs(waiting - usual->waiting) - usual->scatter) : 0;
    usual->waiting += weight * (waiting - usual->waiting);
    usual->rate += weight * (rate - usual->rate);
}

void rs_judge_network(struct rs_judge *judge, int64_t now_ns) {
    struct rs_usual_pace *usual = &judge->pace;
    struct rs_alarm *alarm = NULL;
    RS_VECTOR_EACH (each, &judge->alarms)
        alarm = !each->is_hang && each->cause == RS_NETWORK ? each : alarm;
    /* Another phase has nothing to compare with, so the alarm ends unless its own comes back. */
    if (usual->phase != judge->phases.latest && alarm) {
        rs_alarm_follow(alarm, 0, now_ns);
        return;
    }
    if (usual->phase != judge->phases.latest)
        *usual = (struct rs_usual_pace){.phase = judge->phases.latest};
    double waiting = 1;
    RS_VECTOR_EACH (rank, &judge->ranks)
        waiting = rank->is_sampled ? fmin(waiting, rs_waiting_share(&rank->sample)) : waiting;
    double loss = (waiting - usual->waiting) / fmax(1 - usual->waiting, 0.01);
    bool is_slow =
        usual->samples >= 2 * RS_LASTING_SAMPLES &&
        waiting - usual->waiting >= RS_LEAST_SAMPLED_EXCESS + RS_PACE_DEVIATIONS * usual->scatter;
    if (alarm) {
        rs_alarm_follow(alarm, is_slow ? loss : 0, now_ns);
        judge->loss = fmax(judge->loss, is_slow ? loss : 0);
    }
    if (!is_slow) {
        usual->slow_samples = 0;
        learn(usual, waiting, judge->calls_per_second);
        return;
    }
    if (!usual->slow_samples++) {
        usual->slow_since_ns = judge->sample_start_ns;
        usual->loss_sum = usual->rate_sum = 0;
    }
    usual->loss_sum += loss;
    usual->rate_sum += judge->calls_per_second;
    if (alarm || usual->slow_samples < RS_LASTING_SAMPLES)
        return;
    loss = fmin(usual->loss_sum / usual->slow_samples,
                1 - usual->rate_sum / usual->slow_samples / usual->rate);
    if (loss >= RS_LEAST_ALARMING_LOSS)
        rs_judge_raise(judge, (struct rs_alarm){.since_ns = usual->slow_since_ns,
                                                .until_ns = now_ns,
                                                .cause = RS_NETWORK,
                                                .loss = loss,
                                                .slowness = 1 / (1 - loss)});
    else if (usual->slow_samples > 2 * RS_LASTING_SAMPLES) /* as when the work has become less */
        *usual = (struct rs_usual_pace){.phase = usual->phase};
}
