#include "wrappers/session.h"

#include "base/text.h"
#include "clock/probe.h"
#include "format/spool_folder.h"
#include "job/launcher.h"
#include "job/naming.h"
#include "job/roll_call.h"
#include "runtime/control.h"
#include "runtime/environment.h"
#include "runtime/journal.h"
#include "runtime/merge.h"
#include "wrappers/channels.h"
#include "wrappers/spawn.h"
#include "wrappers/writing.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum stage { UNSTARTED, STARTING, RUNNING, FINALIZING, STOPPED, OVER };

/* Rank 0's choices, which hold for all: ranks may differ in their folders and variables. */
struct plan {
    char output[PATH_MAX], job[RS_JOB_ID_BYTES];
    int64_t age_ns; /* since the job's start; as an age, it holds on hosts with other clocks */
    bool write_later;
};

static struct {
    enum stage stage;
    int pid; /* a forked child that calls MPI_Finalize must not end its parent's session */
    struct rs_destination proposal;
    int64_t init_ticks;
    struct rs_rank_identity identity;
    struct plan plan;
    MPI_Comm comm; /* our own; NULL unless every rank carries rankscope and one records */
    struct rs_probe_tree tree;
    bool unmerged;
} session;

void rs_session_before_init(void) {
    if (session.stage != UNSTARTED)
        return;
    session.stage = OVER;
    if (rs_pmpi_bind() != RS_OK) {
        if (rs_launcher_rank() == 0)
            rs_message("%s. Its MPI calls are not recorded", rs_failure());
        return;
    }
    session.stage = STARTING;
    rs_runtime_prepare();
    session.pid = getpid();
    session.proposal = rs_runtime_propose();
    session.init_ticks = rs_ticks();
    rs_spawn_prepare();
    rs_roll_call_announce();
}

static void make_plan(struct plan *plan) {
    MPI_Comm parent = MPI_COMM_NULL;
    rs_pmpi.Comm_get_parent(&parent);
    /* A spawned world has ranks of its own, and so needs a file of its own. */
    const char *option = rs_runtime_prepare()->output;
    char *spawned = parent != MPI_COMM_NULL && option
                        ? rs_naming_expand(option, session.proposal.job, true)
                        : NULL;
    snprintf(plan->output, sizeof plan->output, "%s", spawned ? spawned : session.proposal.output);
    snprintf(plan->job, sizeof plan->job, "%s", session.proposal.job);
    free(spawned);
    plan->write_later = rs_runtime_prepare()->write_later;
    plan->age_ns = rs_clock_ns(CLOCK_REALTIME) - session.proposal.origin_ns;
    if (session.comm)
        rs_pmpi.Bcast(plan, sizeof *plan, MPI_BYTE, 0, session.comm);
}

static int least_of_all(int value) {
    rs_pmpi.Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MIN, session.comm);
    return value;
}

static void probe_clocks(void) {
    struct rs_clock_probe_record probe;
    if (rs_probe_run(session.comm, &session.tree, &probe))
        rs_journal_put(RS_RECORD_CLOCK_PROBE, &probe, sizeof probe);
}

/* Without the memory for a tree, there are no probes, and the wall clock has to do. */
static void build_probe_tree(bool recording) {
    const struct rs_rank_identity *who = &session.identity;
    uint64_t key = recording ? rs_ticks_key() : 0;
    uint64_t *keys = calloc((size_t)who->size, sizeof *keys);
    bool built =
        least_of_all(keys != NULL) &&
        rs_pmpi.Allgather(&key, sizeof key, MPI_BYTE, keys, sizeof key, MPI_BYTE, session.comm) ==
            MPI_SUCCESS &&
        least_of_all(rs_probe_tree_build(keys, who->size, who->rank, &session.tree) == RS_OK);
    if (!built) {
        session.tree.parent = -1;
        session.tree.children.count = 0;
    }
    free(keys);
}

/* One rank says what went wrong. Returns whether any rank may be recording. */
static bool report_start(bool recording) {
    int rank = session.identity.rank;
    if (recording && rs_environment()->option_error)
        rs_runtime_tell_once("option", "%s; using the default", rs_environment()->option_error);
    int speaker = session.comm ? least_of_all(recording ? INT_MAX : rank) : 0;
    bool any = !session.comm || !least_of_all(!recording);
    if (!recording && rank == speaker && any)
        rs_message("%s. Rank %d runs unrecorded, and perhaps later ones", rs_failure(), rank);
    else if (!recording && rank == speaker)
        rs_message("%s. The job runs unrecorded", rs_failure());
    return any;
}

static void journal_library(void) {
#define JOURNAL_NAME(name) rs_journal_fixed_string(RS_MPI_##name, "MPI_" #name);
    RS_MPI_FUNCTIONS(JOURNAL_NAME)
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length;
    rs_pmpi.Get_library_version(version, &length);
    version[strcspn(version, ",\n")] = '\0';
    rs_journal_attribute("mpi_version", version);
}

