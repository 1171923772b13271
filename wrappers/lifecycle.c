#include "wrappers/lifecycle.h"

#include "base/text.h"
#include "format/spool_folder.h"
#include "host/sampler.h"
#include "job/output_name.h"
#include "job/pmix.h"
#include "runtime/control.h"
#include "runtime/environment.h"
#include "runtime/journal.h"
#include "system/libraries.h"
#include "watch/sums.h"
#include "wrappers/comms.h"
#include "wrappers/consensus.h"
#include "wrappers/dispatch/dispatch.h"
#include "wrappers/finalize.h"
#include "wrappers/spawn.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

struct rs_lifecycle rs_lifecycle;

static struct rs_destination proposal;
static int64_t init_ticks;
static bool is_training;
static atomic_bool has_complained;

/* Lightning and others import mpi4py only to ask for the world's size. Each worker is then a world
 * of its own, and must still become a rank of the training job. */
static bool may_be_training_worker(void) {
    return rs_environment()->tree.is_worker ||
           (!rs_launcher_present() && rs_library_is_loaded("libtorch_cpu.so"));
}

bool rs_lifecycle_prepare(void) {
    if (!rs_pmpi.library && rs_pmpi_bind() != RS_OK) {
        if (!atomic_exchange(&has_complained, true) && rs_launcher_rank() == 0)
            rs_message("%s. Its MPI calls are not recorded", rs_failure());
        rs_runtime_release_observer();
        return false;
    }
    rs_dispatch_has_seen_start = true;
    rs_runtime_prepare();
    return true;
}

void rs_lifecycle_before_init(void) {
    if (rs_lifecycle.stage != RS_LIFECYCLE_UNSTARTED)
        return;
    rs_lifecycle.stage = rs_lifecycle_prepare() ? RS_LIFECYCLE_STARTING : RS_LIFECYCLE_OVER;
    if (rs_lifecycle.stage == RS_LIFECYCLE_OVER)
        return;
    is_training = may_be_training_worker();
    if (!is_training)
        rs_runtime_release_observer();
    rs_lifecycle.pid = getpid();
    proposal = rs_runtime_propose();
    init_ticks = rs_ticks();
    rs_spawn_prepare();
    rs_pmix_announce();
}

/* The messages share MPI_COMM_WORLD with the program, so their tag is one of the highest, at
 * random. */
static int choose_tag(uint64_t job) {
    int *most = NULL, is_set = false;
    rs_pmpi.Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &most, &is_set);
    int highest = is_set ? *most : SHRT_MAX;
    return highest - 1 - (int)(job % (uint64_t)(highest / 4));
}

/* Whether all ranks carry rankscope. All that do get the same answer; PMIx only says who may be
 * asked. */
static bool call_roll(struct rs_rank_identity *who) {
    struct rs_pmix_place place = {-1, -1, 0};
    bool can_ask = rs_pmix_find_place(&place);
    who->local_rank = place.local_rank;
    who->application = place.application;
    return can_ask
               ? rs_consensus_reach(MPI_COMM_WORLD, choose_tag(place.job), rs_pmix_has_announced)
               : who->size == 1;
}

static void make_plan(struct rs_plan *plan) {
    MPI_Comm parent = MPI_COMM_NULL;
    rs_pmpi.Comm_get_parent(&parent);
    /* A spawned world has ranks of its own, and so needs a file of its own. */
    const char *option = rs_runtime_prepare()->output;
    char *spawned =
        parent != MPI_COMM_NULL && option ? rs_naming_expand(option, proposal.job, true) : NULL;
    snprintf(plan->output, sizeof plan->output, "%s", spawned ? spawned : proposal.output);
    snprintf(plan->job, sizeof plan->job, "%s", proposal.job);
    free(spawned);
    plan->write_later = rs_runtime_prepare()->write_later;
    plan->write_budget_ns = rs_runtime_prepare()->write_budget_ns;
    plan->age_ns = rs_clock_ns(CLOCK_REALTIME) - proposal.origin_ns;
    if (rs_lifecycle.comm)
        rs_pmpi.Bcast(plan, sizeof *plan, MPI_BYTE, 0, rs_lifecycle.comm);
}

int rs_lifecycle_least(int value) {
    rs_pmpi.Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MIN, rs_lifecycle.comm);
    return value;
}

void rs_lifecycle_probe_clocks(void) {
    struct rs_clock_probe_record probe;
    if (rs_probe_run(rs_lifecycle.comm, &rs_lifecycle.tree, &probe))
        rs_journal_put(RS_RECORD_CLOCK_PROBE, &probe, sizeof probe);
}

/* Without the memory for a tree, there are no probes, and the wall clock has to do. */
static void build_probe_tree(bool recording) {
    const struct rs_rank_identity *who = &rs_lifecycle.identity;
    uint64_t key = recording ? rs_ticks_key() : 0;
    uint64_t *keys = calloc((size_t)who->size, sizeof *keys);
    bool built = rs_lifecycle_least(keys != NULL) &&
                 rs_pmpi.Allgather(&key, sizeof key, MPI_BYTE, keys, sizeof key, MPI_BYTE,
                                   rs_lifecycle.comm) == MPI_SUCCESS &&
                 rs_lifecycle_least(
                     rs_probe_tree_build(keys, who->size, who->rank, &rs_lifecycle.tree) == RS_OK);
    if (!built) {
        rs_lifecycle.tree.parent = -1;
        rs_lifecycle.tree.children.count = 0;
    }
    free(keys);
}

