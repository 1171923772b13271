/* The order of the passes. */
#include "analysis/report/report.h"

#include "analysis/graph/build/build.h"
#include "analysis/support/background_task.h"
#include "analysis/support/progress.h"
#include "analysis/waits/blame.h"

static rs_status read_ending(struct rs_report *report) {
    if (rs_course_read(report->trace, report->selection, &report->course) != RS_OK ||
        rs_ending_read(report->trace, &report->ending) != RS_OK)
        return RS_FAILED;
    return report->ending.ranks ? rs_read_last_stacks(report->trace, &report->last_stacks) : RS_OK;
}

rs_status rs_report_begin(const struct rs_trace *trace, const struct rs_team *team,
                          const struct rs_selection *selection, struct rs_report *report) {
    *report = (struct rs_report){.trace = trace, .team = team, .selection = selection};
    if (rs_team_agree(team, team->rank == 0 ? read_ending(report) : RS_OK) != RS_OK)
        return RS_FAILED;
    /* The hang itself would outweigh all that came before it. */
    int64_t until_ns = report->ending.hung ? report->ending.hung_since_ns : INT64_MAX;
    rs_team_reduce(team, &until_ns, 1, MPI_MIN);
    if (rs_graph_build(trace, team, selection, until_ns, &report->graph) != RS_OK ||
        rs_find_steps(&report->graph, &report->roles, &report->steps) != RS_OK)
        return RS_FAILED;

    struct rs_span steady = {report->steps.groups[0].start_ns, report->graph.run.end};
    if (rs_core_uses_read(trace, team, steady, &report->cores) != RS_OK)
        return RS_FAILED;
    return rs_health_read(trace, team, steady, &report->health);
}

rs_status rs_report_require_rows(const struct rs_report *report) {
    if (rs_is_watched(report->trace) && report->graph.windows.state == RS_NEVER_OPEN)
        return rs_fail("%s has only the sums of --watch, and no window; record it without that",
                       report->trace->path);
    return RS_OK;
}

/* It leaves out start-up, which is often most of a short run and whose waiting would outshine that
 * of the steps. Its bins hold whole steps as far as those are equal, or it would show stripes. */
static rs_status build_overview(const struct rs_report *report, struct rs_overview *overview) {
    enum { FEWEST_BINS = 8, MOST_BINS = 100 };
    const struct rs_steps *steps = &report->steps;
    const struct rs_step_group *last = &steps->groups[steps->group_count - 1];
    struct rs_span run = report->graph.run;
    int64_t end_ns =
        report->graph.windows.program_count ? run.end : last->start_ns + last->duration_ns;
    struct rs_span time = rs_span_clip((struct rs_span){steps->groups[0].start_ns, end_ns}, run);
    int64_t bins = RS_MIN((int64_t)rs_overview_usual_bins(report->trace), MOST_BINS);
    if (rs_is_watched(report->trace))
        time = rs_span_clip(rs_trace_extent(report->trace), report->selection->time);
    else if (steps->steady_ns <= 0 || !rs_span_length(time))
        time = run;
    else if (steps->count >= FEWEST_BINS)
        bins = steps->count / ((steps->count + bins - 1) / bins);
    return rs_overview_build(report->team, report->trace, report->selection->comm_kernels, time,
                             (size_t)bins, overview);
}

/* The passes that read the trace again, and so can fail. */
static rs_status read_tables(struct rs_report *report) {
    const struct rs_team *team = report->team;
    if (report->selection->with_pictures && build_overview(report, &report->overview) != RS_OK)
        return RS_FAILED;
    return rs_team_agree(team, team->rank == 0
                                   ? rs_kernel_metrics_read(report->trace, report->selection,
                                                            &report->kernel_metrics)
                                   : RS_OK);
}

/* These passes write nothing that the diagnosis reads, nor read what it writes. */
static void *follow_waits(void *argument) {
    struct rs_report *report = argument;
    rs_find_blame(&report->graph, report->selection->with_pictures ? &report->overview : NULL);
    rs_find_critical_path(&report->graph);
    report->times = rs_split_times(&report->graph);
    report->outside_mpi = rs_loads_outside_mpi(&report->graph, &report->steps);
    return NULL;
}

