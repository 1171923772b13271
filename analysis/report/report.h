/* The results of all passes. Only this folder, the queries and the renderers see it whole. Under a
 * launcher every process runs the passes, and the first ends up with all results. One thread. */
#pragma once

#include "analysis/code/last_stacks.h"
#include "analysis/code/naming.h"
#include "analysis/code/regions.h"
#include "analysis/diagnosis/timelines.h"
#include "analysis/hang/ending.h"
#include "analysis/kernels/kernel_metrics.h"
#include "analysis/kernels/totals.h"
#include "analysis/structure/phases.h"
#include "analysis/structure/schedule.h"
#include "analysis/trace/source_locations.h"
#include "analysis/waits/bandwidth.h"
#include "analysis/waits/call_sites.h"
#include "analysis/waits/costs.h"
#include "analysis/waits/efficiency.h"
#include "analysis/waits/matrix.h"
#include "analysis/watch/course.h"
#include "store/read/overview.h"

#include <stdio.h>

struct rs_window_summary {
    size_t number;
    struct rs_span time;
    int64_t lost_ns;
    enum rs_cause cause; /* of its first finding that names a rank */
    int32_t rank;        /* or -1 */
};
typedef RS_VECTOR(struct rs_window_summary) rs_window_summaries;

typedef RS_VECTOR(char *) rs_lines;
void rs_lines_free(rs_lines *lines);

/* The sentences that all outputs share. render/words.h makes them from the finished report. */
struct rs_words {
    rs_lines warnings;
    bool nothing_missing, has_unknown_ranks;

    rs_lines ending;    /* the first is a summary */
    const char **doing; /* by rank: one of those lines, for the first few that never arrived */
    struct rs_finding_words {
        char *title, *evidence, *advice; /* sentences of evidence are separated by newlines */
    } * findings;
};

struct rs_report {
    const struct rs_trace *trace;
    const struct rs_team *team;
    const struct rs_selection *selection;

    /* From rs_report_begin(). */
    struct rs_ending ending;
    struct rs_stack_groups last_stacks; /* with that; in the first process */
    struct rs_course course;            /* likewise, for a watched job */
    struct rs_graph graph;
    struct rs_roles roles;
    struct rs_steps steps;

    struct rs_health health;
    struct rs_core_use *cores; /* by rank */

    /* From rs_report_complete(). */
    struct rs_work work; /* only meanwhile */
    rs_phases phases;
    struct rs_diagnosis diagnosis;
    struct rs_finding_code *codes; /* by finding */
    rs_regions regions;
    struct rs_times times;
    struct rs_step_loads outside_mpi;
    struct rs_efficiencies efficiencies;
    struct rs_overview overview;   /* of the steady part; only with pictures */
    struct rs_timeline *timelines; /* by finding; likewise */
    struct rs_schedule schedule;   /* likewise */

    /* The same, but only in the first process. */
    struct rs_kernel_metrics kernel_metrics;
    rs_activities activities;
    struct rs_kernel_totals kernels;
    rs_call_sites call_sites;
    struct rs_source_location *locations; /* by row of /sites */
    struct rs_waiting waiting;
    struct rs_critical_path critical_path;
    struct rs_matrix matrices[RS_LEVELS];
    rs_transfer_classes transfers;

    rs_window_summaries compared_windows; /* from rs_report_worst_window() */
    struct rs_words words;
};

/* Both are collective, and their arguments must outlive the report. Free it after a failure too.
 * Beginning makes the graph, the roles and the steps. */
rs_status rs_report_begin(const struct rs_trace *trace, const struct rs_team *team,
                          const struct rs_selection *selection, struct rs_report *report);
rs_status rs_report_complete(struct rs_report *report);
void rs_report_free(struct rs_report *report);

/* Fails if a begun report has only sums, which cannot be replayed or compared. */
rs_status rs_report_require_rows(const struct rs_report *report);

/* Collective. Of a complete report with several windows and none chosen, makes one on the window
 * that loses most. `selection` is the report's own. */
rs_status rs_report_worst_window(struct rs_selection *selection, struct rs_report *report);

static inline struct rs_diagnosis_input rs_diagnosis_input_of(struct rs_report *report) {
    return (struct rs_diagnosis_input){&report->graph, &report->roles,  &report->steps,
                                       &report->work,  &report->health, report->cores};
}

/* The kernel of a finding of more work, or NULL. */
static inline const struct rs_kernel *rs_finding_kernel(const struct rs_report *report,
                                                        const struct rs_finding *finding) {
    return finding->cause == RS_MORE_WORK ? rs_kernel_of(&report->kernels, finding->symbol) : NULL;
}

/* The phase that holds nearly all of it, or NULL. */
static inline const struct rs_phase *rs_finding_phase(const struct rs_report *report,
                                                      const struct rs_finding *finding) {
    return finding->phase >= 0 && (size_t)finding->phase < report->phases.count
               ? &report->phases.items[finding->phase]
               : NULL;
}

static inline size_t rs_finding_number(const struct rs_report *report,
                                       const struct rs_finding *finding) {
    return (size_t)(finding - report->diagnosis.findings.items);
}

static inline const struct rs_finding_code *rs_code_of(const struct rs_report *report,
                                                       const struct rs_finding *finding) {
    return &report->codes[rs_finding_number(report, finding)];
}
