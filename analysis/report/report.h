/* The report as plain structs. The passes fill them in, in the order declared at the end; the text
 * and JSON renderers only read them. Under a launcher every process runs the passes, and the first
 * ends up with the whole report. One thread. */
#pragma once

#include "analysis/diagnosis/timelines.h"
#include "analysis/hang/ending.h"
#include "analysis/kernels/kernel_metrics.h"
#include "analysis/loads/loads.h"
#include "analysis/trace/source_locations.h"
#include "store/read/overview.h"

#include <stdio.h>

/* Each is from 0 to 1, or NAN where the run has nothing to base it on. */
enum rs_efficiency {
    RS_LOAD_BALANCE,
    RS_STEPWISE_LOAD_BALANCE,
    RS_COMMUNICATION_EFFICIENCY,
    RS_SERIALISATION_EFFICIENCY,
    RS_TRANSFER_EFFICIENCY,
    RS_GPU_LOAD_BALANCE,
    RS_GPU_LOAD_BALANCE_BY_RANK,
    RS_STEPWISE_GPU_LOAD_BALANCE,
    RS_GPU_COMMUNICATION_EFFICIENCY,
    RS_ORCHESTRATION,
    RS_EFFICIENCY_COUNT
};

/* The four add up to the run's length. */
struct rs_gpu_time_split {
    int64_t kernels_ns;       /* compute kernels */
    int64_t copies_ns;        /* that no compute kernel covers */
    int64_t communication_ns; /* that neither covers */
    int64_t idle_ns;
};

/* The time in which a rank's communication kernels run, and its parts. */
struct rs_communication {
    int64_t total_ns;
    int64_t waiting_ns; /* for partners; the rest is transfer */
    int64_t hidden_ns;  /* beside compute kernels */
    int64_t stalled_ns; /* the waiting that counts as the rank's, since nothing hides it */
};

/* This and a GPU's split and health are made of int64_t, so that the processes can sum them. */
struct rs_rank_time {
    struct rs_gpu_time_split gpu;
    struct rs_communication communication;
    int64_t has_mpi, has_gpu;
    int64_t mpi_ns, outside_mpi_ns, others_mpi_ns;
    int64_t waits_ns[RS_WAIT_STATES], waiting_ns, unmatched_ns, unsteady_ns, turns_ns;
    int64_t blame_ns, critical_ns;
};

enum rs_throttle {
    RS_THROTTLE_HEAT,
    RS_THROTTLE_POWER,
    RS_THROTTLE_HARDWARE,
    RS_THROTTLE_SETTING,
    RS_THROTTLES
};
extern const struct rs_named {
    const char *key, *label;
} rs_throttle_names[RS_THROTTLES], rs_wait_names[RS_WAIT_STATES],
    rs_efficiency_names[RS_EFFICIENCY_COUNT];

/* Sums over NVML's samples in the steady part of the run, but for those of an idle GPU. */
struct rs_gpu_health {
    int64_t samples, clock_mhz;
    int64_t temperatures, temperature_c; /* of the samples that have one */
    int64_t throttled[RS_THROTTLES];
};

/* It must have samples. */
static inline double rs_mean_clock_mhz(const struct rs_gpu_health *health) {
    return (double)health->clock_mhz / (double)health->samples;
}

typedef RS_VECTOR(int32_t) rs_rank_list;

/* One kernel on one lane, which is one rank's use of one GPU. */
struct rs_kernel_share {
    size_t lane;
    const struct rs_activity *activity;
    double own_ns; /* the measured time, less an estimate of the preemption and paging in it */
};

struct rs_kernel {
    int32_t symbol;          /* a string number */
    char *name, *short_name; /* demangled; without its parameters */
    bool communication;
    bool untimed; /* on some lane, own_ns follows from its blocks alone */
    RS_VECTOR(struct rs_kernel_share) shares;

    /* Over all lanes, those that never ran it too. */
    int64_t launches, preempted;
    double total_ns, least_ns, median_ns, most_ns;
    int32_t slowest_rank;
};

/* For times that are estimates; a warning explains it. */
static inline const char *rs_kernel_mark(const struct rs_kernel *kernel) {
    return kernel->untimed ? "?" : kernel->preempted ? "~" : " ";
}

/* All ranks' calls of one function from one site. */
struct rs_call_site {
    int32_t function, site;
    int64_t calls;
    double time_ns, waiting_ns, bytes;
};

/* One part of an activity's time, with what it caused: on one rank, or on all. */
struct rs_cost {
    const struct rs_activity *activity; /* of the rank with the largest share */
    enum rs_part part;
    double cost_ns;
    double largest_ns, mean_ns; /* that share; and the mean time that ranks spend on this */
};
typedef RS_VECTOR(struct rs_cost) rs_costs;

/* Scalasca's critical-path imbalance. */
static inline double rs_path_imbalance_ns(const struct rs_cost *cost) {
    return RS_MAX(cost->cost_ns - cost->mean_ns, 0);
}

enum rs_cause {
    RS_MORE_WORK,
    RS_SLOWER_GPU,
    RS_SHARED_GPU,
    RS_HOST_WORK,
    RS_TRANSFERS,
    RS_NETWORK
};
const char *rs_cause_key(enum rs_cause cause);

enum rs_pattern { RS_STEADY, RS_MOVING, RS_SPIKES };
const char *rs_pattern_key(enum rs_pattern pattern);