rs_status rs_report_complete(struct rs_report *report) {
    if (read_tables(report) != RS_OK)
        return RS_FAILED;
    struct rs_graph *graph = &report->graph;

    /* Several processes would mix up the messages of two passes that run side by side. */
    struct rs_background_task waits = {0};
    rs_progress("following the waits", 0, 0);
    if (report->team->size == 1)
        rs_background_task_start(&waits, follow_waits, report);
    else
        follow_waits(report);
    rs_find_work(graph, &report->roles, &report->steps, NULL, &report->work);
    struct rs_step_loads loads = rs_find_step_loads(graph, &report->work, &report->steps);
    rs_status status =
        rs_find_phases(graph, &report->roles, &report->steps, &report->work, &report->phases);
    struct rs_diagnosis_input input = rs_diagnosis_input_of(report);
    if (status == RS_OK)
        report->diagnosis = rs_diagnose(&input);
    rs_balance_free(&report->diagnosis.balance);
    report->codes = RS_NEW(struct rs_finding_code, report->diagnosis.findings.count);
    if (status == RS_OK)
        status = rs_name_code(&input, &report->diagnosis, report->codes);
    if (status == RS_OK)
        status = rs_find_regions(graph, &report->regions);
    rs_background_task_await(&waits);
    if (status != RS_OK)
        return RS_FAILED;

    report->efficiencies = rs_find_efficiencies(graph, &report->steps, report->outside_mpi, loads,
                                                &report->times, report->diagnosis.network_ns);
    report->timelines = RS_NEW(struct rs_timeline, report->diagnosis.findings.count);
    RS_VECTOR_EACH (finding, &report->diagnosis.findings)
        if (report->selection->with_pictures)
            report->timelines[rs_finding_number(report, finding)] = rs_timeline_of(&input, finding);
    const struct rs_finding *first =
        report->diagnosis.findings.count ? report->diagnosis.findings.items : NULL;
    if (report->selection->with_pictures)
        report->schedule = rs_schedule_of(
            graph, &report->roles, first && first->ranks.count ? first->worst_rank : -1,
            first ? first->usual_group : report->steps.group_count / 2);
    rs_work_free(&report->work);
    rs_graph_free_nodes(graph);

    for (enum rs_level level = 0; level < RS_LEVELS; level++)
        report->matrices[level] = rs_find_matrix(graph, level, report->selection->with_all_pairs);
    report->transfers = rs_total_transfers(graph);
    report->activities = rs_gather_activities(graph);
    if (report->team->rank == 0) {
        report->kernels = rs_total_kernels(graph, &report->activities);
        report->call_sites = rs_total_call_sites(graph, &report->activities);
        report->locations = rs_source_locations_find(report->trace);
        report->waiting = rs_total_waiting(graph, &report->times, &report->activities);
        report->critical_path = rs_total_critical_path(graph, &report->activities);
    }
    return RS_OK;
}

void rs_lines_free(rs_lines *lines) {
    RS_VECTOR_EACH (line, lines)
        free(*line);
    rs_vector_free(lines);
}

static void free_words(struct rs_words *words, size_t findings) {
    for (size_t i = 0; words->findings && i < findings; i++) {
        free(words->findings[i].title);
        free(words->findings[i].evidence);
        free(words->findings[i].advice);
    }
    free(words->findings);
    free(words->doing);
    rs_lines_free(&words->ending);
    rs_lines_free(&words->warnings);
}

void rs_report_free(struct rs_report *report) {
    free_words(&report->words, report->diagnosis.findings.count);
    rs_vector_free(&report->compared_windows);
    rs_vector_free(&report->transfers);
    for (size_t level = 0; level < RS_LEVELS; level++)
        rs_matrix_free(&report->matrices[level]);
    rs_vector_free(&report->critical_path.costs);
    rs_vector_free(&report->waiting.blame);
    rs_source_locations_free(report->trace, report->locations);
    rs_vector_free(&report->call_sites);
    rs_kernel_totals_free(&report->kernels);
    rs_vector_free(&report->activities);
    rs_kernel_metrics_free(&report->kernel_metrics);
    for (size_t i = 0; i < report->diagnosis.findings.count; i++) {
        if (report->timelines)
            rs_vector_free(&report->timelines[i].bars);
        rs_finding_code_free(&report->codes[i]);
    }
    free(report->codes);
    rs_vector_free(&report->regions);
    free(report->cores);
    rs_stack_groups_free(&report->last_stacks);
    free(report->timelines);
    rs_overview_free(&report->overview);
    rs_times_free(&report->times);
    rs_diagnosis_free(&report->diagnosis);
    rs_health_free(&report->health);
    rs_schedule_free(&report->schedule);
    rs_vector_free(&report->phases);
    rs_work_free(&report->work);
    rs_roles_free(&report->roles);
    free(report->steps.groups);
    rs_graph_free(&report->graph);
    rs_ending_free(&report->ending);
    rs_course_free(&report->course);
}
