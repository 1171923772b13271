#include "analysis/render/watch_text.h"

#include "analysis/support/json.h"
#include "analysis/support/thresholds.h"
#include "base/text.h"

enum { MOST_ALARMS = 8 };

static void print_alarm(const struct rs_report *report, const struct rs_past_alarm *alarm,
                        FILE *out) {
    const char *text = report->trace->strings[alarm->text];
    char *line =
        rs_non_null(rs_text_format("From %s to %s: %s.", RS_TIME_TEXT(alarm->time.start),
                                   alarm->is_over ? RS_TIME_TEXT(alarm->time.end) : "the end",
                                   rs_phrase_name(text, 240).text));
    rs_text_print_wrapped(" - ", line, out);
    free(line);
}

static bool has_calls(const struct rs_course *course) {
    RS_VECTOR_EACH (period, &course->periods)
        if (period->calls_per_second > 0)
            return true;
    return false;
}

void rs_report_print_alarms(const struct rs_report *report, FILE *out) {
    const struct rs_course *course = &report->course;
    int64_t length_ns = rs_span_length(course->time), lost_ns = rs_course_lost_ns(course);
    if (!course->interval_ns)
        return;
    if (course->alarms.count)
        fprintf(out, "The job raised %s, and lost about %s (%.0f%% of the %s watched).\n",
                rs_phrase_count((int64_t)course->alarms.count, "alarm").text, RS_TIME_TEXT(lost_ns),
                100 * (double)lost_ns / (double)RS_MAX(length_ns, 1), RS_TIME_TEXT(length_ns));
    else if (!has_calls(course))
        fputs("No call of MPI or NCCL was seen, so the job could not be judged.\n", out);
    else if (length_ns / course->interval_ns < RS_LASTING_SAMPLES + 2)
        fprintf(out, "The job was watched for %s, which is too short for an alarm.\n",
                RS_TIME_TEXT(length_ns));
    else
        fprintf(out, "The job raised no alarm in %s.\n", RS_TIME_TEXT(length_ns));
    for (size_t i = 0; i < RS_MIN(course->alarms.count, MOST_ALARMS); i++)
        print_alarm(report, &course->alarms.items[i], out);
    if (course->alarms.count > MOST_ALARMS)
        fprintf(out, "   --json has %zu more.\n", course->alarms.count - MOST_ALARMS);
    fputs(report->graph.windows.state == RS_NEVER_OPEN
              ? "This rests on sums and samples; no window was recorded.\n"
              : "That rests on sums and samples. What follows is from the full records of a "
                "window.\n\n",
          out);
}

void rs_report_print_course(const struct rs_report *report, FILE *out) {
    if (!report->course.periods.count)
        return;
    fprintf(out,
            "\nThe whole run (from sums; waiting is the time in MPI, or of the GPU for NCCL)\n  "
            "%9s %9s %9s  %s\n",
            "from", "calls/s", "waiting", "least waiting");
    RS_VECTOR_EACH (period, &report->course.periods)
        fprintf(out, "  %9s %9.1f %8.0f%%  %.0f%% on rank %d\n", RS_TIME_TEXT(period->time.start),
                period->calls_per_second, 100 * period->waiting, 100 * period->least_waiting,
                period->busiest_rank);
}

/* A key and its value on each line. */
/* clang-format off */

json_t *rs_json_watch(const struct rs_report *report) {
    const struct rs_course *course = &report->course;
    if (!course->interval_ns)
        return json_null();
    json_t *alarms = json_array(), *periods = json_array();
    RS_VECTOR_EACH (alarm, &course->alarms)
        alarms = rs_json_append(alarms, json_pack("{ss so sI sI sb sf ss}",
                                                  "cause", report->trace->strings[alarm->cause],
                                                  "ranks", rs_json_ranks(alarm->ranks.items, alarm->ranks.count),
                                                  "start_ns", (json_int_t)alarm->time.start,
                                                  "duration_ns", (json_int_t)rs_span_length(alarm->time),
                                                  "over", alarm->is_over,
                                                  "loss", alarm->loss,
                                                  "title", report->trace->strings[alarm->text]));
    RS_VECTOR_EACH (period, &course->periods)
        periods = rs_json_append(periods, json_pack("{sI sI sf sf sf si}",
                                                    "start_ns", (json_int_t)period->time.start,
                                                    "duration_ns", (json_int_t)rs_span_length(period->time),
                                                    "calls_per_s", period->calls_per_second,
                                                    "waiting_share", period->waiting,
                                                    "least_waiting_share", period->least_waiting,
                                                    "slowest_rank", period->busiest_rank));
    return json_pack("{sI sI sI so so}",
                     "interval_ns", (json_int_t)course->interval_ns,
                     "run_ns", (json_int_t)rs_span_length(course->time),
                     "lost_ns", (json_int_t)rs_course_lost_ns(course),
                     "alarms", alarms,
                     "course", periods);
}
/* clang-format on */
