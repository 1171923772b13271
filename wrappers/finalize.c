#include "wrappers/finalize.h"

#include "host/sampler.h"
#include "job/pmix.h"
#include "runtime/write_helper.h"
#include "watch/sums.h"
#include "wrappers/channels.h"
#include "wrappers/consensus.h"
#include "wrappers/lifecycle.h"
#include "wrappers/writing.h"

#include <setjmp.h>
#include <unistd.h>

enum { CONSENSUS_TAG = 2 };

static struct {
    MPI_Request all_entered;
    int64_t deadline_ns;
    bool needs_helper;
    jmp_buf way_out;
    atomic_bool was_cut_short;
} ending;

static int64_t start_budget(void) {
    return ending.deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + rs_lifecycle.plan.write_budget_ns;
}

/* Returns the rank's spool, or NULL. */
static const char *stop_recording(void) {
    rs_callers_stop();
    rs_comms_each(rs_channels_flush);
    rs_lifecycle.stage = RS_LIFECYCLE_STOPPED;
    rs_sampler_stop();
    rs_watch_end();
    const char *spool = rs_runtime_finish_rank(start_budget());
    ending.needs_helper = spool != NULL;
    return spool;
}

static void write_together(void) {
    rs_lifecycle_probe_clocks();
    struct rs_store_task task = {.comm = rs_lifecycle.comm,
                                 .spool = stop_recording(),
                                 .output = rs_lifecycle.plan.output,
                                 .job_folder = rs_runtime_job_folder(),
                                 .announce = !rs_runtime_prepare()->output};
    task.deadline_ns = ending.deadline_ns;
    task.children = !rs_lifecycle_least(!rs_runtime_has_children());
    if (!rs_lifecycle.plan.write_later && rs_lifecycle_least(rs_writing_prepare(&task))) {
        enum rs_writing_outcome outcome = rs_writing_run(&task);
        if (outcome == RS_WRITING_HUNG)
            longjmp(ending.way_out, 1);
        ending.needs_helper = outcome != RS_WRITING_DONE;
    }
    rs_pmpi.Comm_free(&rs_lifecycle.comm);
}

/* The first wait is one that MPI_Finalize makes anyway. Where a callback of the program's has
 * failed, MPI runs no further ones, so some ranks may never come here. */
static int on_last_callback(MPI_Comm self, int key, void *value, void *state) {
    (void)self, (void)key, (void)value, (void)state;
    if (rs_lifecycle.stage != RS_LIFECYCLE_FINALIZING)
        return MPI_SUCCESS;
    if (rs_lifecycle.comm)
        rs_pmpi_wait_politely(&ending.all_entered, INT64_MAX);
    if (rs_lifecycle.comm && rs_consensus_reach(rs_lifecycle.comm, CONSENSUS_TAG, NULL))
        write_together();
    else
        stop_recording();
    rs_consensus_withdraw();
    return MPI_SUCCESS;
}

static int copy_nothing(MPI_Comm self, int key, void *state, void *from, void *to, int *copied) {
    (void)self, (void)key, (void)state, (void)from, (void)to;
    *copied = 0;
    return MPI_SUCCESS;
}

/* MPI_Finalize begins by deleting MPI_COMM_SELF's attributes, the oldest last. Other ranks may be
 * waiting for what the application's callbacks do, so our collectives must come after those. */
void rs_finalize_prepare(void) {
    int key;
    rs_pmpi.Comm_create_keyval(copy_nothing, on_last_callback, &key, NULL);
    rs_pmpi.Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static void before(const void *return_address) {
    rs_lifecycle.stage = RS_LIFECYCLE_FINALIZING;
    rs_lifecycle_record_call(RS_MPI_Finalize, return_address, rs_ticks());
    if (rs_lifecycle.comm)
        rs_pmpi.Ibarrier(rs_lifecycle.comm, &ending.all_entered);
}

/* No rank leaves MPI_Finalize before all have entered, so only then does the wait for
 * the file begin where the ranks have not met. */
static void after(bool have_met) {
    if (rs_lifecycle.stage == RS_LIFECYCLE_FINALIZING)
        stop_recording();
    rs_lifecycle.stage = RS_LIFECYCLE_OVER;
    struct rs_write_helper helper_task = {rs_runtime_job_folder(), rs_lifecycle.plan.output,
                                          have_met ? ending.deadline_ns : start_budget(),
                                          rs_lifecycle.plan.write_later,
                                          .tells_user = rs_lifecycle.identity.rank == 0};
    if (ending.needs_helper)
        rs_write_helper_for_job(&helper_task);
}

int rs_finalize(int (*finalize)(void *next), void *next, const void *return_address) {
    if (ending.was_cut_short)
        return MPI_SUCCESS;
    if (rs_lifecycle.stage != RS_LIFECYCLE_UNSTARTED && rs_lifecycle.pid != getpid())
        rs_lifecycle.stage = RS_LIFECYCLE_OVER;
    if (rs_lifecycle.stage != RS_LIFECYCLE_RUNNING)
        return finalize(next);
    before(return_address);
    /* The rest of MPI_Finalize would close the file, and hang as the write has. */
    if (setjmp(ending.way_out)) {
        ending.was_cut_short = true;
        rs_pmix_sign_off();
        after(true);
        return MPI_SUCCESS;
    }
    int result = finalize(next);
    after(rs_lifecycle.comm == MPI_COMM_NULL);
    return result;
}

bool rs_finalize_was_cut_short(void) {
    return ending.was_cut_short;
}
