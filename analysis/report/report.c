#include "analysis/report/report.h"

#include "analysis/support/background_task.h"
#include "analysis/support/exchange.h"
#include "analysis/support/progress.h"
#include "analysis/waits/blame.h"

#include <fnmatch.h>

static void survey_hosts(struct rs_report *report) {
    const struct rs_trace *trace = report->trace;
    struct rs_map hosts = {0};
    for (size_t i = 0; i < trace->rank_count; i++) {
        if (!report->graph.ranks[i].has_data)
            continue;
        rs_map_at(&hosts, rs_map_key32(RS_JOB(trace, processes, host)[i]));
        report->clock_error_ns =
            RS_MAX(report->clock_error_ns, RS_JOB(trace, processes, clock_error)[i]);
    }
    report->clock_error_ns = report->graph.clock_known ? report->clock_error_ns : -1;
    report->node_count = hosts.count;
    report->gpu_count = (size_t)trace->row_count[rs_table_gpus];
    rs_map_free(&hosts);
}

static void total_unfollowed(struct rs_report *report) {
    const struct rs_graph *graph = &report->graph;
    RS_VECTOR_EACH (call, &graph->activities)
        if (call->kind == RS_NODE_OTHER_MPI && graph->ranks[call->rank].compared &&
            fnmatch("MPI_@(Win_*|File_*_all*)", report->trace->strings[call->name], FNM_EXTMATCH) ==
                0)
            report->unfollowed_ns += call->time_ns;
    RS_TEAM_SUM(report->team, &report->unfollowed_ns, 1);
}

rs_status rs_report_begin(const struct rs_trace *trace, const struct rs_team *team,
                          const struct rs_selection *selection, const bool *pinned,
                          struct rs_report *report) {
    *report = (struct rs_report){.trace = trace, .team = team, .selection = selection};
    if (rs_team_agree(team, team->rank == 0 ? rs_ending_read(trace, &report->ending) : RS_OK) !=
        RS_OK)
        return RS_FAILED;
    /* The hang itself would outweigh all that came before it. */
    int64_t until_ns = report->ending.hung ? report->ending.hung_since_ns : INT64_MAX;
    rs_team_reduce(team, &until_ns, 1, MPI_MIN);
    if (rs_graph_build(trace, team, selection, until_ns, &report->graph) != RS_OK ||
        rs_find_steps(&report->graph, &report->steps) != RS_OK)
        return RS_FAILED;
    rs_find_loads(&report->graph, &report->steps, pinned, &report->loads);
    survey_hosts(report);
    total_unfollowed(report);
    return RS_OK;
}

/* In the order of the ranks, however they were divided. */
static void gather_activities(struct rs_report *report) {
    const struct rs_graph *graph = &report->graph;
    rs_activities joined = {0};
    RS_VECTOR_EACH (activity, &graph->activities)
        RS_PUSH(&joined, *activity);
    RS_TEAM_JOIN(report->team, &joined);
    size_t *locations = RS_NEW(size_t, graph->rank_count + 1);
    RS_VECTOR_EACH (activity, &joined)
        locations[activity->rank + 1]++;
    for (size_t rank = 0; rank < graph->rank_count; rank++)
        locations[rank + 1] += locations[rank];
    report->activities =
        (rs_activities){RS_NEW(struct rs_activity, joined.count), joined.count, joined.count};
    RS_VECTOR_EACH (activity, &joined)
        report->activities.items[locations[activity->rank]++] = *activity;
    free(locations);
    rs_vector_free(&joined);
}

/* It leaves out start-up, which is often most of a short run and whose waiting would outshine that
 * of the steps. Its bins hold whole steps as far as those are equal, or it would show stripes. */
