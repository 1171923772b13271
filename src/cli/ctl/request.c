#include "cli/ctl/request.h"

#include "base/text.h"
#include "format/spool_folder.h"
#include "store/recover/recovery.h"
#include "system/path.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* After this long without any answer, the heartbeats are asked whether the job is alive. */
#define DOUBT_NS RS_SECOND

static const char *folder_of(const struct rs_exchange *exchange) {
    return (const char *)exchange->folder.items;
}

static rs_status find_job(const char *output, const char *from, struct rs_exchange *exchange) {
    if (rs_survey_find_run(output, from, false, &exchange->folder, &exchange->survey) == RS_OK)
        return RS_OK;
    if (errno == EACCES || from)
        return RS_FAILED;
    if (access(output, F_OK) == 0)
        return rs_fail("the job that wrote %s has ended", output);
    return rs_fail("no running job writes %s. It must be the name given to -o, and the job must "
                   "have reached MPI_Init or its first CUDA call",
                   output);
}

/* Whether it cannot be running. A spool on another node leaves that open. */
static bool has_ended(const char *entry, int *world_size) {
    struct rs_spool_header header;
    struct rs_heartbeat beat = {0};
    int file = open(entry, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool is_read = file >= 0 && rs_heartbeat_read(file, &header, &beat) == RS_OK;
    if (file >= 0)
        close(file);
    *world_size = RS_MAX(*world_size, beat.world_size);
    return is_read && (beat.life == RS_LIFE_ENDED || beat.life == RS_LIFE_FAILED);
}

static rs_status add_member(struct rs_exchange *exchange, int rank, const char *entry) {
    if (!rs_order_is_for(&exchange->order, rank))
        return RS_OK;
    return !entry && exchange->survey.items[0].in_family
               ? rs_vector_push(&exchange->absent, rank)
               : rs_vector_push(&exchange->members,
                                (struct rs_member){rank, entry, .answered = false});
}

/* One spool tells the job's size, so that no more than that are opened for ranks. */
static rs_status list_members(struct rs_exchange *exchange) {
    bool has_ranks = !exchange->survey.items[0].in_family;
    int size = 0, next = 0;
    rs_status status = RS_OK;
    RS_VECTOR_EACH (found, &exchange->survey) {
        bool skips = (!has_ranks || !size) && has_ended(found->path, &size) && !has_ranks;
        if (found->in_family == has_ranks)
            continue;
        for (; next < found->rank && status == RS_OK; next++)
            status = add_member(exchange, next, NULL);
        next = found->rank + 1;
        if (!skips && status == RS_OK)
            status = add_member(exchange, found->rank, found->path);
    }
    for (; next < size && status == RS_OK; next++)
        status = add_member(exchange, next, NULL);
    const struct rs_order *order = &exchange->order;
    if (order->rank_spans && order->ranks[order->rank_spans - 1].end > next)
        return rs_fail("the job has no rank %d; its last is %d",
                       (int)order->ranks[order->rank_spans - 1].end - 1, next - 1);
    if (order->rank_spans && exchange->absent.count && !exchange->members.count)
        return rs_fail("none of those ranks has used a GPU so far");
    return status;
}

static enum rs_standing standing_after(const struct rs_order *order, enum rs_standing before) {
    return order->verb == RS_VERB_DETACH                         ? RS_DETACHED
           : order->verb == RS_VERB_STOP                         ? RS_STOPPED
           : order->verb == RS_VERB_START && !order->duration_ns ? RS_STARTED
                                                                 : before;
}

static rs_status leave_order(struct rs_exchange *exchange) {
    struct rs_order before, *order = &exchange->order;
    char *path = rs_order_path(folder_of(exchange));
    rs_letter_read(path, &before, sizeof before);
    order->version = RS_ORDER_VERSION;
    order->serial = before.serial + 1;
    order->standing = standing_after(order, before.standing);
    RS_VECTOR_EACH (found, &exchange->survey)
        order->wants_copies |= order->verb == RS_VERB_SNAPSHOT && access(found->path, F_OK) != 0;
    rs_status status = RS_OK;
    if (before.standing == RS_DETACHED)
        status = rs_fail("rankscope has been detached from the job, and takes no more orders");
    else if (!path || !rs_letter_write(path, order, sizeof *order))
        status = rs_fail("cannot write to %s: %s", folder_of(exchange), strerror(errno));
    free(path);
    return status;
}

/* Returns whether a member may still answer. */
static bool read_answers(struct rs_exchange *exchange) {
    bool awaits = false;
    RS_VECTOR_EACH (member, &exchange->members) {
        if (member->answered || !member->entry)
            continue;
        char *path = rs_answer_path(member->entry);
        struct rs_answer *answer = &member->answer;
        rs_letter_read(path, answer, sizeof *answer);
        free(path);
        answer->host[sizeof answer->host - 1] = answer->function[sizeof answer->function - 1] =
            answer->trouble[sizeof answer->trouble - 1] = '\0';
        member->answered =
            answer->serial == exchange->order.serial && answer->version == RS_ORDER_VERSION;
        exchange->answers += member->answered;
        awaits |= !member->answered && access(folder_of(exchange), F_OK) == 0;
    }
    return awaits;
}

static rs_status fail_gone(const char *output, const struct rs_exchange *exchange) {
    if (access(exchange->survey.items[0].path, F_OK) != 0) {
        rs_spool_remove_folders(exchange->survey.items[0].path); /* our order may have kept them */
        return rs_fail("the job has just ended");
    }
    char *word = rs_text_shell_word(output);
    rs_failure_set("the job is gone or suspended, or records no more. Its data is kept; run: "
                   "rankscope recover %s",
                   word ? word : output);
    free(word);
    return RS_FAILED;
}

static bool may_be_alive(const struct rs_exchange *exchange) {
    rs_survey survey = {0};
    (void)rs_survey_list(folder_of(exchange), &survey);
    rs_survey_examine(&survey, true);
    bool alive =
        rs_survey_first_live(&survey, true) || rs_survey_first(&survey, RS_FOUND_ELSEWHERE);
    rs_survey_free(&survey);
    return alive;
}

static rs_status await_answers(const char *output, int64_t timeout_ns,
                               struct rs_exchange *exchange) {
    int64_t start_ns = rs_clock_ns(CLOCK_MONOTONIC), waited_ns = 0;
    bool doubted = false, awaits;
    while ((awaits = read_answers(exchange)) && waited_ns < timeout_ns) {
        if (!exchange->answers && !doubted && waited_ns > DOUBT_NS) {
            doubted = true;
            if (!may_be_alive(exchange) && read_answers(exchange) && !exchange->answers)
                return fail_gone(output, exchange);
        }
        rs_sleep_ns(RS_MIN(2 * RS_MS + waited_ns / 8, 250 * RS_MS));
        waited_ns = rs_clock_ns(CLOCK_MONOTONIC) - start_ns;
    }
    if (exchange->answers)
        return RS_OK;
    if (!awaits || !may_be_alive(exchange))
        return fail_gone(output, exchange);
    return rs_fail("no rank answered within %g s. The job may be stopped or gone, or run under "
                   "another release of rankscope; the order stays in force",
                   (double)timeout_ns / 1e9);
}

rs_status rs_exchange_run(const char *output, const char *from, int64_t timeout_ns,
                          struct rs_exchange *exchange) {
    if (find_job(output, from, exchange) != RS_OK || list_members(exchange) != RS_OK)
        return RS_FAILED;
    int lock = rs_folder_lock(folder_of(exchange), timeout_ns); /* two commands take turns */
    rs_status status = leave_order(exchange);
    if (status == RS_OK)
        status = await_answers(output, timeout_ns, exchange);
    if (lock >= 0)
        close(lock);
    return status;
}

rs_status rs_exchange_write_snapshot(struct rs_exchange *exchange, const char *path) {
    rs_survey spools = {0};
    rs_status status = RS_OK;
    RS_VECTOR_EACH (found, &exchange->survey) {
        struct rs_found spool = *found;
        spool.path =
            access(found->path, F_OK) == 0 ? strdup(found->path) : rs_copy_path(found->path);
        if (spool.path)
            rs_path_refresh(spool.path);
        if (!spool.path || rs_vector_push(&spools, spool) != RS_OK) {
            free(spool.path);
            status = RS_FAILED;
        }
    }
    rs_survey_glance(&spools);
    if (status == RS_OK)
        status = rs_recover_snapshot(path, basename(folder_of(exchange)), &spools);
    RS_VECTOR_EACH (found, &exchange->survey) {
        char *copy = exchange->order.wants_copies ? rs_copy_path(found->path) : NULL;
        if (copy)
            unlink(copy);
        free(copy);
    }
    rs_survey_free(&spools);
    return status;
}

void rs_exchange_free(struct rs_exchange *exchange) {
    rs_vector_free(&exchange->folder);
    rs_vector_free(&exchange->members);
    rs_vector_free(&exchange->absent);
    rs_survey_free(&exchange->survey);
}
