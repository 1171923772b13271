/* What happens around MPI_Init: the roll call, the choice of the output, and the first clock
 * probes. Only the thread that makes that call, MPI_Finalize or MPI_Abort uses these. */
#pragma once

#include "job/launcher.h"
#include "wrappers/call.h"
#include "wrappers/clock_probe.h"

#include <limits.h>

struct rs_lifecycle {
    enum {
        RS_LIFECYCLE_UNSTARTED,
        RS_LIFECYCLE_STARTING,
        RS_LIFECYCLE_RUNNING,
        RS_LIFECYCLE_FINALIZING,
        RS_LIFECYCLE_STOPPED,
        RS_LIFECYCLE_OVER
    } stage;
    int pid; /* a forked child that calls MPI_Finalize must not end its parent's recording */
    struct rs_rank_identity identity;
    /* Rank 0's choices, which hold for all: ranks may differ in their folders and variables. */
    struct rs_plan {
        char output[PATH_MAX], job[RS_JOB_ID_BYTES];
        int64_t age_ns; /* since the job's start; as an age, it holds on hosts with other clocks */
        int64_t write_budget_ns;
        bool write_later;
    } plan;
    MPI_Comm comm; /* our own; 0 unless every rank carries rankscope and one records */
    struct rs_probe_tree tree;
};

extern struct rs_lifecycle rs_lifecycle;

/* Before MPI starts in any way. Returns whether it can be recorded. */
bool rs_lifecycle_prepare(void);

/* For a session that begins before MPI_Init. */
void rs_lifecycle_start_without_world(void);

void rs_lifecycle_before_init(void);
void rs_lifecycle_after_init(enum rs_function function, const void *return_address, int result);
void rs_lifecycle_before_abort(void);

/* Both are collective over our own communicator. */
int rs_lifecycle_least(int value);
void rs_lifecycle_probe_clocks(void);

/* For the calls that begin and end MPI, whose rows are kept outside the windows too. */
void rs_lifecycle_record_call(enum rs_function function, const void *return_address, int64_t start);