struct rs_finding {
    enum rs_cause cause;
    rs_rank_list ranks; /* none if the cause is the whole job's */
    int32_t worst_rank; /* the first of them, unless they share a GPU or make up a node */
    int32_t gpu;        /* the worst rank's, or -1 */
    bool one_gpu;       /* all the ranks use that one */
    int32_t node;       /* a string number if the ranks are all of one host's, or -1 */
    int32_t symbol;     /* for more work: the kernel's, or -1 for the small ones */
    const struct rs_kernel *kernel; /* that one, in the first process; or NULL */
    int64_t lost_ns;                /* saved by fixing it after all other findings */
    int64_t alone_ns;               /* saved by fixing nothing else */
    enum rs_pattern pattern;
    int64_t first_step, last_step, steps; /* in which it shows */
    size_t usual_group;                   /* of steps: one in which it has its usual size */
    struct rs_timeline timeline;          /* only with pictures */
    bool certain;
    char *title, *evidence, *advice; /* sentences of evidence are separated by newlines */
};

struct rs_window_summary {
    size_t number;
    struct rs_span time;
    int64_t lost_ns;
    enum rs_cause cause; /* of its first finding that names a rank */
    int32_t rank;        /* or -1 */
};
typedef RS_VECTOR(struct rs_window_summary) rs_window_summaries;

struct rs_report {
    const struct rs_trace *trace;
    const struct rs_team *team;
    const struct rs_selection *selection;
    struct rs_ending ending;
    struct rs_graph graph;
    struct rs_steps steps;
    struct rs_loads loads;

    struct rs_rank_time *ranks;
    struct rs_gpu_time_split *gpus;
    struct rs_gpu_health *health;
    double *usual_clocks_mhz; /* by GPU: the median over those of its model; 0 if none is sampled */
    size_t gpu_count, node_count;
    int64_t clock_error_ns; /* -1 if unknown */
    int64_t unfollowed_ns;  /* the compared ranks' sum, in calls whose waits have no edges */
    int64_t network_ns;     /* what an ideal network would save */
    double efficiency[RS_EFFICIENCY_COUNT];
    RS_VECTOR(struct rs_finding) findings; /* the largest loss first */
    int64_t lost_ns;                       /* saved by fixing all that name ranks */
    bool has_further_cases;                /* beyond the most that are replayed */
    rs_window_summaries compared_windows;
    struct rs_overview overview; /* of the steady part; only with pictures */

    /* From here on, only in the first process. */
    rs_activities activities; /* by rank */
    rs_rank_list *gpu_ranks;
    rs_rank_list lanes;
    RS_VECTOR(struct rs_kernel) kernels;       /* the most time first */
    RS_VECTOR(struct rs_call_site) call_sites; /* the most time first */
    struct rs_kernel_metrics kernel_metrics;
    struct rs_source_location *locations; /* by row of /sites */

    /* Summed over the compared ranks. Unmatched time is in calls whose partner is missing. */
    double waits_ns[RS_WAIT_STATES], waiting_ns, unexplained_ns, unmatched_ns, unsteady_ns,
        turns_ns;
    struct rs_communication communication;
    rs_costs blame, critical_path; /* the largest first; the second is over all ranks */
    int64_t critical_ns;

    RS_VECTOR(char *) warnings;
    bool nothing_missing;
};

/* Both are collective, and their arguments must outlive the report. Free it after a failure too.
 * Beginning makes the graph, the steps and the loads; `pinned` is as for rs_find_loads(). */
rs_status rs_report_begin(const struct rs_trace *trace, const struct rs_team *team,
                          const struct rs_selection *selection, const bool *pinned,
                          struct rs_report *report);
rs_status rs_report_complete(struct rs_report *report);
void rs_report_free(struct rs_report *report);

/* Collective. Of a complete report with several windows and none chosen, makes one on the window
 * that loses most. `selection` is the report's own. */
rs_status rs_report_worst_window(struct rs_selection *selection, struct rs_report *report);

void rs_report_print_text(const struct rs_report *report, FILE *out);
void rs_report_print_json(const struct rs_report *report, FILE *out);

/* Parts of the text: what the job was; the same with the warnings, which needs only the beginning
 * and those; the answer in a few sentences; the tables of steps, waiting and the critical path; of
 * windows; and of counters and samples. */
void rs_report_print_title(const struct rs_report *report, FILE *out);
void rs_report_print_heading(const struct rs_report *report, FILE *out);
void rs_report_print_summary(const struct rs_report *report, FILE *out);
void rs_report_print_causes(const struct rs_report *report, FILE *out);
void rs_report_print_windows(const struct rs_report *report, FILE *out);
void rs_report_print_kernel_metrics(const struct rs_report *report, FILE *out);

/* The passes of every process. A trial is the suspects, and what replays say that their fixes save;
 * it needs the GPUs' health, and nothing that the blame gives. */
rs_status rs_report_health(struct rs_report *report);
struct rs_trial *rs_report_try_cases(struct rs_report *report);
void rs_trial_free(struct rs_trial *trial);
void rs_report_times(struct rs_report *report);
/* Those of the first alone. */
void rs_report_kernels(struct rs_report *report);
void rs_report_call_sites(struct rs_report *report);
void rs_report_costs(struct rs_report *report);
/* Of every process again; and of the first. */
void rs_report_findings(struct rs_report *report, const struct rs_trial *trial);
void rs_report_efficiency(struct rs_report *report);
void rs_report_timelines(struct rs_report *report);
rs_status rs_report_ending(struct rs_report *report);
rs_status rs_report_warnings(struct rs_report *report);

/* Adds one, and gives it a capital. */
void rs_report_warn(struct rs_report *report, const char *format, ...) RS_PRINTF(2);

/* The compute kernel with that symbol, or NULL. */
const struct rs_kernel *rs_report_kernel(const struct rs_report *report, int32_t symbol);
