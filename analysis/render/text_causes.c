/* The steps, the waiting, its causes and the critical path, as tables of bounded length. */
#include "analysis/render/activity_text.h"
#include "analysis/render/text.h"
#include "base/statistics.h"
#include "base/text.h"

#include <inttypes.h>

enum { MOST_ROWS = 6, MOST_STRETCHES = 8, NAME_WIDTH = RS_TEXT_WIDTH - 32 };

static void print_stretch(const struct rs_report *report, size_t first, size_t end, FILE *out) {
    const struct rs_steps *steps = &report->steps;
    int64_t first_step = rs_first_step_of(steps, first);
    int64_t count = RS_MIN(rs_first_step_of(steps, end), steps->first + steps->count) - first_step;
    struct rs_tally slowest = {0};
    double duration_ns = 0, imbalance_ns = 0;
    for (const struct rs_step_group *group = steps->groups + first; group < steps->groups + end;
         group++) {
        duration_ns += (double)group->duration_ns / (double)count;
        imbalance_ns += (double)group->imbalance_ns / (double)count;
        rs_require(rs_tally_add(&slowest, group->slowest_rank));
    }
    fprintf(out, "  %9" PRId64 " %9s %10s  ", first_step, RS_TIME_TEXT(duration_ns),
            RS_TIME_TEXT(imbalance_ns));
    if (2 * slowest.most > end - first)
        fprintf(out, "%" PRId64 "\n", slowest.commonest);
    else
        fputs("changes\n", out);
    rs_map_free(&slowest.counts);
}

static void print_steps(const struct rs_report *report, FILE *out) {
    const struct rs_steps *steps = &report->steps;
    if (steps->source == RS_NO_STEPS)
        return;
    fprintf(out, "\n%s%s %s of start-up, by %s%s\n", rs_phrase_count(steps->all, "step").text,
            steps->all > steps->count ? ", the first in" : " after",
            RS_TIME_TEXT(steps->startup_ns),
            steps->source == RS_STEPS_FROM_NVTX ? "the NVTX range " : "",
            steps->source == RS_STEPS_FROM_NVTX
                ? rs_phrase_range(report->trace, steps->name, 40).text
                : rs_phrase_call(report, steps->name, steps->site).text);
    fprintf(out, "  %9s %9s %10s  %s\n", "from step", "per step", "imbalance", "busiest rank");
    size_t stretches = RS_MIN(steps->group_count, MOST_STRETCHES);
    for (size_t i = 0; i < stretches; i++)
        print_stretch(report, i * steps->group_count / stretches,
                      (i + 1) * steps->group_count / stretches, out);
}

static void print_communication(const struct rs_communication *time, FILE *out) {
    if (time->total_ns <= 0)
        return;
    fprintf(
        out,
        "\nCommunication kernels (summed over ranks and GPUs)\n  %9s  waiting for partners\n  %9s  "
        "transfer\n",
        RS_TIME_TEXT(time->waiting_ns), RS_TIME_TEXT(time->total_ns - time->waiting_ns));
    fprintf(out, "  %8.1f%%  of both is hidden behind compute\n",
            100 * (double)time->hidden_ns / (double)time->total_ns);
}

static void print_waiting(const struct rs_report *report, FILE *out) {
    if (report->waiting.total_ns <= 0 && report->waiting.unmatched_ns <= 0)
        return;
    fputs("\nWaiting (summed over ranks)\n", out);
    for (size_t i = 0; i < RS_WAIT_STATES; i++)
        if (report->waiting.states_ns[i] > 0)
            fprintf(out, "  %9s  %s\n", RS_TIME_TEXT(report->waiting.states_ns[i]),
                    rs_wait_names[i].label);
    if (report->waiting.unmatched_ns > 0)
        fprintf(out, "  %9s  %sin calls whose partner is not in the trace\n",
                RS_TIME_TEXT(report->waiting.unmatched_ns),
                report->waiting.total_ns > 0 ? "more " : "");
    if (report->waiting.total_ns <= 0)
        return;

    fprintf(out, "\nFirst causes of the waiting\n  %9s %6s %7s  %s\n", "waiting", "share", "rank",
            "cause");
    double rest_ns =
        report->waiting.total_ns - report->waiting.unexplained_ns - report->waiting.turns_ns;
    for (size_t i = 0; i < RS_MIN(report->waiting.blame.count, MOST_ROWS); i++) {
        const struct rs_cost *cost = &report->waiting.blame.items[i];
        fprintf(
            out, "  %9s %5.1f%% %7d  %s\n", RS_TIME_TEXT(cost->cost_ns),
            100 * cost->cost_ns / report->waiting.total_ns, cost->activity->rank,
            rs_phrase_name(rs_phrase_activity(report, cost->activity, cost->part).text, NAME_WIDTH)
                .text);
        rest_ns -= cost->cost_ns;
    }
    if (report->waiting.blame.count > MOST_ROWS)
        fprintf(out, "  %9s %5.1f%% %7s  %zu more\n", RS_TIME_TEXT(rest_ns),
                100 * rest_ns / report->waiting.total_ns, "",
                report->waiting.blame.count - MOST_ROWS);
    if (report->waiting.turns_ns > 0)
        fprintf(out, "  %9s %5.1f%% %7s  communication kernels taking turns on a shared GPU\n",
                RS_TIME_TEXT(report->waiting.turns_ns),
                100 * report->waiting.turns_ns / report->waiting.total_ns, "");
    fprintf(out, "  %9s %5.1f%% %7s  unexplained\n", RS_TIME_TEXT(report->waiting.unexplained_ns),
            100 * report->waiting.unexplained_ns / report->waiting.total_ns, "");
}

static void print_critical_path(const struct rs_report *report, FILE *out) {
    if (!report->critical_path.costs.count)
        return;
    fprintf(out, "\nCritical path\n  %9s %9s %9s  %s\n", "on path", "imbalance", "most on",
            "activity");
    for (size_t i = 0; i < RS_MIN(report->critical_path.costs.count, MOST_ROWS); i++) {
        const struct rs_cost *cost = &report->critical_path.costs.items[i];
        fprintf(out, "  %9s %9s %9d  %s\n", RS_TIME_TEXT(cost->cost_ns),
                RS_TIME_TEXT(rs_path_imbalance_ns(cost)), cost->activity->rank,
                rs_phrase_name(rs_phrase_activity(report, cost->activity, cost->part).text,
                               NAME_WIDTH - 1)
                    .text);
    }
}

void rs_report_print_causes(const struct rs_report *report, FILE *out) {
    print_steps(report, out);
    print_communication(&report->waiting.communication, out);
    print_waiting(report, out);
    print_critical_path(report, out);
}