/* One rank says what went wrong. Returns whether any rank may be recording. */
static bool report_start(bool recording) {
    int rank = rs_lifecycle.identity.rank;
    char failure[RS_MESSAGE_BYTES];
    snprintf(failure, sizeof failure, "%s", rs_failure());
    if (recording && rs_environment()->option_error)
        rs_runtime_tell_once("option", "%s", rs_environment()->option_error);
    /* Without our communicator, the ranks know nothing of each other. */
    bool tells_user = !rs_lifecycle.comm || rs_lifecycle_least(recording ? INT_MAX : rank) == rank;
    bool any = !rs_lifecycle.comm || !rs_lifecycle_least(!recording);
    if (!recording && tells_user && any)
        rs_runtime_tell_once(RS_TOPIC_ABSENT_RANK,
                             "%s. Rank %d runs unrecorded, and perhaps others", failure, rank);
    else if (!recording && tells_user)
        rs_message("%s. The job runs unrecorded", failure);
    return any;
}

static void journal_library(void) {
#define JOURNAL_NAME(name) rs_journal_fixed_string(RS_MPI_##name, "MPI_" #name);
    RS_MPI_FUNCTIONS(JOURNAL_NAME)
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length;
    rs_pmpi.Get_library_version(version, &length);
    version[strcspn(version, ",\n")] = '\0';
    for (char *tab = version; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    rs_journal_attribute("mpi_version", version);
}

void rs_lifecycle_record_call(enum rs_function function, const void *return_address,
                              int64_t start) {
    struct rs_call call;
    if (!rs_call_open(&call, function, false, return_address))
        return;
    call.row.start = start;
    rs_call_leave(&call, MPI_SUCCESS);
    call.caller->current.function = call.row.function;
    if (function == RS_MPI_Init || function == RS_MPI_Init_thread)
        call.caller->current.spent = 0;
    rs_call_close_always(&call);
}

void rs_lifecycle_after_init(enum rs_function function, const void *return_address, int result) {
    if (rs_lifecycle.stage != RS_LIFECYCLE_STARTING)
        return;
    rs_lifecycle.stage = result == MPI_SUCCESS ? RS_LIFECYCLE_RUNNING : RS_LIFECYCLE_OVER;
    if (result != MPI_SUCCESS)
        return;
    struct rs_rank_identity *who = &rs_lifecycle.identity;
    rs_pmpi.Comm_rank(MPI_COMM_WORLD, &who->rank);
    rs_pmpi.Comm_size(MPI_COMM_WORLD, &who->size);
    if (is_training && who->size == 1) {
        rs_lifecycle.stage = RS_LIFECYCLE_OVER;
        rs_process_tree_export(&rs_environment()->tree); /* MPI has added a launcher's variables */
        return;
    }
    if (is_training)
        rs_runtime_release_observer();
    rs_abi_after_init();
    if (call_roll(who) && rs_pmpi.Comm_dup(MPI_COMM_WORLD, &rs_lifecycle.comm) == MPI_SUCCESS)
        rs_pmpi.Comm_set_errhandler(rs_lifecycle.comm, MPI_ERRORS_RETURN);

    make_plan(&rs_lifecycle.plan);
    struct rs_destination destination = {rs_lifecycle.plan.output, rs_lifecycle.plan.job,
                                         rs_clock_ns(CLOCK_REALTIME) - rs_lifecycle.plan.age_ns};
    bool recording = rs_runtime_start_rank(who, destination) == RS_OK;
    if (!report_start(recording)) {
        rs_pmpi.Comm_free(&rs_lifecycle.comm);
        rs_lifecycle.comm = 0;
    }
    if (recording) {
        rs_sampler_start();
        rs_watch_start();
        journal_library();
        rs_comms_start();
    }
    if (rs_lifecycle.comm) {
        build_probe_tree(recording);
        rs_lifecycle_probe_clocks();
    }
    rs_finalize_prepare();
    if (recording) {
        int level = MPI_THREAD_MULTIPLE;
        rs_pmpi.Query_thread(&level);
        rs_callers_start(level == MPI_THREAD_MULTIPLE);
        rs_lifecycle_record_call(function, return_address, init_ticks);
    }
}

/* Each session may be used by threads of its own. */
void rs_lifecycle_start_without_world(void) {
    if (rs_callers_in_mpi || !rs_runtime_start_without_rank())
        return;
    rs_sampler_start();
    rs_watch_start();
    journal_library();
    rs_callers_start(true);
}

void rs_lifecycle_before_abort(void) {
    if (rs_lifecycle.stage != RS_LIFECYCLE_RUNNING || rs_lifecycle.pid != getpid() ||
        !rs_control_is_running())
        return;
    rs_runtime_flush();
    char *word = rs_text_shell_word(rs_lifecycle.plan.output);
    rs_runtime_tell_once("abort",
                         "rank %d aborts the job. The data is kept; run: rankscope recover %s",
                         rs_lifecycle.identity.rank, word ? word : "FILE");
    free(word);
}
