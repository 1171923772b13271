/* `rankscope watcher OUTPUT FOLDER INTERVAL_NS ON_ALARM PROMETHEUS`, with the socket on which ranks
 * connect as its standard input. */
#include "cli/watch/watcher.h"

#include "base/text.h"
#include "cli/subcommands.h"
#include "format/commands.h"
#include "format/spool_folder.h"
#include "system/host_lock.h"
#include "system/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

/* Ranks take their readings as an interval begins. In tenths of it: when a node's are written, and
 * when all nodes' are judged. */
enum { WRITING_TENTH = 2, JUDGING_TENTH = 5 };

enum { NICENESS = 5, MOST_NODE_RANKS = 4096 };

void rs_watcher_notify(const struct rs_watcher *watcher, const struct rs_notice *notice) {
    const struct rs_watcher_client *best = NULL;
    RS_VECTOR_EACH (client, &watcher->clients)
        if (!best ||
            client->reading.sums.time_ns - watcher->interval_ns > best->reading.sums.time_ns)
            best = client; /* so, not one that has been stopped */
    if (best)
        send(best->socket, notice, sizeof *notice, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void rs_watcher_say(const struct rs_watcher *watcher, const char *format, ...) {
    struct rs_notice notice = {0};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(notice.text, sizeof notice.text, format, arguments);
    va_end(arguments);
    rs_watcher_notify(watcher, &notice);
}

static void hear_ranks(struct rs_watcher *watcher) {
    for (int socket;
         (socket = accept4(STDIN_FILENO, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
        if (rs_host_lock_is_of_own_user(socket))
            RS_PUSH(&watcher->clients, (struct rs_watcher_client){.socket = socket});
        else
            close(socket);
    }
    size_t kept = 0;
    RS_VECTOR_EACH (client, &watcher->clients) {
        struct rs_reading reading;
        ssize_t size;
        while ((size = read(client->socket, &reading, sizeof reading)) == sizeof reading)
            client->reading = reading;
        if (size < 0 && errno == EAGAIN)
            watcher->clients.items[kept++] = *client;
        else
            close(client->socket);
    }
    watcher->clients.count = kept;
}

/* Returns early, and false, once all ranks have left. Readings do not wake it. */
static bool await_tenth(struct rs_watcher *watcher, int tenth) {
    int64_t interval_ns = watcher->interval_ns;
    int64_t left_ns =
        interval_ns - (rs_clock_ns(CLOCK_REALTIME) - tenth * interval_ns / 10) % interval_ns;
    int64_t due_ns = rs_clock_ns(CLOCK_MONOTONIC) + left_ns;
    for (hear_ranks(watcher); watcher->clients.count && left_ns > 0;
         left_ns = due_ns - rs_clock_ns(CLOCK_MONOTONIC)) {
        struct timespec timeout = rs_timespec_of(left_ns);
        ppoll(&(struct pollfd){watcher->clients.items[0].socket, POLLRDHUP, 0}, 1, &timeout, NULL);
        hear_ranks(watcher);
    }
    return watcher->clients.count;
}

static char *mark_path(const struct rs_watcher *watcher, const char *mark, const char *ending) {
    return rs_non_null(rs_text_format("%s/%s%s", watcher->folder, mark, ending));
}

static void write_node(const struct rs_watcher *watcher) {
    struct rs_reading *readings = RS_NEW(struct rs_reading, watcher->clients.count);
    for (size_t i = 0; i < watcher->clients.count; i++)
        readings[i] = watcher->clients.items[i].reading;
    char *path = mark_path(watcher, RS_MARK_NODE, watcher->host);
    rs_control_file_write(path, readings, watcher->clients.count * sizeof *readings);
    free(path);
    free(readings);
}

static void take_reading(struct rs_watcher *watcher, const char *host, struct rs_reading reading) {
    reading.gpu_uuid[sizeof reading.gpu_uuid - 1] = '\0';
    if (reading.sums.time_ns <= 0)
        return;
    rs_judge_take(&watcher->judge, &reading);
    while (watcher->host_of.count < watcher->judge.ranks.count)
        RS_PUSH(&watcher->host_of, -1);
    if ((size_t)reading.rank < watcher->host_of.count)
        watcher->host_of.items[reading.rank] =
            (int32_t)rs_set_add(&watcher->hosts, host, strlen(host));
}

/* The folder also holds a spool for each rank, so it is listed only while ranks may be joining. */
static void find_nodes(struct rs_watcher *watcher) {
    DIR *listing = opendir(watcher->folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *host = entry->d_name + strlen(RS_MARK_NODE),
                   *ending = strrchr(entry->d_name, '.');
        if (strncmp(entry->d_name, RS_MARK_NODE, strlen(RS_MARK_NODE)) == 0 &&
            strcmp(ending, ".new") != 0)
            rs_set_add(&watcher->hosts, host, strlen(host));
    }
    if (listing)
        closedir(listing);
}

static void read_node(struct rs_watcher *watcher, const char *host) {
    static struct rs_reading readings[MOST_NODE_RANKS];
    char *path = mark_path(watcher, RS_MARK_NODE, host);
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t size = file >= 0 ? read(file, readings, sizeof readings) : 0;
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *readings; i++)
        take_reading(watcher, host, readings[i]);
    if (file >= 0)
        close(file);
    free(path);
}

static void judge_round(struct rs_watcher *watcher, int64_t round) {
    enum { ROUNDS_PER_LISTING = 12 };
    if (round < ROUNDS_PER_LISTING || round % ROUNDS_PER_LISTING == 0)
        find_nodes(watcher);
    char *judge = mark_path(watcher, RS_MARK_JUDGE, "");
    rs_path_refresh(judge);
    free(judge);
    for (size_t i = 0; i < rs_set_count(&watcher->hosts); i++) {
        char *host = rs_non_null(strdup(rs_set_member(&watcher->hosts, i, NULL)));
        if (strcmp(host, watcher->host) != 0)
            read_node(watcher, host);
        free(host);
    }
    RS_VECTOR_EACH (client, &watcher->clients)
        take_reading(watcher, watcher->host, client->reading);
    int64_t now_ns = rs_clock_ns(CLOCK_REALTIME);
    now_ns -= now_ns % watcher->interval_ns;
    rs_judge_round(&watcher->judge, now_ns);
    rs_watcher_announce(watcher, now_ns);
    rs_watcher_write_metrics(watcher, now_ns);
}

/* The first node's watcher judges, and after its death the next one there. */
static bool claim_judging(const struct rs_watcher *watcher) {
    char *path = mark_path(watcher, RS_MARK_JUDGE, ""), host[sizeof watcher->host] = "";
    bool judges = symlink(watcher->host, path) == 0 ||
                  (readlink(path, host, sizeof host - 1) > 0 && strcmp(host, watcher->host) == 0);
    free(path);
    return judges;
}

/* It keeps nothing of the rank that has started it: neither its files nor its core. */
static void leave_rank(void) {
    cpu_set_t all[8];
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    rs_close_other_files(STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    sched_setaffinity(0, sizeof all, memset(all, -1, sizeof all));
    setpriority(PRIO_PROCESS, 0, NICENESS);
    signal(SIGCHLD, SIG_DFL);
    setenv("RANKSCOPE_OFF", "1", true);
}

static int run(int argc, char **argv) {
    enum { ARGUMENTS = 6 };
    if (argc != ARGUMENTS || strtoll(argv[3], NULL, 10) <= 0)
        rs_usage_error(NULL, "only a watched job starts a watcher");
    if (fork() != 0)
        _exit(0);
    leave_rank();
    struct rs_watcher watcher = {argv[1], argv[2], argv[4], argv[5],
                                 .interval_ns = strtoll(argv[3], NULL, 10)};
    watcher.judge.interval_ns = watcher.interval_ns;
    gethostname(watcher.host, sizeof watcher.host - 1);
    watcher.judges = claim_judging(&watcher);
    for (int64_t round = 0; await_tenth(&watcher, watcher.judges ? JUDGING_TENTH : WRITING_TENTH);
         round++) {
        if (watcher.judges)
            judge_round(&watcher, round);
        else
            write_node(&watcher);
    }
    if (watcher.judges)
        rs_watcher_remove_metrics(&watcher);
    /* A mark of ours may have come just as the job was removing its folder. */
    rs_spool_remove_folders(mark_path(&watcher, RS_MARK_JUDGE, ""));
    _exit(0);
}

const struct rs_subcommand rs_subcommand_watcher = {"watcher", NULL, NULL, run};
