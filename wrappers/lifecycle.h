/* What happens around MPI_Init: the roll call, the choice of the output, and the first clock
 * probes. Only the thread that makes that call, MPI_Finalize or MPI_Abort uses these. */
#pragma once

#include "job/clock_probe.h"
#include "job/launcher.h"
#include "wrappers/call.h"

#include <limits.h>

struct rs_session {
    enum {
        RS_SESSION_UNSTARTED,
        RS_SESSION_STARTING,
        RS_SESSION_RUNNING,
        RS_SESSION_FINALIZING,
        RS_SESSION_STOPPED,
        RS_SESSION_OVER
    } stage;
    int pid; /* a forked child that calls MPI_Finalize must not end its parent's session */
    struct rs_rank_identity identity;
    /* Rank 0's choices, which hold for all: ranks may differ in their folders and variables. */
    struct rs_plan {
        char output[PATH_MAX], job[RS_JOB_ID_BYTES];
        int64_t age_ns; /* since the job's start; as an age, it holds on hosts with other clocks */
        int64_t write_budget_ns;
        bool write_later;
    } plan;
    MPI_Comm comm; /* our own; NULL unless every rank carries rankscope and one records */
    struct rs_probe_tree tree;
};

extern struct rs_session rs_session;

void rs_session_before_init(void);
void rs_session_after_init(enum rs_function function, const void *return_address, int result);
void rs_session_before_abort(void);

/* Both are collective over the session's communicator. */
int rs_session_least(int value);
void rs_session_probe_clocks(void);

/* For MPI_Init and MPI_Finalize, whose rows are kept outside the windows too. */
void rs_session_record_call(enum rs_function function, const void *return_address, int64_t start);
