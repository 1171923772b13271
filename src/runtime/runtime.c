#include "runtime/runtime.h"

#include "base/text.h"
#include "clock/ticks.h"
#include "format/liveness.h"
#include "format/spool_folder.h"
#include "job/output_name.h"
#include "runtime/buffer.h"
#include "runtime/collectors.h"
#include "runtime/commands.h"
#include "runtime/control.h"
#include "runtime/disk_share.h"
#include "runtime/environment.h"
#include "runtime/heartbeat.h"
#include "runtime/journal.h"
#include "runtime/own_claim.h"
#include "runtime/spool_file.h"
#include "runtime/windows.h"
#include "runtime/write_helper.h"
#include "system/host_lock.h"
#include "system/path.h"
#include "system/process.h"
#include "system/timed_call.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* Thousands of ranks make their spools at once. */
#define CREATION_TIMEOUT_NS (20 * RS_SECOND)

/* How long the application waits for the control thread, which waits for the disk and CUPTI. */
#define TIMEOUT_NS (5 * RS_SECOND)

enum mpi_stage { BEFORE_MPI, IN_MPI, AFTER_MPI };

bool (*_Atomic rs_runtime_is_device_memory)(const void *address);

static struct {
    pthread_once_t placed, prepared;
    pthread_mutex_t lock; /* guards starting, and the fields below the atomic ones */
    atomic_int pid;
    _Atomic enum mpi_stage stage;
    atomic_bool is_below_mpi, cupti_taken, has_told_of_injection;
    bool has_children;
    /* Replaced at MPI_Init but never freed, since other threads may be reading them. */
    const char *_Atomic job_folder, *_Atomic tree_folder, *_Atomic output;

