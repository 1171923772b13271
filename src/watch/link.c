#include "watch/link.h"

#include "clock/ticks.h"
#include "runtime/environment.h"
#include "runtime/journal.h"
#include "runtime/own_claim.h"
#include "runtime/pace.h"
#include "runtime/runtime.h"
#include "system/helper.h"
#include "system/host_lock.h"
#include "system/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

/* The watcher's first process leaves at once, so that the program is left with no child of ours. */
#define START_TIMEOUT_NS (2 * RS_SECOND)

enum { MOST_STARTS = 3, MOST_ALARM_ROWS = 4096, MOST_ALARM_TEXTS = 1024 };

static struct link {
    struct rs_descriptor socket;
    const char *folder; /* that it is for */
    int starts, rows, texts;
} own;

static int own_rank(void) {
    int rank = rs_runtime_mpi_rank();
    if (rank != RS_WITHOUT_MPI)
        return rank;
    struct rs_rank_claim claim = rs_own_claim();
    const struct rs_claimed_communicator *world = rs_claimed_world(&claim);
    return !world                      ? -1
           : claim.variables.rank >= 0 ? claim.variables.rank
                                       : world->place / world->places;
}

static void start_watcher(const struct rs_descriptor *listener) {
    const struct rs_environment *environment = rs_environment();
    const struct rs_options *options = &environment->options;
    char interval[24];
    snprintf(interval, sizeof interval, "%lld", (long long)options->watch_interval_ns);
    const char *arguments[] = {environment->command,
                               "watcher",
                               rs_runtime_output(),
                               own.folder,
                               interval,
                               options->on_alarm ? options->on_alarm : "",
                               options->prometheus ? options->prometheus : "",
                               NULL};
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, listener->number, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    pid_t first = 0;
    if (rs_helper_start(arguments, environment->watchers_variables, &files, &first) == 0)
        rs_helper_await(first, rs_clock_ns(CLOCK_MONOTONIC) + START_TIMEOUT_NS);
    posix_spawn_file_actions_destroy(&files);
}

static void connect_or_start(void) {
    uint64_t key = rs_hash_text(rs_hash_text(0, own.folder), rs_host_name().text);
    struct rs_descriptor listener = own.starts <= MOST_STARTS
                                        ? rs_host_lock_take(RS_WATCH_PURPOSE, key)
                                        : (struct rs_descriptor){0};
    if (listener.is_open && own.starts++ == MOST_STARTS) {
        rs_runtime_problem(RS_GAP_OTHER, rs_ticks(),
                           "the watcher of its node does not stay alive, so alarms may be missing");
        rs_descriptor_close(&listener);
    }
    if (listener.is_open)
        rs_host_lock_listen(&listener);
    own.socket = rs_host_lock_await(RS_WATCH_PURPOSE, key);
    if (own.socket.is_open && !rs_host_lock_is_of_own_user(own.socket.number))
        rs_descriptor_close(&own.socket);
    if (listener.is_open)
        start_watcher(&listener);
    rs_descriptor_close(&listener);
}

void rs_link_send(struct rs_reading reading) {
    const char *folder = rs_runtime_job_folder();
    if (folder != own.folder)
        rs_link_close();
    own.folder = folder;
    if ((reading.rank = own_rank()) < 0 || !folder)
        return;
    if (rs_descriptor_number(&own.socket) < 0)
        connect_or_start();
    if (own.socket.is_open &&
        send(own.socket.number, &reading, sizeof reading, MSG_NOSIGNAL) != sizeof reading &&
        errno != EAGAIN)
        rs_link_close();
}

static void journal_alarm(const struct rs_notice *notice) {
    int32_t count = RS_MIN(notice->rank_count, RS_NOTICE_RANKS);
    if (own.rows >= MOST_ALARM_ROWS || own.texts++ >= MOST_ALARM_TEXTS)
        return;
    struct rs_alarms_record row = {.start = rs_ticks(),
                                   .alarm = notice->alarm,
                                   .is_over = (int8_t)notice->is_over,
                                   .cause = rs_journal_string(notice->cause),
                                   .age = rs_clock_ns(CLOCK_REALTIME) - notice->since_unix_ns,
                                   .lasted = notice->until_unix_ns - notice->since_unix_ns,
                                   .loss = notice->loss,
                                   .text = rs_journal_string(notice->text)};
    for (int32_t i = 0; i < RS_MAX(count, 1); i++, own.rows++) {
        row.late_rank = count ? notice->ranks[i] : -1;
        rs_journal_put(rs_table_alarms, &row, sizeof row);
    }
    rs_pace_hurry();
}

void rs_link_take_notices(void) {
    struct rs_notice notice;
    while (rs_descriptor_number(&own.socket) >= 0 &&
           recv(own.socket.number, &notice, sizeof notice, 0) == sizeof notice) {
        rs_message("%s", notice.text);
        if (notice.alarm)
            journal_alarm(&notice);
    }
}

void rs_link_close(void) {
    rs_descriptor_close(&own.socket);
}

void rs_link_after_fork(void) {
    rs_link_close();
    own = (struct link){.starts = 0};
}
