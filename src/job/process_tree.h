/* A process tree is a process that the launcher or the user started, its root, with all its
 * descendants. They share a job, a rank and an output, which travel down in one variable. Call from
 * one thread, when the environment may be changed. */
#pragma once

#include "job/launcher.h"

struct rs_process_tree {
    char job[RS_JOB_ID_BYTES];
    const char *output; /* absolute; NULL when out of memory */
    int root;           /* its pid */
    int rank, world_size;
    int64_t origin_ns; /* the job's start by this host's wall clock; windows count from it */
    bool below_mpi;    /* an ancestor has called MPI_Init, so the output is taken */
    bool is_worker;    /* torchrun has started its root */
};

/* Joins the inherited process tree, unless a launcher or torchrun has started this process or it
 * was given another output; then it founds one. `output` is the absolute option, or NULL. */
void rs_process_tree_join(const char *output, struct rs_process_tree *tree);

/* A new job id, and with it the output's name, for the same process tree otherwise. */
void rs_process_tree_renew_job(const char *output, struct rs_process_tree *tree);

/* Passes the process tree on to children from now on. */
void rs_process_tree_export(const struct rs_process_tree *tree);