static rs_status build_overview(struct rs_report *report) {
    enum { FEWEST_BINS = 8, MOST_BINS = 100 };
    const struct rs_steps *steps = &report->steps;
    const struct rs_step_group *last = &steps->groups[steps->group_count - 1];
    struct rs_span run = report->graph.run;
    int64_t end_ns =
        report->graph.windows.program_count ? run.end : last->start_ns + last->duration_ns;
    struct rs_span time = rs_span_clip((struct rs_span){steps->groups[0].start_ns, end_ns}, run);
    int64_t bins = RS_MIN((int64_t)rs_overview_usual_bins(report->trace), MOST_BINS);
    if (steps->steady_ns <= 0 || !rs_span_length(time))
        time = run;
    else if (steps->count >= FEWEST_BINS)
        bins = steps->count / ((steps->count + bins - 1) / bins);
    return rs_overview_build(report->team, report->trace, report->selection->comm_kernels, time,
                             (size_t)bins, &report->overview);
}

static void *find_blame(void *argument) {
    struct rs_report *report = argument;
    rs_find_blame(&report->graph, report->selection->with_pictures ? &report->overview : NULL);
    return NULL;
}

/* Neither reads what the other writes. Several processes would mix up the two's messages. */
static struct rs_trial *blame_and_replay(struct rs_report *report) {
    struct rs_background_task task = {0};
    rs_progress("following the waits", 0, 0);
    if (report->team->size == 1)
        rs_background_task_start(&task, find_blame, report);
    else
        find_blame(report);
    struct rs_trial *trial = rs_report_try_cases(report);
    rs_background_task_await(&task);
    return trial;
}

rs_status rs_report_complete(struct rs_report *report) {
    bool has_pictures = report->selection->with_pictures, is_first = report->team->rank == 0;
    if ((has_pictures && build_overview(report) != RS_OK) || rs_report_health(report) != RS_OK ||
        rs_team_agree(report->team, is_first
                                        ? rs_kernel_metrics_read(report->trace, report->selection,
                                                                 &report->kernel_metrics)
                                        : RS_OK) != RS_OK)
        return RS_FAILED;
    struct rs_trial *trial = blame_and_replay(report);
    rs_find_critical_path(&report->graph);
    rs_report_times(report);
    gather_activities(report);
    if (is_first) {
        rs_report_kernels(report);
        rs_report_call_sites(report);
        rs_report_costs(report);
    }
    rs_report_findings(report, trial);
    rs_trial_free(trial);
    rs_report_efficiency(report);
    if (has_pictures)
        rs_report_timelines(report);
    /* The nodes are most of the memory, and no renderer needs them. */
    rs_vector_free(&report->graph.nodes);
    rs_vector_free(&report->graph.edges);
    rs_vector_free(&report->graph.relays);
    bool ok =
        !is_first || (rs_report_ending(report) == RS_OK && rs_report_warnings(report) == RS_OK);
    return rs_team_agree(report->team, ok ? RS_OK : RS_FAILED);
}

void rs_report_free(struct rs_report *report) {
    RS_VECTOR_EACH (warning, &report->warnings)
        free(*warning);
    rs_vector_free(&report->warnings);
    RS_VECTOR_EACH (finding, &report->findings) {
        rs_vector_free(&finding->ranks);
        rs_vector_free(&finding->timeline.bars);
        free(finding->title);
        free(finding->evidence);
        free(finding->advice);
    }
    rs_vector_free(&report->findings);
    rs_vector_free(&report->compared_windows);
    rs_kernel_metrics_free(&report->kernel_metrics);
    rs_vector_free(&report->blame);
    rs_vector_free(&report->critical_path);
    rs_source_locations_free(report->trace, report->locations);
    rs_overview_free(&report->overview);
    rs_vector_free(&report->call_sites);
    RS_VECTOR_EACH (kernel, &report->kernels) {
        free(kernel->name);
        free(kernel->short_name);
        rs_vector_free(&kernel->shares);
    }
    rs_vector_free(&report->kernels);
    rs_vector_free(&report->lanes);
    for (size_t i = 0; report->gpu_ranks && i < report->gpu_count; i++)
        rs_vector_free(&report->gpu_ranks[i]);
    free(report->gpu_ranks);
    rs_vector_free(&report->activities);
    free(report->health);
    free(report->usual_clocks_mhz);
    free(report->gpus);
    free(report->ranks);
    rs_loads_free(&report->loads);
    free(report->steps.groups);
    rs_graph_free(&report->graph);
    rs_ending_free(&report->ending);
}
