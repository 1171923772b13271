#include "analysis/render/diff_text.h"

#include "analysis/render/activity_text.h"
#include "analysis/render/slowdown_text.h"
#include "analysis/render/text.h"
#include "analysis/render/watch_text.h"
#include "analysis/render/words.h"
#include "base/text.h"

#include <math.h>

enum { MOST_ROWS = 8 };

static bool has_steps(const struct rs_report *report) {
    return report->steps.source != RS_NO_STEPS;
}

static const char *fate_of(const struct rs_diff_pair *pair) {
    return !pair->finding[RS_AFTER] ? "gone" : !pair->finding[RS_BEFORE] ? "new" : "remains";
}

static double step_ns(const struct rs_report *report) {
    return (double)report->steps.steady_ns / (double)report->steps.count;
}

/* A watched job's windows are short, and fall by chance. */
static int64_t run_ns(const struct rs_report *report) {
    return report->course.interval_ns ? rs_span_length(report->course.time)
                                      : report->graph.reported_ns;
}

static const char *find_caution(const struct rs_diff *diff) {
    const struct rs_report *before = diff->runs[RS_BEFORE], *after = diff->runs[RS_AFTER];
    if (before->ending.is_dumped || after->ending.is_dumped)
        return RS_DUMP_CAUTION;
    if (!before->words.nothing_missing || !after->words.nothing_missing)
        return "Data is missing, so a finding that seems gone or new may not be.";
    if (before->graph.rank_count != after->graph.rank_count)
        return "The runs have different numbers of ranks.";
    if (before->course.interval_ns || after->course.interval_ns)
        return "Of a watched job, only the run's length and the alarms cover the whole run. All "
               "else is from a window, if it has one.";
    if (has_steps(before) && has_steps(after) && !diff->has_same_loop)
        return "The runs' steps are those of different loops, so they are not compared.";
    if (diff->has_same_loop && llabs(before->steps.count - after->steps.count) > 2)
        return "The runs have different numbers of steps; compare the time per step.";
    return NULL;
}

static json_t *run_json(const struct rs_report *report) {
    return json_pack(
        "{so sI sI so so sI so so so}", "file", rs_json_text(report->trace->path), "ranks",
        (json_int_t)report->graph.rank_count, "run_ns", (json_int_t)run_ns(report), "steps",
        rs_json_number(has_steps(report) ? report->steps.all : -1), "step_ns",
        rs_json_number(has_steps(report) ? rs_whole(step_ns(report)) : -1), "lost_ns",
        (json_int_t)report->diagnosis.lost_ns, "efficiency", rs_json_efficiency(report), "warnings",
        rs_json_lines(&report->words.warnings), "watch", rs_json_watch(report));
}

json_t *rs_diff_json(const struct rs_diff *diff) {
    json_t *findings = json_array();
    RS_VECTOR_EACH (pair, &diff->pairs) {
        json_t *sides[RS_RUNS];
        for (int run = 0; run < RS_RUNS; run++)
            sides[run] = pair->finding[run] ? rs_json_finding(diff->runs[run], pair->finding[run])
                                            : json_null();
        findings =
            rs_json_append(findings, json_pack("{ss so so}", "status", fate_of(pair), "before",
                                               sides[RS_BEFORE], "after", sides[RS_AFTER]));
    }
    json_int_t change_ns = run_ns(diff->runs[RS_AFTER]) - run_ns(diff->runs[RS_BEFORE]);
    json_t *root = json_pack("{so so sI sb so so}", "before", run_json(diff->runs[RS_BEFORE]),
                             "after", run_json(diff->runs[RS_AFTER]), "change_ns", change_ns,
                             "same_loop", diff->has_same_loop, "warnings",
                             json_pack("[s*]", find_caution(diff)), "findings", findings);
    for (const struct rs_diff_table *table = diff->tables; table < diff->tables + RS_DIFF_TABLES;
         table++) {
        json_t *rows = json_array();
        RS_VECTOR_EACH (row, &table->rows)
            rows = rs_json_append(rows, json_pack("{ss sI sI}", "name", row->name, "before_ns",
                                                  (json_int_t)rs_whole(row->time_ns[RS_BEFORE]),
                                                  "after_ns",
                                                  (json_int_t)rs_whole(row->time_ns[RS_AFTER])));
        json_object_set_new(root, table->key, rs_non_null(rows));
    }
    if (diff->slowdown.verdict != RS_NOT_JUDGED)
        json_object_set_new(root, "fail_above", rs_non_null(rs_slowdown_json(&diff->slowdown)));
    return root;
}

