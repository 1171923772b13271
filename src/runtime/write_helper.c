#include "runtime/write_helper.h"

#include "format/liveness.h"
#include "format/spool_folder.h"
#include "runtime/environment.h"
#include "system/helper.h"
#include "system/path.h"
#include "system/process.h"
#include "system/timed_call.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The helper keeps to the deadline by itself, unless its disk has stalled. */
#define GRACE_NS (5 * RS_SECOND)

struct attempt {
    struct rs_write_helper task;
    int root;
    const char *unclosed_entry;
    pid_t helper; /* 0 if this process is not the one to start it */
};

/* Allocates nothing. */
static void start_helper(struct attempt *attempt) {
    const struct rs_write_helper *task = &attempt->task;
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char *variables[count + 1];
    for (size_t i = 0; i < count; i++)
        if (environ[i] && rs_helper_inherits(environ[i]) &&
            strncmp(environ[i], "SLURM_", strlen("SLURM_")) != 0)
            variables[kept++] = environ[i];
    variables[kept] = NULL;

    char when[48] = "--at-exit=later";
    if (!task->later)
        snprintf(when, sizeof when, "--at-exit=%lld", (long long)task->deadline_ns);
    const struct rs_environment *environment = rs_environment();
    const char *arguments[] = {environment->command,
                               "recover",
                               when,
                               "--from",
                               task->folder,
                               task->output,
                               environment->options.output ? "--quiet" : NULL,
                               NULL};
    int error = rs_helper_start(arguments, variables, NULL, &attempt->helper);
    if (error)
        rs_message("cannot run %s: %s. The data is kept in %s; 'rankscope recover' builds the file",
                   arguments[0], strerror(error), task->folder);
}

/* A handler runs with its own signal blocked. */
static bool may_be_in_handler(void) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return !sigisemptyset(&blocked);
}

/* Starting a thread allocates, which a signal handler must not. */
static void carry_out(rs_status (*begin)(void *), struct attempt attempt, bool may_start_thread) {
    const struct rs_write_helper *task = &attempt.task;
    rs_status status = may_start_thread
                           ? rs_timed_call(begin, &attempt, sizeof attempt, RS_DISK_TIMEOUT_NS)
                           : begin(&attempt);
    int64_t deadline_ns = RS_MAX(task->deadline_ns, rs_clock_ns(CLOCK_MONOTONIC)) + GRACE_NS;
    if (status != RS_OK ? task->tells_user
                        : attempt.helper && !rs_helper_await(attempt.helper, deadline_ns))
        rs_message("the disk does not answer in time, so %s is not written. The data is kept; run: "
                   "rankscope recover %s",
                   task->output, task->output);
}

static rs_status begin_job(void *argument) {
    struct attempt *attempt = argument;
    if (rs_spool_mark(attempt->task.folder, RS_MARK_WRITING) ||
        (attempt->task.tells_user && errno != EEXIST && errno != ENOENT)) /* as on a full disk */
        start_helper(attempt);
    return RS_OK;
}

void rs_write_helper_for_job(const struct rs_write_helper *task) {
    carry_out(begin_job, (struct attempt){.task = *task}, true);
}

/* The root sets its mark before the helper looks for live spools, and the others end theirs before
 * they look for the mark. So of two that leave together, at least one finds itself the last. */
static rs_status begin_tree(void *argument) {
    struct attempt *attempt = argument;
    const char *folder = attempt->task.folder;
    if (!rs_path_exists(folder))
        return RS_OK;
    if (attempt->unclosed_entry)
        rs_liveness_mark_ended(attempt->unclosed_entry);
    if (attempt->root == getpid())
        rs_spool_mark(folder, RS_MARK_ORPHANED);
    else if (!rs_spool_has_mark(folder, RS_MARK_ORPHANED) && rs_process_birth(attempt->root))
        return RS_OK;
    start_helper(attempt);
    return RS_OK;
}

void rs_write_helper_for_tree(const struct rs_write_helper *task, int root,
                              const char *unclosed_entry) {
    carry_out(begin_tree, (struct attempt){*task, root, unclosed_entry, 0}, !may_be_in_handler());
}
