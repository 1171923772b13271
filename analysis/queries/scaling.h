/* Compares runs of several sizes, by the efficiencies of the POP Centre of Excellence. It keeps a
 * few figures of each run, so that only one trace is open at a time. One thread. */
#pragma once

#include "analysis/queries/likeness.h"
#include "analysis/queries/loop.h"

/* POP's hierarchy for the ranks, where time outside MPI is useful; and for the GPUs, where time in
 * compute kernels is. */
enum rs_scaling_side { RS_HOST_SIDE, RS_GPU_SIDE, RS_SCALING_SIDES };

struct rs_hierarchy {
    double global, parallel, computation; /* NAN where the runs have nothing to base them on */
    double useful_ns;                     /* summed over the ranks or the GPUs */
};

/* Its times are those of a step, or of the whole run. */
struct rs_scaling_run {
    char *path;
    size_t number; /* in the order of adding */
    int64_t ranks, gpus, nodes;
    bool is_watched;
    rs_lines warnings;
    struct rs_program program;
    int64_t steps;
    double time_ns;
    struct rs_efficiencies efficiencies;

    /* From rs_scaling_compare(), against the smallest run. */
    int64_t size;
    double speedup, ideal_speedup;
    struct rs_hierarchy sides[RS_SCALING_SIDES];
};

enum rs_scaling_kind { RS_SCALING_KERNEL, RS_SCALING_MPI, RS_SCALING_COPIES, RS_SCALING_HOST };

/* A kernel, an MPI function, or other work. */
struct rs_scaling_part {
    enum rs_scaling_kind kind;
    char *name, *label;
    double *total_ns; /* by a run's number; over all its ranks */

    /* From rs_scaling_compare(). */
    double excess_ns;    /* in the largest run, over the ideal */
    int64_t behind_from; /* the size from which on it scales badly, or -1 */
};

struct rs_scaling {
    bool is_weak, is_law_given, is_whole_run_given;
    size_t planned; /* runs */
    bool is_per_step;
    RS_VECTOR(struct rs_scaling_run) runs;
    RS_VECTOR(struct rs_scaling_part) parts;
    struct rs_map numbers;

    /* From rs_scaling_compare(), which also puts the smallest run and the largest excess first. */
    bool is_by_gpus;      /* since some rank drives several */
    bool seems_other_law; /* a rank's work is nearer to the ideal of the other kind of scaling */
};

/* What a begun report tells of how to compare its run. */
struct rs_scaling_survey {
    struct rs_loop loop;
    size_t window;
};

/* Collective. Fails if the run has nothing to compare. Free its loop after a failure too. */
rs_status rs_scaling_survey(const struct rs_report *report, struct rs_scaling_survey *survey);

/* Decides between steps and whole runs, from all `planned` surveys. */
void rs_scaling_plan(struct rs_scaling *scaling, const struct rs_scaling_survey *surveys);

/* Narrows the selection to what is to be compared. */
void rs_scaling_select(const struct rs_scaling *scaling, const struct rs_scaling_survey *survey,
                       struct rs_selection *selection);

/* The rest is for the first process. The report is of that selection, and has its words. */
void rs_scaling_add(struct rs_scaling *scaling, const struct rs_scaling_survey *survey,
                    const struct rs_report *report);

/* Fails if the runs are of one size, or of different programs. */
rs_status rs_scaling_compare(struct rs_scaling *scaling);
void rs_scaling_free(struct rs_scaling *scaling);

/* The mean over the run's ranks, or over its GPUs if those give its size. */
static inline double rs_scaling_part_ns(const struct rs_scaling_part *part,
                                        const struct rs_scaling_run *run) {
    return part->total_ns[run->number] / (double)run->size;
}