void rs_diff_print_json(const struct rs_diff *diff, FILE *out) {
    rs_json_print(rs_diff_json(diff), out);
}

static void print_change(const char *what, double before_ns, double after_ns, FILE *out) {
    fprintf(out, "%s takes %s instead of %s", what, RS_TIME_TEXT(after_ns),
            RS_TIME_TEXT(before_ns));
    if (before_ns > 0 && after_ns != before_ns)
        fprintf(out, ": %.1f%% %s", 100 * fabs(after_ns / before_ns - 1),
                after_ns < before_ns ? "less" : "more");
    fputs(".\n", out);
}

static void print_row(const struct rs_diff_row *row, FILE *out) {
    double change_ns = rs_diff_change(row);
    const char *sign = change_ns < 0 ? "-" : change_ns > 0 ? "+" : "";
    fprintf(out, "  %9s %9s %9s  %s\n", RS_TIME_TEXT(row->time_ns[RS_BEFORE]),
            RS_TIME_TEXT(row->time_ns[RS_AFTER]),
            rs_phrase("%s%s", sign, RS_TIME_TEXT(fabs(change_ns))).text,
            rs_phrase_kernel(row->label, RS_TEXT_WIDTH - 33).text);
}

void rs_diff_print_text(const struct rs_diff *diff, FILE *out) {
    const struct rs_report *before = diff->runs[RS_BEFORE], *after = diff->runs[RS_AFTER];
    rs_report_print_heading(before, out);
    rs_report_print_heading(after, out);
    if (find_caution(diff))
        rs_text_print_wrapped("Warning: ", find_caution(diff), out);
    fputc('\n', out);
    print_change("The run", (double)run_ns(before), (double)run_ns(after), out);
    if (before->course.interval_ns && after->course.interval_ns)
        fprintf(out, "It raises %s instead of %zu, and loses about %s to them instead of %s.\n",
                rs_phrase_count((int64_t)after->course.alarms.count, "alarm").text,
                before->course.alarms.count, RS_TIME_TEXT(rs_course_lost_ns(&after->course)),
                RS_TIME_TEXT(rs_course_lost_ns(&before->course)));
    if (diff->has_same_loop)
        print_change("A step", step_ns(before), step_ns(after), out);
    if (diff->slowdown.verdict != RS_NOT_JUDGED)
        rs_text_print_wrapped("", rs_phrase_verdict(&diff->slowdown).text, out);
    if (diff->pairs.count)
        fprintf(out, "\nFindings\n  %9s %9s\n", "before", "after");
    RS_VECTOR_EACH (pair, &diff->pairs) {
        const struct rs_finding *old = pair->finding[RS_BEFORE], *new = pair->finding[RS_AFTER];
        fprintf(out, "  %9s %9s  %-8s %s\n", old ? RS_TIME_TEXT(old->lost_ns) : "-",
                new ? RS_TIME_TEXT(new->lost_ns) : "-", fate_of(pair),
                rs_words_of(new ? after : before, new ? new : old)->title);
    }
    fprintf(out, "\nEfficiency (1 is ideal)\n  %9s %9s\n", "before", "after");
    for (size_t i = 0; i < RS_EFFICIENCY_COUNT; i++)
        if (!isnan(before->efficiencies.values[i]) && !isnan(after->efficiencies.values[i]))
            fprintf(out, "  %9.2f %9.2f  %s\n", before->efficiencies.values[i],
                    after->efficiencies.values[i], rs_efficiency_names[i].label);
    for (const struct rs_diff_table *table = diff->tables; table < diff->tables + RS_DIFF_TABLES;
         table++) {
        if (table->rows.count)
            fprintf(out, "\n%s\n  %9s %9s %9s\n", table->title, "before", "after", "change");
        for (size_t i = 0; i < RS_MIN(table->rows.count, MOST_ROWS); i++)
            print_row(&table->rows.items[i], out);
    }
}
