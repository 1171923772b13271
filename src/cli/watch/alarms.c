/* Puts the judge's alarms into words, tells the user and the user's program, and has the job record
 * a window. */
#include "analysis/support/json.h"
#include "analysis/support/printing.h"
#include "base/text.h"
#include "cli/ctl/nccl_places.h"
#include "cli/ctl/stacks.h"
#include "cli/watch/watcher.h"
#include "system/helper.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* In intervals: a window's length, and the pause after the first, which then doubles. */
enum { WINDOW_INTERVALS = 2, FIRST_WINDOW_PAUSE = 60 };

#define ANSWER_TIMEOUT_NS (3 * RS_SECOND)

static struct rs_phrase phrase_clock(int64_t unix_ns) {
    struct rs_phrase phrase = {""};
    struct tm parts;
    strftime(phrase.text, sizeof phrase.text, "%H:%M:%S",
             localtime_r(&(time_t){unix_ns / RS_SECOND}, &parts));
    return phrase;
}

/* Or "" if they are on several. */
static const char *common_host(const struct rs_watcher *watcher, const rs_rank_list *ranks) {
    const char *host = ranks->count ? rs_watcher_host_of(watcher, *ranks->items) : "";
    RS_VECTOR_EACH (rank, ranks)
        host = strcmp(host, rs_watcher_host_of(watcher, *rank)) == 0 ? host : "";
    return host;
}

static const struct rs_reading *first_reading(const struct rs_watcher *watcher,
                                              const rs_rank_list *ranks) {
    return ranks->count && (size_t)*ranks->items < watcher->judge.ranks.count
               ? &watcher->judge.ranks.items[*ranks->items].reading
               : NULL;
}

/* "rank 17 (node05, GPU 1)" */
static void print_ranks(const struct rs_watcher *watcher, const rs_rank_list *ranks, FILE *out) {
    const struct rs_reading *first = first_reading(watcher, ranks);
    const char *host = common_host(watcher, ranks);
    fputs(rs_phrase_ranks(ranks->items, ranks->count).text, out);
    if (!first || !*rs_watcher_host_of(watcher, *ranks->items))
        return;
    fprintf(out, " (%s%s", *host ? "" : rs_phrase("rank %d on ", *ranks->items).text,
            rs_phrase_name(rs_watcher_host_of(watcher, *ranks->items), 64).text);
    if (first->gpu >= 0 && (ranks->count == 1 || !*host))
        fprintf(out, ", GPU %d", first->gpu);
    fputc(')', out);
}

static void print_slowness(const struct rs_watcher *watcher, const struct rs_alarm *alarm,
                           FILE *out) {
    bool is_one = alarm->ranks.count == 1;
    if (!alarm->ranks.count) {
        fprintf(out, "all ranks have spent longer in communication since %s; the job loses %.0f%%",
                phrase_clock(alarm->since_ns).text, 100 * alarm->loss);
        return;
    }
    print_ranks(watcher, &alarm->ranks, out);
    fprintf(out, " %s been %.*fx slower than %s since %s, %s; the job loses %.0f%%",
            is_one ? "has" : "have", alarm->slowness < 1.2 ? 2 : 1, alarm->slowness,
            !alarm->has_peers ? "before"
            : is_one          ? "its peers"
                              : "their peers",
            phrase_clock(alarm->since_ns).text,
            alarm->cause == RS_SHARED_CORE  ? "waiting for a core"
            : alarm->cause == RS_HOST_WORK  ? "in host code"
            : alarm->cause == RS_SLOWER_GPU ? "on a GPU with a low clock"
                                            : "in GPU work",
            100 * alarm->loss);
}

static rs_status command(const struct rs_watcher *watcher, struct rs_ctl_request *request) {
    return rs_ctl_request_run(watcher->output, watcher->folder, ANSWER_TIMEOUT_NS, request);
}

/* NCCL's ranks all wait in the same way, so their counts of operations must decide. Returns whether
 * any rank is known to wait. */
static bool find_awaited(const struct rs_ctl_request *request, struct rs_alarm *alarm) {
    rs_rank_list awaited = {0};
    RS_VECTOR_EACH (member, &request->members)
        if (member->is_awaited && (!awaited.count || *RS_LAST(&awaited) != member->rank))
            RS_PUSH(&awaited, member->rank);
    if (awaited.count) {
        rs_vector_free(&alarm->ranks);
        alarm->ranks = awaited;
    }
    return awaited.count || alarm->has_waiting_ranks;
}

