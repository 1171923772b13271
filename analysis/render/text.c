#include "analysis/render/text.h"

#include "analysis/render/activity_text.h"
#include "analysis/render/code_text.h"
#include "analysis/render/structure_text.h"
#include "analysis/render/traffic_text.h"
#include "analysis/render/watch_text.h"
#include "analysis/render/words.h"
#include "analysis/support/thresholds.h"
#include "base/numbers.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    WIDTH = RS_TEXT_WIDTH,
    MOST_WHOLE_FINDINGS = 2, /* of more, only the first is whole, so that all fit one screen */
    MOST_RANKS = 16,
    MOST_KERNELS = 10,
    MOST_SITES = 8
};

static void print_selection(const struct rs_report *report, FILE *out) {
    const struct rs_selection *selection = report->selection;
    const char *link = report->course.interval_ns ? "Findings only " : "Only ";
    if (selection->ranks) {
        int64_t count = 0;
        for (size_t rank = 0; rank < report->graph.rank_count; rank++)
            count += selection->ranks[rank];
        fprintf(out, "%s%s", link, rs_phrase_count(count, "rank").text);
        link = ", ";
    }
    const struct rs_windows *windows = &report->graph.windows;
    if (windows->chosen && windows->parts.count > 1) {
        fprintf(out, "%swindow %zu of %zu", link, windows->chosen, windows->parts.count);
        link = ", ";
    }
    if (rs_selects_time(selection) || windows->chosen) {
        fprintf(out, "%sfrom %s to %s", link, RS_TIME_TEXT(report->graph.run.start),
                RS_TIME_TEXT(report->graph.run.end));
        link = ", ";
    }
    if (selection->nvtx)
        fprintf(out, "%sthe %s inside '%s'", link, RS_TIME_TEXT(report->graph.reported_ns),
                rs_phrase_name(selection->nvtx, 40).text);
    else if (windows->program_count)
        fprintf(out, "%sthe %s in the %s that the program opened", link,
                RS_TIME_TEXT(report->graph.reported_ns),
                rs_phrase_count((int64_t)windows->program_count, "window").text);
    if (*link == ',' || selection->nvtx || windows->program_count)
        fputs(".\n", out);
}

void rs_report_print_title(const struct rs_report *report, FILE *out) {
    fprintf(out, "%s: %s, ", rs_phrase_name(basename(report->trace->path), 200).text,
            rs_phrase_count((int64_t)report->graph.rank_count, "rank").text);
    if (report->graph.host_count)
        fprintf(out, "%s, ", rs_phrase_count((int64_t)report->graph.host_count, "node").text);
    if (report->ending.is_dumped) {
        fputs(report->words.nothing_missing ? "imported\n" : "DATA MISSING\n", out);
        return;
    }
    size_t children = report->trace->process_count - report->trace->rank_count;
    if (children)
        fprintf(out, "%zu child process%s, ", children, children == 1 ? "" : "es");
    fprintf(
        out, "%s, %s, ",
        report->trace->gpu_count ? rs_phrase_count((int64_t)report->trace->gpu_count, "GPU").text
                                 : "no GPU work",
        RS_TIME_TEXT(rs_span_length(report->graph.windows.chosen ? rs_trace_extent(report->trace)
                                                                 : report->graph.run)));
    if (report->graph.clock_error_ns > 0)
        fprintf(out, "clocks within %s", RS_TIME_TEXT(report->graph.clock_error_ns));
    else
        fputs(report->graph.clock_error_ns == 0 ? "one clock" : "clock error unknown", out);
    fputs(!report->words.nothing_missing ? ", DATA MISSING\n"
          : report->trace->is_imported   ? ", imported\n"
                                         : ", nothing dropped\n",
          out);
    print_selection(report, out);
}

void rs_report_print_heading(const struct rs_report *report, FILE *out) {
    rs_report_print_title(report, out);
    RS_VECTOR_EACH (warning, &report->words.warnings)
        rs_text_print_wrapped("Warning: ", *warning, out);
}

static void print_ending(const rs_lines *lines, FILE *out) {
    RS_VECTOR_EACH (line, lines)
        rs_text_print_wrapped(line == lines->items ? "" : " - ", *line, out);
    if (lines->count)
        fputc('\n', out);
}