static void record_call(enum rs_function function, const void *return_address, int64_t start) {
    struct rs_call call;
    if (!rs_call_open(&call, function, false, return_address))
        return;
    call.row.start = start;
    rs_call_leave(&call, MPI_SUCCESS);
    call.caller->current.function = call.row.function;
    call.caller->current.spent = 0;
    rs_call_close_always(&call);
}

static const char *stop_recording(void) {
    rs_callers_stop();
    rs_comms_each(rs_channels_flush);
    return rs_runtime_finish_rank();
}

static int write_file(MPI_Comm self, int key, void *value, void *state) {
    (void)self, (void)key, (void)value, (void)state;
    if (session.stage != FINALIZING)
        return MPI_SUCCESS;
    probe_clocks();
    struct rs_store_task task = {.comm = session.comm,
                                 .spool = stop_recording(),
                                 .output = session.plan.output,
                                 .job_folder = rs_runtime_job_folder(),
                                 .announce = !rs_runtime_prepare()->output};
    task.children = !least_of_all(!rs_runtime_has_children());
    if (!session.plan.write_later && least_of_all(rs_writing_prepare(&task)))
        rs_writing_run(&task);
    else
        session.unmerged = task.spool != NULL;
    rs_pmpi.Comm_free(&session.comm);
    session.stage = STOPPED;
    return MPI_SUCCESS;
}

static int copy_nothing(MPI_Comm self, int key, void *state, void *from, void *to, int *copied) {
    (void)self, (void)key, (void)state, (void)from, (void)to;
    *copied = 0;
    return MPI_SUCCESS;
}

/* MPI_Finalize begins by deleting MPI_COMM_SELF's attributes, the oldest last. Other ranks may be
 * waiting for what the application's callbacks do, so our collectives must come after those. */
static void write_file_at_finalize(void) {
    int key;
    rs_pmpi.Comm_create_keyval(copy_nothing, write_file, &key, NULL);
    rs_pmpi.Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

void rs_session_after_init(enum rs_function function, const void *return_address, int result) {
    if (session.stage != STARTING)
        return;
    session.stage = result == MPI_SUCCESS ? RUNNING : OVER;
    if (result != MPI_SUCCESS)
        return;
    struct rs_rank_identity *who = &session.identity;
    rs_pmpi.Comm_rank(MPI_COMM_WORLD, &who->rank);
    rs_pmpi.Comm_size(MPI_COMM_WORLD, &who->size);
    struct rs_roll roll = rs_roll_call_count(who->size);
    who->local_rank = roll.local_rank;
    who->application = roll.application;
    if (roll.everyone && rs_pmpi.Comm_dup(MPI_COMM_WORLD, &session.comm) == MPI_SUCCESS)
        rs_pmpi.Comm_set_errhandler(session.comm, MPI_ERRORS_RETURN);

    make_plan(&session.plan);
    struct rs_destination destination = {session.plan.output, session.plan.job,
                                         rs_clock_ns(CLOCK_REALTIME) - session.plan.age_ns};
    bool recording = rs_runtime_start_rank(who, destination) == RS_OK;
    if (!report_start(recording)) {
        rs_pmpi.Comm_free(&session.comm);
        session.comm = NULL;
    }
    if (recording) {
        journal_library();
        rs_comms_start();
    }
    if (session.comm) {
        build_probe_tree(recording);
        probe_clocks();
        write_file_at_finalize();
    }
    if (recording) {
        int level = MPI_THREAD_MULTIPLE;
        rs_pmpi.Query_thread(&level);
        rs_callers_start(level == MPI_THREAD_MULTIPLE);
        record_call(function, return_address, session.init_ticks);
    }
}

void rs_session_before_abort(void) {
    if (session.stage != RUNNING || session.pid != getpid() || !rs_control_is_running())
        return;
    rs_runtime_flush();
    char *word = rs_text_shell_word(session.plan.output);
    rs_runtime_tell_once("abort",
                         "rank %d aborts the job. The data is kept; run: rankscope recover %s",
                         session.identity.rank, word ? word : "FILE");
    free(word);
}

void rs_session_before_finalize(const void *return_address) {
    if (session.pid != getpid())
        session.stage = OVER;
    if (session.stage != RUNNING)
        return;
    session.stage = FINALIZING;
    record_call(RS_MPI_Finalize, return_address, rs_ticks());
    if (!session.comm) {
        session.unmerged = stop_recording() != NULL;
        session.stage = STOPPED;
    }
}

/* No rank leaves Open MPI's MPI_Finalize before all have entered, so every spool is closed. */
void rs_session_after_finalize(void) {
    /* A callback of the application's that fails keeps MPI from running ours. Other ranks may then
     * still be spooling. */
    if (session.stage == FINALIZING && stop_recording() && session.identity.rank == 0)
        rs_spool_advise("a callback of the program's failed in MPI_Finalize", session.plan.output);
    bool stopped = session.stage == STOPPED;
    session.stage = OVER;
    if (stopped && session.unmerged)
        rs_merge_job(rs_runtime_job_folder(), session.plan.output, session.plan.write_later);
}
