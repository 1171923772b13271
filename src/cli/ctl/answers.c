#include "cli/ctl/answers.h"

#include "analysis/render/code_text.h"
#include "analysis/support/allocation.h"
#include "analysis/support/json.h"
#include "analysis/support/phrases.h"
#include "base/statistics.h"
#include "base/text.h"
#include "cli/ctl/stacks.h"
#include "format/watch.h"

#include <inttypes.h>
#include <string.h>

/* The others wait for a rank that communicates this much less of the time than they are. */
#define LEAST_LAG 0.15

enum { MOST_LISTED = 16, MOST_GROUPS = 8 };

typedef bool member_test(const struct rs_member *member, const void *detail);

static rs_rank_list select_ranks(const struct rs_ctl_request *request, member_test *applies,
                                 const void *detail) {
    rs_rank_list ranks = {0};
    RS_VECTOR_EACH (member, &request->members)
        if (applies(member, detail) && (!ranks.count || *RS_LAST(&ranks) != member->rank))
            RS_PUSH(&ranks, member->rank);
    return ranks;
}

static struct rs_phrase name_ranks(const struct rs_ctl_request *request, member_test *applies,
                                   const void *detail) {
    rs_rank_list ranks = select_ranks(request, applies, detail);
    struct rs_phrase names =
        ranks.count ? rs_phrase_ranks(ranks.items, ranks.count) : (struct rs_phrase){""};
    rs_vector_free(&ranks);
    return names;
}

static int64_t count_ranks(const struct rs_ctl_request *request, member_test *applies) {
    rs_rank_list ranks = select_ranks(request, applies, NULL);
    int64_t count = (int64_t)ranks.count;
    rs_vector_free(&ranks);
    return count;
}

static bool is_asked(const struct rs_member *member, const void *unused) {
    return (void)member, (void)unused, true;
}

static bool has_answered(const struct rs_member *member, const void *unused) {
    return (void)unused, member->answered;
}

static bool is_silent(const struct rs_member *member, const void *unused) {
    return (void)unused, !member->answered;
}

static bool is_sampling(const struct rs_member *member, const void *unused) {
    return (void)unused, member->answered && member->answer.sampled_gpus > 0;
}

static bool is_recording(const struct rs_member *member, const void *unused) {
    return (void)unused, member->answered && member->answer.recording;
}

static bool uses_nccl(const struct rs_member *member, const void *unused) {
    return (void)unused, member->answered && *member->answer.nccl.function;
}

/* Of the time in MPI or in NCCL's kernels, or -1 if it is not known. */
static double share_of(const struct rs_member *member) {
    const struct rs_answer *answer = &member->answer;
    bool uses_mpi =
        member->answered && *answer->function && (!member->is_in_nccl || answer->mpi_share > 0);
    double nccl_share = uses_nccl(member, NULL) ? answer->nccl.share : -1;
    return uses_mpi ? RS_MIN(answer->mpi_share + RS_MAX(nccl_share, 0), 1) : nccl_share;
}

static bool has_share(const struct rs_member *member, const void *unused) {
    return (void)unused, share_of(member) >= 0;
}

static bool is_awaited(const struct rs_member *member, const void *unused) {
    return (void)unused, member->is_awaited;
}

/* `usual_share` is 0 where some rank is awaited, since the shares are then out of date. */
static bool is_behind(const struct rs_member *member, const void *usual_share) {
    return member->is_awaited ||
           (has_share(member, NULL) && share_of(member) < *(const double *)usual_share - LEAST_LAG);
}

/* The higher median, so that one of two can be behind. */
static double usual_share(const struct rs_ctl_request *request) {
    RS_VECTOR(double) shares = {0};
    RS_VECTOR_EACH (member, &request->members)
        if (has_share(member, NULL))
            RS_PUSH(&shares, share_of(member));
    double usual = shares.count && !count_ranks(request, is_awaited)
                       ? rs_select(shares.items, shares.count, shares.count / 2)
                       : 0;
    rs_vector_free(&shares);
    return usual;
}

/* Why it does not do what it was told, or "". */
static const char *trouble_of(const struct rs_ctl_request *request,
                              const struct rs_member *member) {
    const struct rs_answer *answer = &member->answer;
    if (!member->answered || answer->sampled_gpus)
        return "";
    if (*answer->trouble || request->command.verb != RS_VERB_SAMPLE)
        return answer->trouble;
    return answer->has_gpu ? "no kernel has been launched since; sampling begins with the next"
                           : "no GPU work is recorded there";
}

struct likeness {
    const struct rs_ctl_request *request;
    const struct rs_member *first;
};

static bool has_same_trouble(const struct rs_member *member, const void *detail) {
    const struct likeness *like = detail;
    return !strcmp(trouble_of(like->request, member), trouble_of(like->request, like->first));
}

