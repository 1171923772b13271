#include "runtime/runtime.h"

#include "base/text.h"
#include "clock/ticks.h"
#include "format/spool_folder.h"
#include "job/naming.h"
#include "runtime/buffer.h"
#include "runtime/environment.h"
#include "runtime/injection.h"
#include "runtime/journal.h"
#include "runtime/merge.h"
#include "runtime/orders.h"
#include "runtime/spool_file.h"
#include "runtime/windows.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long the application waits for the control thread, which waits for the disk and CUPTI. */
#define FINALIZE_PATIENCE_NS (60 * RS_SECOND)
#define PATIENCE_NS (5 * RS_SECOND)

enum mpi_stage { BEFORE_MPI, IN_MPI, AFTER_MPI };

bool (*_Atomic rs_runtime_is_device_memory)(const void *address);

static struct {
    pthread_once_t placed, prepared;
    pthread_mutex_t lock; /* guards starting, and the fields below the atomic ones */
    atomic_int pid;
    _Atomic enum mpi_stage stage;
    atomic_bool stopped, cupti_taken;
    /* Replaced at MPI_Init but never freed, since other threads may be reading them. */
    const char *_Atomic job_folder, *_Atomic family_folder, *_Atomic output;

    struct rs_family family;
    char *entry, *rank_entry;
    char start_failure[RS_MESSAGE_BYTES];
} runtime = {
    .placed = PTHREAD_ONCE_INIT, .prepared = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

static void adopt_family(void) {
    const struct rs_family *family = &runtime.family;
    char *job_folder = family->output ? rs_spool_job_folder(family->output, family->job) : NULL;
    runtime.output = family->output;
    runtime.job_folder = job_folder;
    runtime.family_folder = job_folder ? rs_spool_family_folder(job_folder, family->rank) : NULL;
    rs_pulse_describe(family->root, family->world_size);
    rs_windows_set_origin(family->origin_ns);
}

static void place_once(void) {
    runtime.pid = getpid();
    runtime.family = rs_environment()->family;
    adopt_family();
}

__attribute__((constructor)) static void on_load(void) {
    pthread_once(&runtime.placed, place_once);
    rs_environment_offer_injection();
}

/* The child begins afresh. It has no control thread, and other threads may have held our locks. */
static void on_fork_in_child(void) {
    rs_journal_after_fork();
    rs_buffer_after_fork();
    rs_control_after_fork();
    rs_pulse_after_fork();
    rs_spool_after_fork();
    rs_windows_after_fork();
    rs_orders_after_fork();
    rs_runtime_is_device_memory = NULL;
    runtime.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    runtime.pid = getpid();
    runtime.stage = BEFORE_MPI;
    runtime.entry = runtime.rank_entry = NULL;
    *runtime.start_failure = '\0';
}

/* Another library's constructor may reach MPI or CUDA before ours has run. */
static void prepare_once(void) {
    pthread_once(&runtime.placed, place_once);
    const struct rs_options *options = &rs_environment()->options;
    runtime.pid = getpid();
    rs_ticks_choose(options->monotonic_clock);
    rs_buffer_configure(options->buffer_bytes / 2, rs_control_wake);
    rs_windows_configure(options);
    runtime.stopped = pthread_atfork(NULL, NULL, on_fork_in_child) != 0;
}

const struct rs_options *rs_runtime_prepare(void) {
    pthread_once(&runtime.prepared, prepare_once);
    return &rs_environment()->options;
}

const char *rs_runtime_job_folder(void) {
    return runtime.job_folder;
}

bool rs_runtime_has_children(void) {
    return runtime.family_folder && access(runtime.family_folder, F_OK) == 0;
}

void rs_runtime_tell_once(const char *topic, const char *format, ...) {
    char text[RS_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    rs_spool_tell_once(runtime.job_folder, topic, text);
}

static void journal_identity(int local_rank, int application) {
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    struct rs_identity_record record = {.clock_key = rs_ticks_key(),
                                        .host = rs_journal_string(host),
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
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    return folder ? rs_text_format("%s/%s-%d-%" PRIx64 RS_SPOOL_ENDING, folder, host, (int)getpid(),
                                   (uint64_t)rs_ticks())
                  : NULL;
}

/* The old one is never freed, since the control thread may be reading it. */
static void set_entry(char *entry) {
    runtime.entry = entry;
    rs_orders_place(runtime.job_folder, entry);
}

static rs_status create_spool_at(char *entry) {
    const struct rs_options *options = &rs_environment()->options;
    char *bulk_output = entry && options->spool
                            ? rs_text_format("%s/%s", options->spool, basename(runtime.output))
                            : NULL;
    char *bulk_folder = bulk_output ? rs_spool_job_folder(bulk_output, runtime.family.job) : NULL;
    char *data = own_entry(bulk_folder);
    if (data)
        mkdir(options->spool, 0700); /* a failure shows below */
    rs_status status = entry && (data || !options->spool)
                           ? rs_spool_create(entry, data, options->spool_bytes)
                           : rs_fail_memory();
    if (status == RS_OK)
        set_entry(entry);
    else
        free(entry);
    free(data);
    free(bulk_folder);
    free(bulk_output);
    return status;
}

static rs_status create_spool(void) {
    return create_spool_at(own_entry(runtime.family_folder));
}

static void on_stop(const char *reason) {
    runtime.stopped = true;
    if (reason)
        rs_runtime_tell_once("failure", "rank %d stops recording, and the job goes on: %s",
                             runtime.family.rank, reason);
}

static rs_status start_control(rs_status spool_status, bool has_spool) {
    static const struct rs_control_hooks hooks = {introduce, create_spool, on_stop};
    if (spool_status == RS_OK && rs_control_start(&hooks, has_spool) == RS_OK)
        return RS_OK;
    snprintf(runtime.start_failure, sizeof runtime.start_failure, "cannot write %s: %s",
             runtime.output ? runtime.output : "the file", rs_failure());
    runtime.stopped = true;
    rs_journal_fail("the recording never began");
    rs_buffer_close();
    return RS_FAILED;
}

/* An MPI program below a shell, torchrun or another MPI program is a job of its own. */
struct rs_destination rs_runtime_propose(void) {
    static struct rs_family own;
    own = runtime.family;
    const char *option = rs_environment()->options.output;
    if (own.is_worker || (own.root != getpid() && !rs_launcher_present()))
        rs_family_renew_job(option, &own);
    if (own.below_mpi && option)
        own.output = rs_naming_expand(option, own.job, true);
    return (struct rs_destination){own.output ? own.output : "", own.job, own.origin_ns};
}

static rs_status file_under_rank(void) {
    char *entry =
        runtime.job_folder ? rs_spool_rank_entry(runtime.job_folder, runtime.family.rank) : NULL;
    if (!rs_control_is_running())
        return start_control(create_spool_at(entry), true);
    if (!entry || rs_spool_move(runtime.entry, entry) != RS_OK) {
        free(entry);
        return start_control(RS_FAILED, false);
    }
    set_entry(entry);
    rs_control_request(RS_REQUEST_BEAT, 0);
    return RS_OK;
}

rs_status rs_runtime_start_rank(const struct rs_rank_identity *identity, struct rs_destination to) {
    pthread_mutex_lock(&runtime.lock);
    struct rs_family *family = &runtime.family;
    *family = (struct rs_family){.output = *to.output ? to.output : NULL,
                                 .root = getpid(),
                                 .rank = identity->rank,
                                 .world_size = identity->size,
                                 .origin_ns = to.origin_ns,
                                 .below_mpi = true};
    snprintf(family->job, sizeof family->job, "%s", to.job);
    adopt_family();
    rs_family_bequeath(family);
    runtime.stage = IN_MPI;
    journal_identity(identity->local_rank, identity->application);
    rs_status status = runtime.stopped ? RS_FAILED : file_under_rank();
    runtime.rank_entry = status == RS_OK ? runtime.entry : NULL;
    pthread_mutex_unlock(&runtime.lock);
    if (status == RS_OK)
        return RS_OK;
    return rs_fail("%s", *runtime.start_failure ? runtime.start_failure : "recording has stopped");
}

const char *rs_runtime_finish_rank(void) {
    if (runtime.stage == IN_MPI && !rs_control_request(RS_REQUEST_END_SPOOL, FINALIZE_PATIENCE_NS))
        rs_runtime_tell_once(
            "stuck",
            "the spool's disk or CUPTI does not answer, so the end of rank %d's data is "
            "missing",
            runtime.family.rank);
    runtime.stage = AFTER_MPI;
    return runtime.rank_entry;
}

void rs_runtime_flush(void) {
    rs_control_request(RS_REQUEST_FLUSH, PATIENCE_NS);
}

/* A destructor that runs after ours may still call MPI_Finalize, so a rank's spool stays open. */
__attribute__((destructor)) void rs_runtime_exit(void) {
    if (runtime.pid != getpid())
        return;
    if (runtime.stage == IN_MPI) {
        rs_runtime_flush();
        return;
    }
    bool recorded = rs_control_is_running();
    rs_control_request(RS_REQUEST_EXIT | RS_REQUEST_END, PATIENCE_NS);
    if (runtime.stage == BEFORE_MPI && *runtime.start_failure)
        rs_message("%s. The program ran unrecorded", runtime.start_failure);
    if (runtime.family_folder && (recorded || runtime.entry || runtime.family.root == getpid()))
        rs_merge_family(runtime.family_folder, runtime.output, runtime.family.root);
}

void rs_runtime_yield_cupti(void) {
    runtime.cupti_taken = true;
    if (rs_runtime_is_device_memory)
        rs_control_request(RS_REQUEST_YIELD_CUPTI, PATIENCE_NS);
}

static bool accepts_records(void) {
    return !runtime.stopped;
}

static void report_problem(enum rs_gap_kind kind, int64_t since_ticks, const char *reason) {
    if (runtime.stopped)
        return;
    rs_journal_problem(kind, since_ticks, reason);
    rs_runtime_tell_once(reason, "rank %d: %s", runtime.family.rank, reason);
}

static bool start_for_cuda(void) {
    pthread_mutex_lock(&runtime.lock);
    if (!runtime.stopped && !rs_control_is_running()) {
        bool late = runtime.stage == AFTER_MPI;
        introduce();
        (void)start_control(late ? RS_OK : create_spool(), !late);
        if (rs_environment()->option_error)
            rs_runtime_tell_once("option", "%s; using the default", rs_environment()->option_error);
    }
    pthread_mutex_unlock(&runtime.lock);
    if (runtime.cupti_taken)
        report_problem(RS_GAP_GPU, rs_ticks(), "GPU work is not recorded: " RS_CUPTI_TAKEN);
    return !runtime.stopped && !runtime.cupti_taken;
}

/* Registered while CUDA starts, so that it runs before CUDA and CUPTI shut down. */
static void stop_source(void) {
    rs_control_request(RS_REQUEST_EXIT, PATIENCE_NS);
}

static void attach(const struct rs_source *source, bool (*is_device_memory)(const void *)) {
    rs_control_attach(source);
    rs_runtime_is_device_memory = is_device_memory;
    atexit(stop_source);
}

__attribute__((visibility("default"))) const struct rs_runtime_interface rankscope_runtime = {
    .version = RS_VERSION,
    .prepare = rs_runtime_prepare,
    .accepts_records = accepts_records,
    .start = start_for_cuda,
    .attach = attach,
    .watch = rs_pulse_watch,
    .wake = rs_control_wake,
    .ticks = rs_ticks,
    .pair = rs_ticks_pair,
    .buffer_put = rs_buffer_put,
    .define = rs_journal_put,
    .put_row = rs_journal_put_row,
    .string = rs_journal_string,
    .attribute = rs_journal_attribute,
    .problem = report_problem,
    .is_open = rs_windows_is_open,
    .samples_on_order = rs_windows_samples_on_order,
    .follow_windows = rs_windows_follow,
    .trigger = rs_windows_trigger,
    .end_warm_up = rs_windows_end_warm_up,
};
