/* The options of a profiled run. One table serves `rankscope run`, which turns flags into
 * variables, and the libraries, which read the variables. Call from one thread. */
#pragma once

#include "base/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What must happen before anything is recorded. Only "none" has MPI_Pcontrol(0) ignored. */
enum rs_trigger {
    RS_TRIGGER_UNSET,
    RS_TRIGGER_NONE,
    RS_TRIGGER_MPI,
    RS_TRIGGER_CUDA,
    RS_TRIGGER_CTL,
    RS_TRIGGER_NVTX
};

struct rs_options {
    const char *output;   /* NULL: a name made from the job's id */
    const char *spool;    /* NULL: beside the output */
    const char *cupti;    /* NULL: search for it */
    int64_t buffer_bytes; /* half for the host's records, half for CUPTI's */
    int64_t spool_bytes;
    int64_t write_budget_ns;
    bool monotonic_clock;
    bool write_later;
    bool no_gpu, no_stacks;

    bool watch;
    int64_t watch_interval_ns;
    const char *on_alarm, *prometheus; /* each may be NULL */

    /* Windows. Each number is 0 where it sets no limit. */
    int64_t delay_ns, duration_ns, every_ns, skip_launches;
    enum rs_trigger trigger;
    const char *trigger_range;

    /* The GPU's counters. Each text may be NULL. */
    const char *metrics, *metrics_kernels, *comm_kernels;
    int64_t metrics_limit, sample_interval_ns;
    bool sample_metrics, pc_sampling;
};

struct rs_option {
    const char *flag;
    char letter; /* 0 for none */
    const char *variable;
    const char *value_name; /* NULL for a switch */
    const char *help;
    rs_status (*parse)(const char *value, struct rs_options *options);
};

/* A spawned world finds its parent's variables under this prefix. */
#define RS_SPAWN_PREFIX "OMPI_MCA_"

/* Ours, not the user's: see job/process_tree.h. */
#define RS_PROCESS_TREE_VARIABLE "RANKSCOPE_FAMILY"

/* Ours too: see cli/observer.h. */
#define RS_OBSERVER_VARIABLE "RANKSCOPE_OBSERVER"

/* And when the outermost `rankscope run` began, by the wall clock. */
#define RS_LAUNCH_VARIABLE "RANKSCOPE_LAUNCH"

/* This value of it is a site's default, which yields to any option of `rankscope run`. While it
 * holds, an option that the user has not set comes from the variable with this prefix. */
#define RS_WATCH_VARIABLE "RANKSCOPE_WATCH"
#define RS_WATCH_BY_SITE "site"
#define RS_SITE_PREFIX "RANKSCOPE_SITE_"

enum { RS_OPTION_COUNT = 26 };
extern const struct rs_option rs_option_table[RS_OPTION_COUNT];

bool rs_is_watched_by_site(void);

/* An empty variable counts as unset. A wrong one keeps its default and fails the call; the other
 * options are still set. Paths point into the environment. */
rs_status rs_options_from_environment(struct rs_options *options);

/* Whether RANKSCOPE_OFF is set, so that rankscope is to do nothing in this process. */
bool rs_options_turn_off(void);

/* Fails if a variable looks like one of ours, but is none. */
rs_status rs_options_check_names(void);