static bool is_in_same_place(const struct rs_member *member, const void *detail) {
    const struct rs_answer *first = &((const struct likeness *)detail)->first->answer;
    return member->answered && member->answer.in_call == first->in_call &&
           !strcmp(member->answer.function, first->function);
}

/* A line for each kind of member; `describe` gives "" for a kind that needs none. */
static void print_groups(const struct rs_ctl_request *request, member_test *is_alike,
                         struct rs_phrase (*describe)(const struct likeness *), FILE *out) {
    struct likeness seen[MOST_GROUPS];
    size_t count = 0;
    RS_VECTOR_EACH (member, &request->members) {
        struct likeness like = {request, member};
        bool is_new = member->answered && count < MOST_GROUPS && *describe(&like).text;
        for (size_t i = 0; i < count; i++)
            is_new &= !is_alike(member, &seen[i]);
        if (is_new) {
            seen[count++] = like;
            fprintf(out, "  %s: %s\n", name_ranks(request, is_alike, &like).text,
                    describe(&like).text);
        }
    }
}

static struct rs_phrase describe_trouble(const struct likeness *like) {
    return rs_phrase_name(trouble_of(like->request, like->first), 240);
}

static struct rs_phrase describe_place(const struct likeness *like) {
    const struct rs_answer *answer = &like->first->answer;
    struct rs_phrase place = {"no MPI or NCCL call yet"};
    if (like->first->is_in_nccl)
        place = rs_phrase("%s %s", answer->in_call ? "in" : "has launched",
                          rs_phrase_name(answer->function, 40).text);
    else if (*answer->function)
        snprintf(place.text, sizeof place.text, "%s %.64s",
                 answer->in_call ? "in" : "outside MPI, since",
                 rs_phrase_name(answer->function, 40).text);
    return place;
}

static void print_member(const struct rs_ctl_request *request, const struct rs_member *member,
                         FILE *out) {
    const struct rs_answer *answer = &member->answer;
    fprintf(out, "  %6d  %-16s", member->rank, rs_phrase_name(answer->host, 16).text);
    fprintf(out, " %6s %9s  ",
            has_share(member, NULL) ? rs_phrase("%.0f%%", 100 * share_of(member)).text : "",
            *answer->function ? rs_phrase_time((double)answer->for_ns).text : "");
    fputs(describe_place(&(struct likeness){request, member}).text, out);
    if (answer->in_call && answer->peer >= 0)
        fprintf(out, " with rank %d", answer->peer);
    if (member->is_in_nccl)
        fprintf(out, " (number %" PRId64 ")", member->sequence);
    fputc('\n', out);
}

static void print_stacks(const struct rs_ctl_request *request, FILE *out) {
    struct rs_stack_groups groups = rs_answered_stacks(request);
    for (size_t i = 0; i < RS_MIN(groups.all.count, MOST_GROUPS); i++) {
        const struct rs_stack_group *group =
            &groups.all.items[i < MOST_GROUPS - 1 ? i : groups.all.count - 1];
        fprintf(out, "%s  %s:\n", i ? "" : "\nStacks, the rarest first:\n",
                rs_phrase_ranks(group->ranks.items, group->ranks.count).text);
        rs_text_print_wrapped("    ", group->text, out);
    }
    rs_stack_groups_free(&groups);
}

/* Those of a watched job that are on. */
static json_t *read_alarms(const struct rs_ctl_request *request) {
    char *path =
        rs_non_null(rs_text_format("%s/" RS_MARK_ALARMS, (const char *)request->folder.items));
    char text[4 * RS_MESSAGE_BYTES + 1] = "", *rest = text;
    rs_control_file_read(path, text, sizeof text - 1);
    free(path);
    json_t *lines = json_array();
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line)
            lines = rs_json_append(lines, rs_json_text(line));
    return lines;
}

static void print_alarms(const struct rs_ctl_request *request, FILE *out) {
    json_t *lines = read_alarms(request);
    for (size_t i = 0; i < json_array_size(lines); i++)
        rs_text_print_wrapped("Alarm: ", json_string_value(json_array_get(lines, i)), out);
    json_decref(lines);
}