static bool leaves_much_unexplained(const struct rs_report *report) {
    return (double)rs_unexplained_ns(&report->diagnosis) >
           RS_NOTABLE_UNEXPLAINED * (double)report->graph.reported_ns;
}

static double percent_of(const struct rs_report *report, int64_t time_ns) {
    return 100 * (double)time_ns / (double)report->graph.reported_ns;
}

static void print_no_finding(const struct rs_report *report, FILE *out) {
    const double *efficiency = report->efficiencies.values;
    size_t comparable = report->graph.compared_count;
    if (report->graph.windows.state != RS_COMPARABLE) {
        fputs("The ranks' times cannot be compared; see the warning.\n", out);
        return;
    }
    if (report->words.has_unknown_ranks) {
        fputs("Not all ranks can be told apart; see the warning.\n", out);
        return;
    }
    if (report->trace->hides_stages && !report->diagnosis.findings.count) {
        fputs("The ranks' work cannot be compared; see the warning.\n", out);
        return;
    }
    bool hides_waiting = report->trace->is_imported ? report->trace->hides_waiting && comparable > 1
                                                    : report->waiting.unfollowed >= RS_LEAST_STEPS;
    if (hides_waiting && !report->diagnosis.findings.count) {
        fputs("Not all waiting can be seen; see the warning.\n", out);
        return;
    }
    if (comparable == 1 && report->diagnosis.compares_gpus) {
        fputs("None of the rank's GPUs steadily holds the others up.\n", out);
        return;
    }
    if (comparable < 2) {
        fputs(report->graph.rank_count == 1 || (report->selection->ranks && comparable)
                  ? "With one rank, there is no imbalance to find.\n"
                  : "Too few ranks have whole data to tell whether one holds the others up.\n",
              out);
        return;
    }
    if (report->steps.steady_ns <= 0) {
        fputs("The ranks' work cannot be compared; see the warning.\n", out);
        return;
    }
    if (leaves_much_unexplained(report)) {
        fprintf(out, "Balancing would save %s (%.1f%%), but no rank or cause stands out.\n",
                RS_TIME_TEXT(report->diagnosis.balanced_ns),
                percent_of(report, report->diagnosis.balanced_ns));
        return;
    }
    if (report->diagnosis.findings.count) {
        fputs("The time is lost in communication, and not in uneven work.\n", out);
        return;
    }
    fprintf(out, "%s rank%s steadily holds the others up.\n",
            report->ending.hung ? "Before that, no" : "No",
            report->selection->ranks                ? " of those"
            : comparable < report->graph.rank_count ? " with whole data"
                                                    : "");
    /* A pipeline waits while it fills, and a master for requests. */
    RS_VECTOR_EACH (family, &report->roles.families)
        if (family->stages || family->is_master)
            return;
    double waiting_ns =
        (report->waiting.total_ns - report->waiting.unsteady_ns) / (double)comparable;
    if (report->waiting.blame.count &&
        waiting_ns > RS_NOTABLE_WAITING * (double)report->graph.reported_ns) {
        const struct rs_cost *first = report->waiting.blame.items;
        fprintf(
            out,
            "Ranks wait %s each all the same. Of all waiting, %.0f%% goes back to rank %d:\n  %s\n",
            RS_TIME_TEXT(waiting_ns), 100 * first->cost_ns / report->waiting.total_ns,
            first->activity->rank,
            rs_phrase_name(rs_phrase_activity(report, first->activity, first->part).text, WIDTH - 2)
                .text);
        return;
    }
    bool gpus = report->trace->gpu_count > 0;
    double total = efficiency[gpus ? RS_GPU_LOAD_BALANCE_BY_RANK : RS_LOAD_BALANCE];
    double stepwise = efficiency[gpus ? RS_STEPWISE_GPU_LOAD_BALANCE : RS_STEPWISE_LOAD_BALANCE];
    if (total < RS_GOOD_BALANCE || efficiency[RS_GPU_LOAD_BALANCE] < RS_GOOD_BALANCE)
        fputs("The load is uneven all the same; the tables below show where.\n", out);
    else if (stepwise < RS_GOOD_BALANCE)
        fputs("The totals are even, but single steps are not: the slowest rank changes.\n", out);
}

