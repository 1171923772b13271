#include "analysis/queries/whatif.h"

#include "analysis/render/json_values.h"
#include "analysis/render/phrases.h"
#include "analysis/replay/replay.h"
#include "analysis/support/exchange.h"
#include "analysis/support/progress.h"
#include "analysis/trace/symbols.h"

#define MOST_OF_RUN 0.75

/* By string number. The caller frees it. */
static bool *find_kernels(const struct rs_trace *trace, const char *name) {
    bool *found = RS_NEW(bool, trace->string_count);
    for (size_t i = 0; i < trace->string_count; i++)
        found[i] = rs_symbol_is_named(trace->strings[i], name);
    return found;
}

static rs_status check_kernels(const struct rs_graph *graph, const bool *found, const char *name) {
    int64_t launches[2] = {0}; /* on other ranks, and on the chosen ones */
    RS_VECTOR_EACH (activity, &graph->activities)
        if (activity->kind == RS_NODE_KERNEL && found[activity->name])
            launches[graph->ranks[activity->rank].selected] += activity->count;
    RS_TEAM_SUM(graph->team, launches, 2);
    if (launches[true])
        return RS_OK;
    return rs_fail("%s has no compute kernel named '%s'%s; rankscope report lists the kernels",
                   graph->trace->path, name, launches[false] ? " on the chosen ranks" : "");
}

/* Noise grows with the work. But where a rank has hardly any, the ratio is all error. */
static double with_noise(double new_ns, double measured_ns, double expected_ns) {
    return expected_ns > measured_ns / 2 && expected_ns < 2 * measured_ns
               ? new_ns * measured_ns / expected_ns
               : RS_MAX(new_ns + measured_ns - expected_ns, 0);
}

/* Each rank gets the mean of the ranks that have such work. A category that a rank lacks cannot be
 * given to it, so with `as_one` the rank's others make up for it. Noise stays as it was. */
static void balance(const struct rs_graph *graph, const struct rs_loads *loads, uint32_t categories,
                    bool as_one) {
    int64_t takers[RS_MOST_CATEGORIES] = {0};
    for (size_t own = 0; own < graph->own.count; own++) {
        for (size_t i = 0; i < loads->categories; i++) {
            bool takes = false;
            for (size_t group = 0; group < loads->groups; group++)
                takes |= loads->cells[rs_cell(loads, own, group) + i] > 0;
            takers[i] += takes;
        }
    }
    RS_TEAM_SUM(graph->team, takers, RS_MOST_CATEGORIES);
    double *excess = RS_NEW(double, loads->groups);
    for (size_t own = 0; own < graph->own.count; own++) {
        for (size_t i = 0; i < loads->categories; i++) {
            if (!(categories >> i & 1))
                continue;
            rs_find_excess(loads, own, i, 0, excess);
            for (size_t group = 0; group < loads->groups; group++) {
                const double *mean = &loads->mean[rs_cell(loads, 0, group)];
                const float *cell = &loads->cells[rs_cell(loads, own, group)];
                double all = 0, present = 0;
                for (size_t other = 0; as_one && other < loads->categories; other++) {
                    all += categories >> other & 1 ? mean[other] : 0;
                    present += categories >> other & 1 && cell[other] > 0 ? mean[other] : 0;
                }
                double share =
                    as_one ? all / present : (double)graph->compared_count / (double)takers[i];
                double expected = loads->typical[rs_cell(loads, 0, group) + i] + excess[group];
                if (cell[i] > 0 && mean[i] > 0)
                    loads->factors[rs_cell(loads, own, group) + i] =
                        (float)(with_noise(share * mean[i], cell[i], expected) / cell[i]);
            }
        }
    }
    free(excess);
}

