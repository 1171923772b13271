#include "analysis/queries/slowdown.h"

#include "analysis/queries/likeness.h"
#include "analysis/queries/pace.h"
#include "analysis/support/thresholds.h"

#include <math.h>

/* A window that an alarm opened shows the job at its worst, so it counts only on request. */
static bool goes_by_sums(const struct rs_report *report) {
    return report->course.interval_ns && !report->selection->window && !report->selection->nvtx;
}

/* Sums hold no names of kernels or calls, so there the program's name must do. */
static void check_programs(const struct rs_report *before, const struct rs_report *after,
                           struct rs_slowdown *slowdown) {
    struct rs_program old = rs_program_of(before), new = rs_program_of(after);
    slowdown->is_renamed = rs_names_differ(&old, &new);
    if (slowdown->is_by_calls ? slowdown->is_renamed : rs_programs_differ(&old, &new))
        slowdown->obstacle = RS_OTHER_PROGRAM;
    rs_program_free(&old);
    rs_program_free(&new);
}

static enum rs_obstacle find_obstacle(const struct rs_report *before, const struct rs_report *after,
                                      const struct rs_loop *old, const struct rs_loop *new) {
    if (before->graph.rank_count != after->graph.rank_count)
        return RS_OTHER_RANKS;
    if (before->ending.hung || after->ending.hung)
        return RS_HUNG;
    if (goes_by_sums(before) || goes_by_sums(after))
        return goes_by_sums(before) && goes_by_sums(after) ? RS_NO_OBSTACLE : RS_ONE_IS_WATCHED;
    if (!old->steps || !new->steps)
        return RS_LACKS_STEPS;
    return rs_is_same_loop(old, new) ? RS_NO_OBSTACLE : RS_OTHER_LOOP;
}

/* How much longer a batch took than the run's mean pace gives, as a share of a mean batch. */
static double deviation_of(const rs_pace *pace, size_t batch, size_t batches) {
    struct rs_pace_piece all = rs_pace_total(pace, 0, pace->count),
                         part = rs_pace_total(pace, batch * pace->count / batches,
                                              (batch + 1) * pace->count / batches);
    return (double)batches * (part.time_ns / all.time_ns - part.work / all.work);
}

/* Student's t for that normal deviate, by Wallace's approximation. */
static double student_deviate(double normal, double freedom) {
    return sqrt(freedom * expm1(normal * normal * (freedom - 1.5) / pow(freedom - 1, 2)));
}

/* Batches are compared in pairs, so what both runs do at the same place, such as a checkpoint, is
 * no noise. */
static double find_noise(const rs_pace *old, const rs_pace *new, size_t batches) {
    double squares = 0, freedom = (double)batches - 1;
    for (size_t i = 0; i < batches; i++)
        squares += pow(deviation_of(new, i, batches) - deviation_of(old, i, batches), 2);
    return student_deviate(RS_NOISE_DEVIATIONS, freedom) *
           sqrt(squares / freedom / (double)batches);
}

static void compare_paces(const rs_pace *old, const rs_pace *new, struct rs_slowdown *slowdown) {
    size_t batches = RS_MIN(RS_MIN(old->count, new->count), RS_NOISE_BATCHES);
    struct rs_pace_piece before = rs_pace_total(old, 0, old->count),
                         after = rs_pace_total(new, 0, new->count);
    double ratio = after.time_ns / after.work / (before.time_ns / before.work);
    if (batches < RS_LEAST_NOISE_BATCHES || !isnormal(ratio)) {
        slowdown->obstacle = slowdown->is_by_calls ? RS_TOO_FEW_SUMS : RS_TOO_FEW_STEPS;
        return;
    }
    slowdown->change = ratio - 1;
    slowdown->noise = find_noise(old, new, batches);
    slowdown->verdict = slowdown->change <= slowdown->limit   ? RS_WITHIN_LIMIT
                        : slowdown->change <= slowdown->noise ? RS_WITHIN_NOISE
                                                              : RS_SLOWER;
    if (slowdown->verdict != RS_SLOWER && slowdown->noise > RS_MOST_NOISE) {
        slowdown->verdict = RS_NOT_COMPARABLE;
        slowdown->obstacle = RS_TOO_NOISY;
    }
}

static rs_status find_pace(const struct rs_report *report, const struct rs_loop *loop,
                           rs_pace *pace) {
    if (goes_by_sums(report))
        return rs_pace_of_sums(report->trace, report->selection, pace);
    *pace = rs_pace_of_steps(&report->steps, loop);
    return RS_OK;
}

rs_status rs_judge_slowdown(const struct rs_report *before, const struct rs_report *after,
                            const struct rs_loop *loops, double limit,
                            struct rs_slowdown *slowdown) {
    *slowdown = (struct rs_slowdown){RS_NOT_COMPARABLE, .is_by_calls = goes_by_sums(before),
                                     .limit = limit};
    slowdown->obstacle = find_obstacle(before, after, &loops[0], &loops[1]);
    if (!slowdown->obstacle)
        check_programs(before, after, slowdown);
    if (slowdown->obstacle)
        return RS_OK;
    slowdown->is_trimmed = !slowdown->is_by_calls && (loops[0].kept_steps < before->steps.count ||
                                                      loops[1].kept_steps < after->steps.count);
    rs_pace old = {0}, new = {0};
    rs_status status =
        find_pace(before, &loops[0], &old) == RS_OK ? find_pace(after, &loops[1], &new) : RS_FAILED;
    if (status == RS_OK)
        compare_paces(&old, &new, slowdown);
    rs_vector_free(&old);
    rs_vector_free(&new);
    return status;
}