/* Where most of the run is start-up, the share of the steps is what a longer run would lose. */
static struct rs_phrase phrase_share_of_steps(const struct rs_report *report) {
    bool is_told = report->steps.source != RS_NO_STEPS &&
                   2 * report->steps.steady_ns < report->graph.reported_ns &&
                   report->diagnosis.lost_ns < report->steps.steady_ns;
    RS_VECTOR_EACH (finding, &report->diagnosis.findings)
        is_told &= finding->steps > 0;
    return is_told ? rs_phrase(", %.1f%% of its steps", 100 * (double)report->diagnosis.lost_ns /
                                                            (double)report->steps.steady_ns)
                   : rs_phrase("%s", "");
}

void rs_report_print_summary(const struct rs_report *report, FILE *out) {
    if (report->ending.is_dumped)
        return;
    rs_report_print_alarms(report, out);
    if (report->course.interval_ns && report->graph.windows.state == RS_NEVER_OPEN)
        return;
    const struct rs_finding *first = NULL;
    RS_VECTOR_EACH (finding, &report->diagnosis.findings)
        first = !first && finding->ranks.count ? finding : first;
    bool is_part = report->graph.windows.chosen || report->graph.windows.program_count ||
                   report->selection->nvtx || rs_selects_time(report->selection);
    if (first)
        fprintf(out, "%s costs %s (%.1f%% of %s%s).\n",
                first->cause == RS_SHARED_CORE ? "Waiting for cores"
                : first->gpu >= 0              ? "GPU imbalance"
                                               : "Imbalance",
                RS_TIME_TEXT(report->diagnosis.lost_ns),
                percent_of(report, report->diagnosis.lost_ns), is_part ? "that time" : "the run",
                phrase_share_of_steps(report).text);
    else
        print_no_finding(report, out);
    if (first && leaves_much_unexplained(report))
        fprintf(out, "Balancing would save %s more, which no finding explains.\n",
                RS_TIME_TEXT(rs_unexplained_ns(&report->diagnosis)));
}

static void print_findings(const struct rs_report *report, FILE *out) {
    size_t whole = report->diagnosis.findings.count > MOST_WHOLE_FINDINGS ? 1 : MOST_WHOLE_FINDINGS;
    for (size_t i = 0; i < report->diagnosis.findings.count; i++) {
        const struct rs_finding *finding = &report->diagnosis.findings.items[i];
        fprintf(out, "%s%zu. %-*s %9s\n", i <= whole ? "\n" : "", i + 1, WIDTH - 13,
                rs_words_of(report, finding)->title, RS_TIME_TEXT(finding->lost_ns));
        if (i < whole) {
            rs_text_print_wrapped("   ", rs_words_of(report, finding)->evidence, out);
            rs_text_print_wrapped("   ", rs_words_of(report, finding)->advice, out);
        }
    }
    if (report->diagnosis.findings.count > whole)
        fputs("   --json has the evidence and advice for all.\n", out);
}

static void print_efficiency(const struct rs_report *report, FILE *out) {
    if (report->graph.windows.state != RS_COMPARABLE)
        return;
    const char *heading = "\nEfficiency (1 is ideal)\n";
    for (size_t i = 0; i < RS_EFFICIENCY_COUNT; i++) {
        if (isnan(report->efficiencies.values[i]))
            continue;
        fprintf(out, "%s  %-30s %.2f\n", heading, rs_efficiency_names[i].label,
                report->efficiencies.values[i]);
        heading = "";
    }
}

static void print_rank(const struct rs_report *report, size_t rank, FILE *out) {
    const struct rs_rank_time *time = &report->times.ranks[rank];
    fprintf(out, "  %6zu  %-16s", rank,
            rs_phrase_name(rs_phrase_host(report->trace, (int32_t)rank).text, 16).text);
    if (!report->graph.ranks[rank].has_data) {
        fputs(" no data\n", out);
        return;
    }
    if (report->trace->gpu_count)
        fprintf(out, " %10s %10s %10s %10s", RS_TIME_TEXT(report->times.rank_gpus[rank].kernels_ns),
                RS_TIME_TEXT(report->times.rank_gpus[rank].copies_ns),
                RS_TIME_TEXT(report->times.rank_gpus[rank].communication_ns),
                RS_TIME_TEXT(report->times.rank_gpus[rank].idle_ns));
    fprintf(out, " %10s %12s\n", RS_TIME_TEXT(time->mpi_ns), RS_TIME_TEXT(time->outside_mpi_ns));
}