static void print_status(const struct rs_ctl_request *request, FILE *out) {
    print_alarms(request, out);
    double usual = usual_share(request);
    struct rs_phrase behind = name_ranks(request, is_behind, &usual);
    int64_t recording = count_ranks(request, is_recording);
    fprintf(out, "Recording: %s.\n",
            !recording ? "no, outside a window"
            : recording == count_ranks(request, has_answered)
                ? "yes"
                : name_ranks(request, is_recording, NULL).text);
    bool has_nccl = count_ranks(request, uses_nccl);
    const char *where = has_nccl ? "communication" : "MPI";
    if (count_ranks(request, is_awaited))
        fprintf(out, "Behind: %s, for which others wait in NCCL.\n", behind.text);
    else if (*behind.text)
        fprintf(
            out,
            "Behind: %s. In the last seconds, the typical rank was in %s for %.0f%% of the time.\n",
            behind.text, where, 100 * usual);
    else if (count_ranks(request, has_share) > 1)
        fprintf(
            out,
            "No rank is behind: in the last seconds, none was in %s much less than the others.\n",
            where);
    bool all = request->members.count <= MOST_LISTED;
    size_t listed = 0;
    if (all || *behind.text)
        fprintf(out, "\n  %6s  %-16s %6s %9s  %s\n", "rank", "host", has_nccl ? "share" : "in MPI",
                "for", "now");
    RS_VECTOR_EACH (member, &request->members)
        if (member->answered && (all || is_behind(member, &usual)) && listed++ < MOST_LISTED)
            print_member(request, member, out);
    if (!all) {
        fputs("\nAll ranks (--json has each):\n", out);
        print_groups(request, is_in_same_place, describe_place, out);
    }
    print_stacks(request, out);
}

void rs_answers_print_text(const struct rs_ctl_request *request, FILE *out) {
    const struct rs_command *command = &request->command;
    struct rs_phrase duration = rs_phrase_time((double)command->duration_ns);
    struct rs_phrase sampling = name_ranks(request, is_sampling, NULL);
    fprintf(out, "%d of %s answered.\n", (int)count_ranks(request, has_answered),
            rs_phrase_count(count_ranks(request, is_asked), "rank").text);
    if (request->absent.count)
        fprintf(out, "Not asked, having used no GPU so far: %s.\n",
                rs_phrase_ranks(request->absent.items, request->absent.count).text);
    if (command->verb == RS_VERB_STATUS)
        print_status(request, out);
    else if (command->verb == RS_VERB_START)
        fprintf(out, "Recording%s%s.\n", command->duration_ns ? " for " : "",
                command->duration_ns ? duration.text : "");
    else if (command->verb == RS_VERB_STOP)
        fputs("Not recording until 'start'.\n", out);
    else if (command->verb == RS_VERB_DETACH)
        fputs("Detached. What was recorded is written when the job ends.\n", out);
    else if (command->verb == RS_VERB_SAMPLE && *sampling.text)
        fprintf(out, "Sampling for %s on %s.\n", duration.text, sampling.text);
    print_groups(request, has_same_trouble, describe_trouble, out);
}

static json_t *json_of_ranks(const struct rs_ctl_request *request, member_test *applies,
                             const void *detail) {
    rs_rank_list ranks = select_ranks(request, applies, detail);
    json_t *array = rs_json_ranks(ranks.items, ranks.count);
    rs_vector_free(&ranks);
    return array;
}

static json_t *json_of_text(const char *text) {
    return *text ? rs_json_text(text) : json_null();
}

void rs_answers_print_json(const struct rs_ctl_request *request, FILE *out) {
    double usual = usual_share(request);
    struct rs_stack_groups stacks = request->command.verb == RS_VERB_STATUS
                                        ? rs_answered_stacks(request)
                                        : (struct rs_stack_groups){{0}, {0}};
    json_t *ranks = json_array();
    /* clang-format off */
    RS_VECTOR_EACH (member, &request->members) {
        const struct rs_answer *answer = &member->answer;
        if (member->answered)
            ranks = rs_json_append(ranks, json_pack("{si so sb so sb sI so so sf so sb so}",
                                                    "rank", member->rank,
                                                    "host", json_of_text(answer->host),
                                                    "recording", answer->recording,
                                                    "function", json_of_text(answer->function),
                                                    "in_call", answer->in_call,
                                                    "for_ns", (json_int_t)answer->for_ns,
                                                    "peer", rs_json_number(answer->peer),
                                                    "sequence", rs_json_number(member->is_in_nccl ? member->sequence : -1),
                                                    "mpi_share", answer->mpi_share,
                                                    "nccl_share", uses_nccl(member, NULL) && answer->nccl.share >= 0 ? json_real(answer->nccl.share) : json_null(),
                                                    "sampling", is_sampling(member, NULL),
                                                    "trouble", json_of_text(trouble_of(request, member))));
    }
    rs_json_print(json_pack("{so so so so so}",
                            "alarms", read_alarms(request),
                            "ranks", ranks,
                            "stacks", rs_json_stack_groups(&stacks),
                            "silent", json_of_ranks(request, is_silent, NULL),
                            "behind", json_of_ranks(request, is_behind, &usual)), out);
    /* clang-format on */
    rs_stack_groups_free(&stacks);
}

rs_status rs_answers_judge(const struct rs_ctl_request *request) {
    if (request->answers < request->members.count)
        return rs_fail("%s did not answer: stopped, crashed, ended or not profiled",
                       name_ranks(request, is_silent, NULL).text);
    if (request->command.verb == RS_VERB_SAMPLE && !*name_ranks(request, is_sampling, NULL).text)
        return rs_fail("no rank is sampling");
    return RS_OK;
}
