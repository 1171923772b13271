/* A family is a process that the launcher or the user started, its root, with all its descendants.
 * They share a job, a rank and an output, which travel down in one variable. Call from one thread,
 * when the environment may be changed. */
#pragma once

#include "job/launcher.h"

struct rs_family {
    char job[RS_JOB_ID_BYTES];
    const char *output; /* absolute; NULL when out of memory */
    int root;           /* its pid */
    int rank, world_size;
    int64_t origin_ns; /* the job's start by this host's wall clock; windows count from it */
    bool below_mpi;    /* an ancestor has called MPI_Init, so the output is taken */
    bool is_worker;    /* torchrun has started its root */
};

/* Joins the inherited family, unless a launcher or torchrun has started this process or it was
 * given another output; then it founds one. `output` is the absolute option, or NULL. */
void rs_family_join(const char *output, struct rs_family *family);

/* A new job id, and with it the output's name, for the same family otherwise. */
void rs_family_renew_job(const char *output, struct rs_family *family);

/* Passes the family on to children from now on. */
void rs_family_bequeath(const struct rs_family *family);