static bool print_hang(const struct rs_watcher *watcher, struct rs_alarm *alarm, FILE *out) {
    struct rs_ctl_request request = {.command.verb = RS_VERB_STATUS};
    (void)command(watcher, &request);
    rs_find_nccl_places(&request);
    bool is_hang = find_awaited(&request, alarm);
    fprintf(out, "the job has hung since %s: ", phrase_clock(alarm->since_ns).text);
    if (alarm->ranks.count)
        print_ranks(watcher, &alarm->ranks, out);
    fputs(alarm->ranks.count ? " never arrived" : "all ranks wait", out);
    struct rs_stack_groups stacks = rs_answered_stacks(&request);
    const struct rs_stack_group *shown = alarm->ranks.count ? NULL : stacks.all.items;
    RS_VECTOR_EACH (group, &stacks.all)
        RS_VECTOR_EACH (rank, &group->ranks)
            shown = alarm->ranks.count && *rank == *alarm->ranks.items ? group : shown;
    if (shown)
        fprintf(out, "; stack of %s: %s",
                rs_phrase_ranks(shown->ranks.items, shown->ranks.count).text, shown->text);
    rs_stack_groups_free(&stacks);
    rs_ctl_request_free(&request);
    return is_hang;
}

/* It has the keys of a finding, most of which only a window can fill. */
static json_t *json_of(const struct rs_watcher *watcher, const struct rs_alarm *alarm,
                       const char *line) {
    const struct rs_reading *first = first_reading(watcher, &alarm->ranks);
    const char *host = common_host(watcher, &alarm->ranks);
    json_int_t lost_ns = rs_round(alarm->loss * (double)(alarm->until_ns - alarm->since_ns));
    /* clang-format off */
    return json_pack("{si sb so sI sf ss so sn so so sI sI ss sn ss si si si sn sn sb so ss ss s[] sn}",
                     "alarm", alarm->number,
                     "over", alarm->is_over,
                     "file", rs_json_text(watcher->output),
                     "since_unix_ns", (json_int_t)alarm->since_ns,
                     "loss", alarm->loss,
                     "cause", rs_alarm_cause_key(alarm),
                     "ranks", rs_json_ranks(alarm->ranks.items, alarm->ranks.count),
                     "name",
                     "gpu", first && *first->gpu_uuid ? rs_json_text(first->gpu_uuid) : json_null(),
                     "node", *host ? rs_json_text(host) : json_null(),
                     "lost_ns", lost_ns,
                     "alone_ns", lost_ns,
                     "remedy", rs_remedy_key(alarm->remedy),
                     "other_remedy_ns",
                     "pattern", rs_pattern_key(RS_STEADY),
                     "first_step", 0,
                     "last_step", 0,
                     "steps", 0,
                     "period",
                     "phase",
                     "certain", false,
                     "title", rs_json_text(line),
                     "evidence", "It rests on the ranks' sums.",
                     "advice", "Take a snapshot, or wait for the job's end, and run rankscope report.",
                     "functions",
                     "range");
    /* clang-format on */
}

/* Its input is a file in memory, so that a program that reads nothing holds nothing up. */
static void run_users_program(const struct rs_watcher *watcher, json_t *finding) {
    int input = memfd_create("alarm", MFD_CLOEXEC);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    json_dumpfd(finding, input, 0);
    dprintf(input, "\n");
    lseek(input, 0, SEEK_SET);
    int error =
        rs_helper_start((const char *[]){watcher->on_alarm, NULL}, environ, &files, &(pid_t){0});
    if (error)
        rs_watcher_say(watcher, "--on-alarm: cannot run %s: %s", watcher->on_alarm,
                       strerror(error));
    posix_spawn_file_actions_destroy(&files);
    close(input);
    json_decref(finding);
}