static rs_status predict(struct rs_report *report, const struct rs_question *question,
                         const bool *balanced, int64_t *saved_ns) {
    struct rs_graph *graph = &report->graph;
    const struct rs_loads *loads = &report->loads;
    rs_status status = balanced ? check_kernels(graph, balanced, question->balanced_kernel) : RS_OK;
    uint32_t categories = 0, *remedies = RS_NEW(uint32_t, graph->own.count);
    for (size_t i = RS_FIRST_HOST_LOAD; question->balance && i < loads->categories; i++)
        if (!balanced || (i >= loads->first_kernel && loads->names[i].name >= 0 &&
                          balanced[loads->names[i].name]))
            categories |= UINT32_C(1) << i;
    balance(graph, loads, categories, !balanced);
    for (size_t own = 0; own < graph->own.count; own++)
        remedies[own] = categories;

    double *scales = RS_NEW(double, graph->trace->string_count);
    for (size_t i = 0; i < graph->trace->string_count; i++)
        scales[i] = 1;
    RS_VECTOR_EACH (scaling, &question->scalings) {
        bool *scaled = find_kernels(graph->trace, scaling->kernel);
        status = status == RS_OK ? check_kernels(graph, scaled, scaling->kernel) : status;
        for (size_t i = 0; i < graph->trace->string_count; i++)
            scales[i] *= scaled[i] ? scaling->factor : 1;
        free(scaled);
    }
    struct rs_change change = {loads, remedies, scales, NULL, question->ideal_network};
    if (status == RS_OK)
        rs_replay(graph, &change, 1, saved_ns);
    /* Host code that a longer kernel hides looks like less of it, and is then best left alone. */
    uint32_t kernels = categories >> loads->first_kernel << loads->first_kernel;
    if (status == RS_OK && report->gpu_count && kernels != categories) {
        balance(graph, loads, kernels, true);
        for (size_t own = 0; own < graph->own.count; own++)
            remedies[own] = kernels;
        int64_t kernels_ns;
        rs_replay(graph, &change, 1, &kernels_ns);
        *saved_ns = RS_MAX(*saved_ns, kernels_ns);
    }
    free(scales);
    free(remedies);
    return status;
}

static void print_question(const struct rs_question *question, FILE *out) {
    const char *link = "With ";
    if (question->balance) {
        fprintf(out, "%s%s balanced", link,
                question->balanced_kernel ? rs_phrase_name(question->balanced_kernel, 60).text
                                          : "host code and kernels");
        link = ", and ";
    }
    RS_VECTOR_EACH (scaling, &question->scalings) {
        fprintf(out, "%s%s at %g times its time", link, rs_phrase_name(scaling->kernel, 60).text,
                scaling->factor);
        link = ", and ";
    }
    if (question->ideal_network)
        fprintf(out, "%san ideal network", link);
    else if (!question->balance && !question->scalings.count)
        fputs("With no change", out);
}

static void print_text(const struct rs_report *report, const struct rs_question *question,
                       int64_t saved_ns, FILE *out) {
    double measured_ns = (double)report->graph.reported_ns, change_ns = (double)llabs(saved_ns);
    rs_report_print_heading(report, out);
    fputc('\n', out);
    print_question(question, out);
    fprintf(out, ":\n  measured  %9s\n  predicted %9s", rs_phrase_time(measured_ns).text,
            rs_phrase_time(measured_ns - (double)saved_ns).text);
    if (saved_ns)
        fprintf(out, "  %s %s (%.1f%%)", saved_ns > 0 ? "saves" : "costs",
                rs_phrase_time(change_ns).text, 100 * change_ns / measured_ns);
    fputc('\n', out);
}

rs_status rs_whatif(const struct rs_trace *trace, const struct rs_team *team,
                    const struct rs_selection *selection, const struct rs_question *question,
                    bool json, FILE *out) {
    struct rs_report report;
    int64_t saved_ns = 0;
    bool *balanced =
        question->balanced_kernel ? find_kernels(trace, question->balanced_kernel) : NULL;
    rs_status status = rs_report_begin(trace, team, selection, balanced, &report);
    if (status == RS_OK)
        status = predict(&report, question, balanced, &saved_ns);
    rs_progress_end();
    if (status == RS_OK && team->rank == 0 && (status = rs_report_warnings(&report)) == RS_OK) {
        json_int_t measured_ns = report.graph.reported_ns;
        if (question->balance && (double)report.steps.steady_ns < MOST_OF_RUN * (double)measured_ns)
            rs_report_warn(&report,
                           "only the steps are balanced, which are %s of this time. --time chooses "
                           "another phase.",
                           RS_TIME_TEXT(report.steps.steady_ns));
        if (json)
            rs_json_print(json_pack("{so sI sI so}", "file", rs_json_text(report.trace->path),
                                    "measured_ns", measured_ns, "predicted_ns",
                                    measured_ns - saved_ns, "warnings", rs_json_warnings(&report)),
                          out);
        else
            print_text(&report, question, saved_ns, out);
    }
    free(balanced);
    rs_report_free(&report);
    return status;
}
