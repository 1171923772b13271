#include "runtime/commands.h"

#include "base/hash.h"
#include "format/spool_folder.h"
#include "runtime/control.h"
#include "runtime/environment.h"
#include "runtime/heartbeat.h"
#include "runtime/spool_file.h"
#include "runtime/windows.h"
#include "system/host_lock.h"
#include "system/path.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* Commands often come in series, so the looks are close after one, and then grow apart. */
#define SHORTEST_PAUSE_NS (5 * RS_MS)
#define LONGEST_PAUSE_NS (250 * RS_MS)
/* The others look too, now and then, since the one that watches may have been stopped. */
#define OWN_LOOK_NS (rs_environment()->options.watch ? 300 * RS_SECOND : 3 * RS_SECOND)
/* Sampling begins with the next launch, and ends between two. The answer waits this long for it. */
#define SAMPLING_TIMEOUT_NS (2 * RS_SECOND)

enum { COPY_PIECE_BYTES = 4 << 20 };

static const char purpose[] = "orders";

static struct {
    const char *_Atomic job_folder, *_Atomic entry;
    const char *watched;                     /* the folder that the rest is about */
    struct rs_descriptor host_lock, awaited; /* at most one is open */
    int64_t due_ns, looked_ns, taken_ns;
    struct rs_command command; /* the latest */
    bool owes_answer;
    struct rs_descriptor original, copy;
    int copy_error;
} commands;

static int own_rank(void) {
    int rank = rs_spool_entry_rank(basename(commands.entry));
    char *folder = rank < 0 ? rs_path_folder(commands.entry) : NULL;
    rank = folder ? rs_spool_tree_rank(basename(folder)) : rank;
    free(folder);
    return rank;
}

static bool may_have_news(int64_t now_ns) {
    struct pollfd watcher = {rs_descriptor_number(&commands.awaited), POLLIN, 0};
    if (watcher.fd >= 0 && poll(&watcher, 1, 0) == 0)
        return now_ns - commands.looked_ns > OWN_LOOK_NS;
    if (rs_descriptor_number(&commands.host_lock) < 0) {
        uint64_t key = rs_hash_text(0, commands.watched);
        rs_descriptor_close(&commands.awaited);
        commands.host_lock = rs_host_lock_take(purpose, key);
        if (commands.host_lock.is_open)
            rs_host_lock_listen(&commands.host_lock);
        else
            commands.awaited = rs_host_lock_await(purpose, key);
    }
    return true;
}

/* Only a spool that is a link lies on this node's own disk. */
static void begin_copy(void) {
    char target;
    if (readlink(commands.entry, &target, 1) <= 0)
        return;
    char *path = rs_copy_path(commands.entry);
    if (path)
        commands.original = rs_descriptor_of(open(commands.entry, O_RDONLY | O_CLOEXEC));
    if (path && commands.original.is_open)
        commands.copy =
            rs_descriptor_of(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    if (!commands.copy.is_open)
        commands.copy_error = errno;
    free(path);
}

/* A piece at a time, so that spooling goes on. Returns whether more is left. */
static bool go_on_copying(void) {
    ssize_t size = commands.copy.is_open
                       ? sendfile(rs_descriptor_number(&commands.copy),
                                  rs_descriptor_number(&commands.original), NULL, COPY_PIECE_BYTES)
                       : 0;
    if (size == COPY_PIECE_BYTES)
        return true;
    commands.copy_error = size < 0 ? errno : commands.copy_error;
    rs_descriptor_close(&commands.original);
    rs_descriptor_close(&commands.copy);
    return false;
}

static unsigned accept_command(const struct rs_command *command, bool is_old, int64_t now_ns) {
    rs_descriptor_close(&commands.host_lock); /* which wakes the others */
    rs_descriptor_close(&commands.original);
    rs_descriptor_close(&commands.copy);
    commands.command = *command;
    commands.taken_ns = now_ns;
    commands.owes_answer = true;
    commands.copy_error = 0;
    if (command->version != RS_COMMAND_VERSION)
        return 0;
    bool is_named = rs_command_is_for(command, own_rank()) ||
                    rs_command_is_for(command, rs_command_process_key(commands.entry));
    bool is_for_us = is_named && !(is_old && command->duration_ns);
    rs_windows_obey(command, is_for_us);
    if (command->wants_copies && !is_old)
        begin_copy();
    return command->override == RS_DETACHED ? RS_REQUEST_END : RS_REQUEST_BEAT;
}

void rs_commands_place(const char *job_folder, const char *entry) {
    commands.entry = entry;
    commands.job_folder = job_folder;
}

unsigned rs_commands_take(void) {
    int64_t now_ns = rs_clock_ns(CLOCK_MONOTONIC);
    const char *folder = commands.job_folder;
    bool is_first = folder != commands.watched;
    if (!folder || (!is_first && now_ns < commands.due_ns))
        return 0;
    if (is_first) {
        rs_commands_leave();
        commands.watched = folder;
        commands.command.serial = 0;
    }
    struct rs_command command = {0};
    if (may_have_news(now_ns)) {
        char *path = rs_command_path(folder);
        rs_control_file_read(path, &command, sizeof command);
        free(path);
        commands.looked_ns = now_ns;
    }
    bool is_new = command.serial && command.serial != commands.command.serial;
    unsigned requests = is_new ? accept_command(&command, is_first, now_ns) : 0;
    int64_t pause_ns = RS_MAX((now_ns - commands.taken_ns) / 4, SHORTEST_PAUSE_NS);
    commands.due_ns = now_ns + RS_MIN(pause_ns, LONGEST_PAUSE_NS);
    return requests;
}

void rs_commands_answer(void) {
    if (!commands.owes_answer || go_on_copying())
        return;
    if (commands.command.verb == RS_VERB_SNAPSHOT)
        rs_spool_sync();
    struct rs_answer answer = {RS_COMMAND_VERSION, commands.command.serial, .peer = -1};
    rs_heartbeat_answer(&answer);
    bool is_starting = commands.command.verb == RS_VERB_SAMPLE && rs_windows_samples_on_command() &&
                       answer.has_gpu && !answer.sampled_gpus && !*answer.trouble;
    bool is_stopping = commands.command.verb == RS_VERB_STOP && answer.sampled_gpus;
    if ((is_starting || is_stopping) &&
        rs_clock_ns(CLOCK_MONOTONIC) < commands.taken_ns + SAMPLING_TIMEOUT_NS)
        return;
    if (commands.command.verb != RS_VERB_SAMPLE)
        snprintf(answer.trouble, sizeof answer.trouble, "%s",
                 commands.copy_error ? strerror(commands.copy_error) : "");
    char *path = rs_answer_path(commands.entry);
    if (path) /* the command tells of a missing answer */
        rs_control_file_write(path, &answer, sizeof answer);
    free(path);
    commands.owes_answer = false;
}

int64_t rs_commands_due_ns(void) {
    return commands.copy.is_open ? 0 : commands.watched ? commands.due_ns : INT64_MAX;
}

void rs_commands_leave(void) {
    rs_descriptor_close(&commands.host_lock);
    rs_descriptor_close(&commands.awaited);
    rs_descriptor_close(&commands.original);
    rs_descriptor_close(&commands.copy);
    commands.watched = NULL;
    commands.owes_answer = false;
}

void rs_commands_after_fork(void) {
    rs_commands_leave();
    commands.job_folder = NULL;
}
