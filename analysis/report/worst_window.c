/* Reports on several windows in turn, so that a straggler is seen whichever of them it shows in. */
#include "analysis/report/report.h"
#include "analysis/support/thresholds.h"

/* Each takes a pass over the file. */
enum { MOST_COMPARED_WINDOWS = 12 };

typedef RS_VECTOR(size_t) number_list;

/* Spread evenly, and without scraps such as a window that the job's end cut short. */
static number_list choose_windows(const struct rs_report *report) {
    const struct rs_windows *windows = &report->graph.windows;
    number_list all = {0};
    int64_t longest_ns = rs_span_length(report->graph.run);
    for (size_t i = 0; i < windows->parts.count; i++) {
        struct rs_span part = rs_span_clip(windows->parts.items[i], report->graph.available);
        if (i + 1 == windows->chosen ||
            rs_windows_length(windows, part) > longest_ns / RS_LONGEST_PER_SHORTEST_WINDOW)
            RS_PUSH(&all, i + 1);
    }
    for (size_t i = 0; all.count > MOST_COMPARED_WINDOWS && i < MOST_COMPARED_WINDOWS; i++)
        all.items[i] = all.items[i * (all.count - 1) / (MOST_COMPARED_WINDOWS - 1)];
    all.count = RS_MIN(all.count, MOST_COMPARED_WINDOWS);
    return all;
}

static struct rs_window_summary summarise(const struct rs_report *report) {
    struct rs_window_summary summary = {report->graph.windows.chosen, report->graph.run,
                                        report->diagnosis.lost_ns, .rank = -1};
    RS_VECTOR_EACH (finding, &report->diagnosis.findings) {
        if (summary.rank < 0 && finding->ranks.count) {
            summary.rank = finding->worst_rank;
            summary.cause = rs_code_of(report, finding)->cause;
        }
    }
    return summary;
}

static double loss_of(const struct rs_window_summary *summary) {
    return (double)summary->lost_ns / (double)RS_MAX(rs_span_length(summary->time), 1);
}

static rs_status report_anew(size_t window, struct rs_selection *selection,
                             struct rs_report *report) {
    const struct rs_trace *trace = report->trace;
    const struct rs_team *team = report->team;
    rs_report_free(report);
    selection->window = window;
    return rs_report_begin(trace, team, selection, report) == RS_OK ? rs_report_complete(report)
                                                                    : RS_FAILED;
}

rs_status rs_report_worst_window(struct rs_selection *selection, struct rs_report *report) {
    if (selection->window || report->graph.windows.parts.count < 2 || !report->graph.compared_count)
        return RS_OK;
    number_list numbers = choose_windows(report);
    struct rs_window_summary worst = summarise(report);
    rs_window_summaries summaries = {0};
    bool has_worst = true;
    for (size_t i = 0; numbers.count > 1 && i < numbers.count; i++) {
        has_worst = false;
        if (report_anew(numbers.items[i], selection, report) != RS_OK) /* as for lack of a range */
            continue;
        RS_PUSH(&summaries, summarise(report));
        worst = loss_of(RS_LAST(&summaries)) > loss_of(&worst) ? *RS_LAST(&summaries) : worst;
        has_worst = worst.number == numbers.items[i];
    }
    rs_status status = has_worst ? RS_OK : report_anew(worst.number, selection, report);
    report->compared_windows = summaries;
    rs_vector_free(&numbers);
    return status;
}