    struct rs_process_tree tree;
    char *entry, *rank_entry;
    char start_failure[RS_MESSAGE_BYTES];
} runtime = {
    .placed = PTHREAD_ONCE_INIT, .prepared = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

static void adopt_tree(void) {
    const struct rs_process_tree *tree = &runtime.tree;
    char *job_folder = tree->output ? rs_spool_job_folder(tree->output, tree->job) : NULL;
    runtime.is_below_mpi = tree->below_mpi;
    runtime.output = tree->output;
    runtime.job_folder = job_folder;
    runtime.tree_folder = job_folder ? rs_spool_tree_folder(job_folder, tree->rank) : NULL;
    rs_heartbeat_describe(tree->root, tree->world_size);
    rs_windows_set_origin(tree->origin_ns);
}

static void place_once(void) {
    runtime.pid = getpid();
    runtime.tree = rs_environment()->tree;
    adopt_tree();
}

__attribute__((constructor)) static void on_load(void) {
    if (rs_environment()->is_off)
        return;
    pthread_once(&runtime.placed, place_once);
    rs_environment_offer_injection();
}

/* The child begins afresh. It has no control thread, and other threads may have held our locks. */
static void on_fork_in_child(void) {
    rs_state_after_fork();
    rs_journal_after_fork();
    rs_buffer_after_fork();
    rs_control_after_fork();
    rs_spool_after_fork();
    rs_collectors_after_fork();
    rs_commands_after_fork();
    rs_own_claim_after_fork();
    rs_runtime_is_device_memory = NULL;
    runtime.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    runtime.pid = getpid();
    runtime.stage = BEFORE_MPI;
    runtime.entry = runtime.rank_entry = NULL;
    *runtime.start_failure = '\0';
}

/* Another library's constructor may reach MPI or CUDA before ours has run. */
static void prepare_once(void) {
    if (rs_environment()->is_off) {
        rs_state_stop();
        return;
    }
    pthread_once(&runtime.placed, place_once);
    const struct rs_options *options = &rs_environment()->options;
    runtime.pid = getpid();
    rs_ticks_choose(options->monotonic_clock);
    rs_buffer_configure(options->buffer_bytes / 2, rs_control_wake);
    rs_windows_configure(options);
    if (pthread_atfork(NULL, NULL, on_fork_in_child) != 0)
        rs_state_stop();
}

const struct rs_options *rs_runtime_prepare(void) {
    pthread_once(&runtime.prepared, prepare_once);
    return &rs_environment()->options;
}

const char *rs_runtime_job_folder(void) {
    return runtime.job_folder;
}

const char *rs_runtime_output(void) {
    return runtime.output;
}

int rs_runtime_mpi_rank(void) {
    return runtime.stage == IN_MPI                              ? runtime.tree.rank
           : runtime.stage == AFTER_MPI || runtime.is_below_mpi ? -1
                                                                : RS_WITHOUT_MPI;
}

bool rs_runtime_has_children(void) {
    return runtime.has_children;
}

void rs_runtime_tell_once(const char *topic, const char *format, ...) {
    char text[RS_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    rs_spool_tell_once(runtime.job_folder, topic, text);
}

void rs_runtime_release_observer(void) {
    rs_host_lock_notify(RS_OBSERVER_VARIABLE, rs_environment()->observer);
}

static void journal_identity(int local_rank, int application) {
    struct rs_identity_record record = {.clock_key = rs_ticks_key(),
                                        .host = rs_journal_string(rs_host_name().text),
                                        .command = rs_environment_journal(),
                                        .pid = getpid(),
                                        .local_rank = local_rank,
                                        .application = application};
    rs_journal_put(RS_RECORD_IDENTITY, &record, sizeof record);
}

static void introduce(void) {
    journal_identity(-1, -1);
}

/* The ticks tell apart the programs that one process runs in turn. */
static char *own_entry(const char *folder) {
    return folder ? rs_text_format("%s/%s-%d-%" PRIx64 RS_SPOOL_ENDING, folder, rs_host_name().text,
                                   (int)getpid(), (uint64_t)rs_ticks())
                  : NULL;
}

/* The old one is never freed, since the control thread may be reading it. */
static void set_entry(char *entry) {
    runtime.entry = entry;
    rs_commands_place(runtime.job_folder, entry);
}

/* `own_disk_folder` is the job's under --spool, or NULL. It is kept for good. */
static rs_status describe_disk_users(const char *own_disk_folder) {
    struct rs_disk_users *users = rs_allocate(1, sizeof *users);
    if (!users)
        return RS_FAILED;
    int ranks = runtime.tree.world_size;
    *users = (struct rs_disk_users){
        own_disk_folder ? own_disk_folder : runtime.job_folder, runtime.tree_folder, ranks,
        own_disk_folder ? rs_launcher_local_size(ranks) : ranks, runtime.tree.below_mpi};
    rs_disk_share_describe(users);
    return RS_OK;
}

static rs_status create_elsewhere(const char *entry, const struct rs_options *options) {
    char *output = rs_text_format("%s/%s", options->spool, basename(runtime.output));
    char *folder = output ? rs_spool_job_folder(output, runtime.tree.job) : NULL;
    char *data = own_entry(folder);
    rs_folder_make_shared(options->spool); /* a failure shows below */
    rs_status status = data && describe_disk_users(folder) == RS_OK
                           ? rs_spool_create(entry, data, options->spool_bytes)
                           : RS_FAILED;
    free(data);
    free(output);
    return status;
}

/* Takes the address of the entry. */
static rs_status create_file(void *argument) {
    const char *entry = *(char **)argument;
    const struct rs_options *options = &rs_environment()->options;
    if (rs_path_check_output(runtime.output) != RS_OK)
        return RS_FAILED;
    if (options->spool && create_elsewhere(entry, options) == RS_OK)
        return RS_OK;
    char text[2 * RS_MESSAGE_BYTES];
    if (options->spool)
        snprintf(text, sizeof text,
                 "cannot keep the spool in %s: %s. It lies beside the file instead", options->spool,
                 rs_failure());
    if (describe_disk_users(NULL) != RS_OK ||
        rs_spool_create(entry, NULL, options->spool_bytes) != RS_OK)
        return RS_FAILED;
    if (options->spool)
        rs_spool_tell_once(runtime.job_folder, "spool", text);
    return RS_OK;
}

static rs_status move_file(void *argument) {
    if (!rs_environment()->options.spool && describe_disk_users(NULL) != RS_OK)
        return RS_FAILED;
    return rs_spool_move(runtime.entry, *(char **)argument);
}

/* `how` is one of the two above. It may go on after a failure, so the entry stays allocated. */
static rs_status place_spool(rs_status (*how)(void *), char *entry) {
    rs_status status =
        entry ? rs_timed_call(how, &entry, sizeof entry, CREATION_TIMEOUT_NS) : rs_fail_memory();
    if (status == RS_OK)
        set_entry(entry);
    return status;
}

static rs_status create_spool(void) {
    return place_spool(create_file, own_entry(runtime.tree_folder));
}

/* A program may clear its output folder. To put the spool back any sooner could make that fail. */
static rs_status secure_spool(void) {
    return rs_path_exists(runtime.entry) || rs_spool_has_earlier_runs(runtime.job_folder)
               ? RS_OK
               : rs_spool_restore(runtime.entry);
}

static void on_failure(const char *reason) {
    rs_runtime_tell_once("failure", "rank %d stops recording, and the job goes on: %s",
                         runtime.tree.rank, reason);
}

static rs_status start_control(rs_status spool_status, bool has_spool) {
    static const struct rs_control_hooks hooks = {introduce, create_spool, secure_spool,
                                                  on_failure};
    if (spool_status == RS_OK && rs_control_start(&hooks, has_spool) == RS_OK)
        return RS_OK;
    snprintf(runtime.start_failure, sizeof runtime.start_failure, "cannot write %s: %s",
             runtime.output ? runtime.output : "the file", rs_failure());
    rs_state_stop();
    return RS_FAILED;
}

/* An MPI program below a shell, torchrun or another MPI program is a job of its own. */
struct rs_destination rs_runtime_propose(void) {
    static struct rs_process_tree own;
    own = runtime.tree;
    const char *option = rs_environment()->options.output;
    if (own.is_worker || (own.root != getpid() && !rs_launcher_present()))
        rs_process_tree_renew_job(option, &own);
    if (own.below_mpi && option)
        own.output = rs_naming_expand(option, own.job, true);
    return (struct rs_destination){own.output ? own.output : "", own.job, own.origin_ns};
}

static rs_status file_under_rank(void) {
    char *entry =
        runtime.job_folder ? rs_spool_rank_entry(runtime.job_folder, runtime.tree.rank) : NULL;
    if (!rs_control_is_running())
        return start_control(place_spool(create_file, entry), true);
    if (place_spool(move_file, entry) != RS_OK)
        return start_control(RS_FAILED, false);

    rs_control_request(RS_REQUEST_BEAT, 0);
    return RS_OK;
}

rs_status rs_runtime_start_rank(const struct rs_rank_identity *identity, struct rs_destination to) {
    pthread_mutex_lock(&runtime.lock);
    struct rs_process_tree *tree = &runtime.tree;
    *tree = (struct rs_process_tree){.output = *to.output ? to.output : NULL,
                                     .root = getpid(),
                                     .rank = identity->rank,
                                     .world_size = identity->size,
                                     .origin_ns = to.origin_ns,
                                     .below_mpi = true};
    snprintf(tree->job, sizeof tree->job, "%s", to.job);
    adopt_tree();
    rs_process_tree_export(tree);
    runtime.stage = IN_MPI;
    journal_identity(identity->local_rank, identity->application);
    rs_status status = rs_state() == RS_STOPPED ? RS_FAILED : file_under_rank();
    runtime.rank_entry = status == RS_OK ? runtime.entry : NULL;
    pthread_mutex_unlock(&runtime.lock);
    if (status == RS_OK)
        return RS_OK;
    return rs_fail("%s", *runtime.start_failure ? runtime.start_failure : "recording has stopped");
}

void rs_runtime_problem(enum rs_gap_kind kind, int64_t since_ticks, const char *reason) {
    if (rs_state() == RS_STOPPED)
        return;
    rs_journal_problem(kind, since_ticks, reason);
    rs_runtime_tell_once(reason, "rank %d: %s", runtime.tree.rank, reason);
}

/* Only the end shows whether the process uses CUDA at all. */
static void tell_of_other_injection(void) {
    const char *variable = runtime.has_told_of_injection ? NULL : rs_environment_other_injection();
    if (!variable)
        return;
    runtime.has_told_of_injection = true;
    char text[RS_MESSAGE_BYTES];
    snprintf(text, sizeof text, "%s not recorded: %s names another tool; unset it",
             *variable == 'C' ? "GPU work is" : "NVTX ranges are", variable);
    if (rs_control_is_running())
        rs_runtime_problem(RS_GAP_OTHER, rs_ticks(), text);
    else if (runtime.tree.rank == 0)
        rs_message("%s", text);
    rs_runtime_release_observer();
}

/* Whoever writes the file may be on another host, from where no process here can be seen. */
static rs_status account_for_spools(void *has_children) {
    *(bool *)has_children = runtime.tree_folder && rs_path_exists(runtime.tree_folder);
    if (*(bool *)has_children)
        rs_liveness_mark_dead(runtime.tree_folder);
    if (runtime.rank_entry && rs_state() == RS_STOPPED)
        rs_liveness_mark_ended(runtime.rank_entry);
    return RS_OK;
}

const char *rs_runtime_finish_rank(int64_t deadline_ns) {
    if (runtime.stage != IN_MPI)
        return runtime.rank_entry;
    tell_of_other_injection();
    int64_t timeout_ns = RS_MAX(deadline_ns - rs_clock_ns(CLOCK_MONOTONIC), TIMEOUT_NS);
    if (!rs_control_request(RS_REQUEST_END_SPOOL, timeout_ns))
        rs_runtime_tell_once(
            "stuck",
            "the spool's disk or CUPTI does not answer, so the end of rank %d's data is missing",
            runtime.tree.rank);
    runtime.stage = AFTER_MPI;
    (void)rs_timed_call(account_for_spools, &runtime.has_children, sizeof runtime.has_children,
                        RS_DISK_TIMEOUT_NS);
    return runtime.rank_entry;
}

void rs_runtime_flush(void) {
    rs_control_request(RS_REQUEST_FLUSH, TIMEOUT_NS);
}

/* A signal handler's own stack is often too small for our paths and messages. */
static bool is_stack_short(void) {
    enum { NEEDED_BYTES = 32 << 10 };
    stack_t alternate;
    return sigaltstack(NULL, &alternate) == 0 && (alternate.ss_flags & SS_ONSTACK) &&
           (uintptr_t)__builtin_frame_address(0) - (uintptr_t)alternate.ss_sp < NEEDED_BYTES;
}

/* A destructor that runs after ours may still call MPI_Finalize, so a rank's spool stays open. */
void rs_runtime_exit(void) {
    if (runtime.pid != getpid())
        return;
    if (runtime.stage == IN_MPI) {
        rs_runtime_flush();
        return;
    }
    const struct rs_options *options = &rs_environment()->options;
    bool recorded = rs_control_is_running(), has_spool = runtime.entry != runtime.rank_entry;
    struct rs_write_helper task = {runtime.tree_folder, runtime.output,
                                   rs_clock_ns(CLOCK_MONOTONIC) + options->write_budget_ns,
                                   options->write_later, .tells_user = has_spool};
    rs_own_claim_renew();
    rs_control_request(RS_REQUEST_EXIT | RS_REQUEST_END, TIMEOUT_NS);
    if (is_stack_short())
        return;
    if (runtime.stage == BEFORE_MPI && *runtime.start_failure)
        rs_message("%s. The program ran unrecorded", runtime.start_failure);
    if (runtime.tree_folder && (recorded || runtime.entry || runtime.tree.root == getpid()))
        rs_write_helper_for_tree(&task, runtime.tree.root,
                                 has_spool && rs_state() == RS_STOPPED ? runtime.entry : NULL);
}

__attribute__((destructor)) static void on_unload(void) {
    if (runtime.pid == getpid())
        tell_of_other_injection();
    rs_runtime_exit();
}

void rs_runtime_yield_cupti(void) {
    runtime.cupti_taken = true;
    if (rs_runtime_is_device_memory)
        rs_control_request(RS_REQUEST_YIELD_CUPTI, TIMEOUT_NS);
}

bool rs_runtime_start_without_rank(void) {
    pthread_mutex_lock(&runtime.lock);
    if (rs_state() != RS_STOPPED && !rs_control_is_running()) {
        bool late = runtime.stage == AFTER_MPI;
        rs_runtime_release_observer();
        introduce();
        (void)start_control(late ? RS_OK : create_spool(), !late);
        if (rs_environment()->option_error)
            rs_runtime_tell_once("option", "%s", rs_environment()->option_error);
    }
    pthread_mutex_unlock(&runtime.lock);
    return rs_state() != RS_STOPPED;
}

bool rs_runtime_start_for_cuda(void) {
    rs_own_claim_begin();
    bool has_started = rs_runtime_start_without_rank();
    if (runtime.cupti_taken)
        rs_runtime_problem(RS_GAP_GPU, rs_ticks(), "GPU work is not recorded: " RS_CUPTI_TAKEN);
    return has_started && !runtime.cupti_taken;
}

/* Registered while CUDA starts, so that it runs before CUDA and CUPTI shut down. */
static void stop_collectors(void) {
    rs_control_request(RS_REQUEST_EXIT, TIMEOUT_NS);
}

void rs_runtime_attach_cuda(bool (*is_device_memory)(const void *)) {
    rs_control_request(RS_REQUEST_BEAT, 0);
    rs_runtime_is_device_memory = is_device_memory;
    atexit(stop_collectors);
}