static void reap_users_programs(const struct rs_watcher *watcher) {
    for (int status; waitpid(-1, &status, WNOHANG) > 0;)
        if (status)
            rs_watcher_say(watcher, "--on-alarm: %s has ended with %s %d", watcher->on_alarm,
                           WIFEXITED(status) ? "the status" : "the signal",
                           WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

static void tell(const struct rs_watcher *watcher, const struct rs_alarm *alarm, const char *line) {
    struct rs_notice notice = {.alarm = alarm->number,
                               .rank_count = (int32_t)RS_MIN(alarm->ranks.count, RS_NOTICE_RANKS),
                               .since_unix_ns = alarm->since_ns,
                               .until_unix_ns = alarm->until_ns,
                               .loss = alarm->loss,
                               .is_over = alarm->is_over};
    for (int32_t i = 0; i < notice.rank_count; i++)
        notice.ranks[i] = alarm->ranks.items[i];
    snprintf(notice.cause, sizeof notice.cause, "%s", rs_alarm_cause_key(alarm));
    snprintf(notice.text, sizeof notice.text, "%s", line);
    rs_watcher_notify(watcher, &notice);
    if (*watcher->on_alarm)
        run_users_program(watcher, json_of(watcher, alarm, line));
}

static void open_window(struct rs_watcher *watcher, int64_t now_ns) {
    if (now_ns < watcher->next_window_ns)
        return;
    struct rs_ctl_request request = {
        .command = {.verb = RS_VERB_START, .duration_ns = WINDOW_INTERVALS * watcher->interval_ns}};
    (void)command(watcher, &request);
    rs_ctl_request_free(&request);
    watcher->window_pause_ns =
        RS_MAX(2 * watcher->window_pause_ns, FIRST_WINDOW_PAUSE * watcher->interval_ns);
    watcher->next_window_ns = now_ns + watcher->window_pause_ns;
}

static void begin(struct rs_watcher *watcher, struct rs_alarm *alarm, int64_t now_ns) {
    struct rs_printing printing;
    FILE *out = rs_printing_begin(&printing);
    bool holds = !alarm->is_hang || print_hang(watcher, alarm, out);
    if (!alarm->is_hang)
        print_slowness(watcher, alarm, out);
    char *line = rs_printing_end(&printing);
    if (!holds) {
        free(line);
        return;
    }
    tell(watcher, alarm, line);
    watcher->alarms_told++;
    RS_PUSH(&watcher->told, (struct rs_told_alarm){alarm->number, line});
    if (!alarm->is_hang)
        open_window(watcher, now_ns);
}

static void end(struct rs_watcher *watcher, const struct rs_alarm *alarm,
                struct rs_told_alarm *told) {
    struct rs_phrase line =
        alarm->is_hang ? rs_phrase("the job is moving again, after %s",
                                   RS_TIME_TEXT(alarm->until_ns - alarm->since_ns))
        : !alarm->ranks.count
            ? rs_phrase("communication has been as fast as before since %s, after %s",
                        phrase_clock(alarm->until_ns).text,
                        RS_TIME_TEXT(alarm->until_ns - alarm->since_ns))
            : rs_phrase("%.120s %s kept up again since %s, after %s",
                        rs_phrase_ranks(alarm->ranks.items, alarm->ranks.count).text,
                        alarm->ranks.count == 1 ? "has" : "have",
                        phrase_clock(alarm->until_ns).text,
                        RS_TIME_TEXT(alarm->until_ns - alarm->since_ns));
    tell(watcher, alarm, line.text);
    free(told->line);
    *told = watcher->told.items[--watcher->told.count];
}

static void write_lines(const struct rs_watcher *watcher) {
    struct rs_printing printing;
    FILE *out = rs_printing_begin(&printing);
    RS_VECTOR_EACH (told, &watcher->told)
        fprintf(out, "%s\n", told->line);
    char *text = rs_printing_end(&printing),
         *path = rs_non_null(rs_text_format("%s/" RS_MARK_ALARMS, watcher->folder));
    rs_control_file_write(path, text, strlen(text));
    free(path);
    free(text);
}

struct rs_told_alarm *rs_watcher_find_told(const struct rs_watcher *watcher, int32_t number) {
    RS_VECTOR_EACH (told, &watcher->told)
        if (told->number == number)
            return told;
    return NULL;
}

void rs_watcher_announce(struct rs_watcher *watcher, int64_t now_ns) {
    bool has_changed = false;
    reap_users_programs(watcher);
    RS_VECTOR_EACH (alarm, &watcher->judge.alarms) {
        struct rs_told_alarm *told = rs_watcher_find_told(watcher, alarm->number);
        has_changed |= alarm->number > watcher->considered || alarm->is_over;
        if (alarm->number > watcher->considered)
            begin(watcher, alarm, now_ns);
        else if (alarm->is_over && told)
            end(watcher, alarm, told);
    }
    watcher->considered = watcher->judge.alarm_count;
    if (has_changed)
        write_lines(watcher);
}