static int by_falling_load(const void *left, const void *right, void *data) {
    const struct rs_times *times = data;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    int order = RS_COMPARE(times->rank_gpus[b].kernels_ns, times->rank_gpus[a].kernels_ns);
    return order ? order
                 : RS_COMPARE(times->ranks[b].outside_mpi_ns, times->ranks[a].outside_mpi_ns);
}

static void print_ranks(const struct rs_report *report, FILE *out) {
    enum { EACH_END = 4 };
    size_t count = 0, *order = RS_NEW(size_t, report->graph.rank_count);
    for (size_t rank = 0; rank < report->graph.rank_count; rank++)
        if (report->graph.ranks[rank].selected)
            order[count++] = rank;
    bool all = count <= MOST_RANKS;
    fprintf(out, "\nTime by rank%s\n  %6s  %-16s",
            all ? "" : " (the busiest, the median and the least busy; --json has all)", "rank",
            "host");
    if (report->trace->gpu_count)
        fprintf(out, " %10s %10s %10s %10s", "kernels", "copies", "GPU comm.", "GPU idle");
    fprintf(out, " %10s %12s\n", "MPI", "outside MPI");
    if (!all)
        qsort_r(order, count, sizeof *order, by_falling_load, (void *)&report->times);
    for (size_t i = 0; i < count; i++) {
        if (all || i < EACH_END || i == count / 2 || i >= count - EACH_END)
            print_rank(report, order[i], out);
        else if (i == EACH_END || i == count / 2 + 1)
            fprintf(out, "  %6s\n", "...");
    }
    free(order);
}

static void print_kernels(const struct rs_report *report, FILE *out) {
    if (!report->kernels.all.count)
        return;
    fprintf(out, "\nKernels (time per rank and GPU)\n  %9s %9s %9s %9s  %7s  %s\n", "launches",
            "least", "median", "most", "on rank", "name");
    for (size_t i = 0; i < RS_MIN(report->kernels.all.count, MOST_KERNELS); i++) {
        const struct rs_kernel *kernel = &report->kernels.all.items[i];
        fprintf(out, "  %9" PRId64 " %9s %9s %9s%s %7d  %s%s\n", kernel->launches,
                RS_TIME_TEXT(kernel->least_ns), RS_TIME_TEXT(kernel->median_ns),
                RS_TIME_TEXT(kernel->most_ns), rs_kernel_mark(kernel), kernel->slowest_rank,
                rs_phrase_kernel(kernel->short_name, WIDTH - 52).text,
                kernel->communication ? " (communication)" : "");
    }
    if (report->kernels.all.count > MOST_KERNELS)
        fprintf(out, "  --json has %zu more.\n", report->kernels.all.count - MOST_KERNELS);
}

static void print_call_sites(const struct rs_report *report, FILE *out) {
    if (!report->call_sites.count)
        return;
    fprintf(out, "\nMPI calls (summed over ranks)\n  %9s %9s  %-24s %s\n", "calls", "time",
            "function", "called from");
    for (size_t i = 0; i < RS_MIN(report->call_sites.count, MOST_SITES); i++) {
        const struct rs_call_site *site = &report->call_sites.items[i];
        fprintf(out, "  %9" PRId64 " %9s  %-24s %s\n", site->calls, RS_TIME_TEXT(site->time_ns),
                rs_phrase_name(report->trace->strings[site->function], 40).text,
                rs_phrase_site(report->trace, report->locations, site->site).text);
    }
    if (report->call_sites.count > MOST_SITES)
        fprintf(out, "  --json has %zu more.\n", report->call_sites.count - MOST_SITES);
}

void rs_report_print_text(const struct rs_report *report, FILE *out) {
    rs_report_print_heading(report, out);
    fputc('\n', out);
    print_ending(&report->words.ending, out);
    if (report->ending.is_dumped)
        return;
    rs_report_print_summary(report, out);
    print_findings(report, out);
    rs_report_print_course(report, out);
    if (report->graph.windows.state == RS_NEVER_OPEN)
        return;
    rs_report_print_windows(report, out);
    rs_report_print_kernel_metrics(report, out);
    print_efficiency(report, out);
    rs_report_print_structure(report, out);
    rs_report_print_code(report, out);
    rs_report_print_causes(report, out);
    print_ranks(report, out);
    print_kernels(report, out);
    print_call_sites(report, out);
    rs_report_print_traffic(report, out);
}
