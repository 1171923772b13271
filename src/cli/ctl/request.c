#include "cli/ctl/request.h"

#include "base/set.h"
#include "base/text.h"
#include "format/spool_folder.h"
#include "store/recover/launches.h"
#include "store/recover/recovery.h"
#include "store/recover/workers.h"
#include "system/path.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* After this long without any answer, the heartbeats are asked whether the job is alive. */
#define DOUBT_NS RS_SECOND

static const char *folder_of(const struct rs_ctl_request *request) {
    return (const char *)request->folder.items;
}

static rs_status find_job(const char *output, const char *from, struct rs_ctl_request *request) {
    if (rs_launches_find_run(output, from, false, &request->folder, &request->spools) == RS_OK)
        return request->spools.items[0].in_tree
                   ? rs_workers_number(&request->spools, &request->ranks_from)
                   : RS_OK;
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

static rs_status add_member(struct rs_ctl_request *request, int rank, const char *entry) {
    if (!rs_command_is_for(&request->command, rank))
        return RS_OK;
    return !entry && request->spools.items[0].in_tree
               ? rs_vector_push(&request->absent, rank)
               : rs_vector_push(&request->members,
                                (struct rs_member){rank, entry, .answered = false});
}

/* One spool tells the job's size, so that no more than that are opened for ranks. */
static rs_status list_members(struct rs_ctl_request *request) {
    bool has_ranks = !request->spools.items[0].in_tree;
    int size = 0, next = 0;
    rs_status status = RS_OK;
    RS_VECTOR_EACH (found, &request->spools) {
        bool skips = (!has_ranks || !size) && has_ended(found->path, &size) && !has_ranks;
        size = RS_MAX(size, found->world_size);
        if (found->in_tree == has_ranks || found->is_launcher)
            continue;
        for (; next < found->rank && status == RS_OK; next++)
            status = add_member(request, next, NULL);
        next = found->rank + 1;
        if (!skips && status == RS_OK)
            status = add_member(request, found->rank, found->path);
    }
    for (; next < size && status == RS_OK; next++)
        status = add_member(request, next, NULL);
    const struct rs_command *command = &request->command;
    if (command->rank_spans && command->ranks[command->rank_spans - 1].end > next)
        return rs_fail("the job has no rank %d; its last is %d",
                       (int)command->ranks[command->rank_spans - 1].end - 1, next - 1);
    if (command->rank_spans && request->absent.count && !request->members.count)
        return rs_fail("none of those ranks has used a GPU so far");
    return status;
}

static enum rs_override override_after(const struct rs_command *command, enum rs_override before) {
    return command->verb == RS_VERB_DETACH                           ? RS_DETACHED
           : command->verb == RS_VERB_STOP                           ? RS_FORCED_CLOSED
           : command->verb == RS_VERB_START && !command->duration_ns ? RS_FORCED_OPEN
                                                                     : before;
}

/* A worker does not know the rank that it gets here. */
static rs_status name_processes(struct rs_ctl_request *request) {
    struct rs_command *command = &request->command;
    if (request->members.count > RS_MOST_RANK_SPANS)
        return rs_fail("in this job, --ranks can name at most %d processes", RS_MOST_RANK_SPANS);
    command->rank_spans = 0;
    RS_VECTOR_EACH (member, &request->members) {
        int64_t key = rs_command_process_key(member->entry);
        command->ranks[command->rank_spans++] = (struct rs_span){key, key + 1};
    }
    return RS_OK;
}

/* Adds the path of the command for each of the job's launches. */
static rs_status list_command_paths(const struct rs_ctl_request *request, struct rs_set *paths) {
    bool is_listed = true;
    RS_VECTOR_EACH (found, &request->spools) {
        char *folder = rs_launch_folder(found), *path = folder ? rs_command_path(folder) : NULL;
        is_listed &= path && rs_set_add(paths, path, strlen(path)) >= 0;
        free(path);
        free(folder);
    }
    return is_listed ? RS_OK : RS_FAILED;
}

static rs_status leave_command(struct rs_ctl_request *request) {
    struct rs_command before = {0}, *command = &request->command;
    struct rs_set paths = {0};
    rs_status status = list_command_paths(request, &paths);
    if (status == RS_OK && request->ranks_from && command->rank_spans)
        status = name_processes(request);
    for (size_t i = 0; i < rs_set_count(&paths); i++) {
        struct rs_command there;
        rs_control_file_read(rs_set_member(&paths, i, NULL), &there, sizeof there);
        before = there.serial > before.serial ? there : before;
    }
    command->version = RS_COMMAND_VERSION;
    command->serial = before.serial + 1;
    command->override = override_after(command, before.override);
    RS_VECTOR_EACH (found, &request->spools)
        command->wants_copies |=
            command->verb == RS_VERB_SNAPSHOT && access(found->path, F_OK) != 0;
    if (before.override == RS_DETACHED)
        status = rs_fail("rankscope has been detached from the job, and takes no more commands");
    for (size_t i = 0; i < rs_set_count(&paths) && status == RS_OK; i++)
        if (!rs_control_file_write(rs_set_member(&paths, i, NULL), command, sizeof *command))
            status = rs_fail("cannot write to %s: %s", folder_of(request), strerror(errno));
    rs_set_free(&paths);
    return status;
}

/* Returns whether a member may still answer. */
static bool read_answers(struct rs_ctl_request *request) {
    bool awaits = false;
    RS_VECTOR_EACH (member, &request->members) {
        if (member->answered || !member->entry)
            continue;
        char *path = rs_answer_path(member->entry);
        struct rs_answer *answer = &member->answer;
        rs_control_file_read(path, answer, sizeof *answer);
        free(path);
        answer->host[sizeof answer->host - 1] = answer->function[sizeof answer->function - 1] =
            answer->trouble[sizeof answer->trouble - 1] =
                answer->nccl.function[sizeof answer->nccl.function - 1] = '\0';
        member->answered =
            answer->serial == request->command.serial && answer->version == RS_COMMAND_VERSION;
        request->answers += member->answered;
        awaits |= !member->answered && access(folder_of(request), F_OK) == 0;
    }
    return awaits;
}

static rs_status fail_gone(const char *output, const struct rs_ctl_request *request) {
    if (access(request->spools.items[0].path, F_OK) != 0) {
        rs_spool_remove_folders(request->spools.items[0].path); /* our command may keep them */
        return rs_fail("the job has just ended");
    }
    char *word = rs_text_shell_word(output);
    rs_failure_set("the job is gone or suspended, or records no more. Its data is kept; run: "
                   "rankscope recover %s",
                   word ? word : output);
    free(word);
    return RS_FAILED;
}

static bool may_be_alive(const struct rs_ctl_request *request) {
    rs_spool_list spools = {0};
    (void)rs_spool_list_read(folder_of(request), &spools);
    rs_spool_list_glance(&spools);
    rs_launches_gather(folder_of(request), &spools);
    rs_spool_list_examine(&spools, true);
    bool alive = rs_spool_list_first_live(&spools, true) ||
                 rs_spool_list_first(&spools, RS_LISTED_SPOOL_ELSEWHERE);
    rs_spool_list_free(&spools);
    return alive;
}

static rs_status await_answers(const char *output, int64_t timeout_ns,
                               struct rs_ctl_request *request) {
    int64_t start_ns = rs_clock_ns(CLOCK_MONOTONIC), waited_ns = 0;
    bool doubted = false, awaits;
    while ((awaits = read_answers(request)) && waited_ns < timeout_ns) {
        if (!request->answers && !doubted && waited_ns > DOUBT_NS) {
            doubted = true;
            if (!may_be_alive(request) && read_answers(request) && !request->answers)
                return fail_gone(output, request);
        }
        rs_sleep_ns(RS_MIN(2 * RS_MS + waited_ns / 8, 250 * RS_MS));
        waited_ns = rs_clock_ns(CLOCK_MONOTONIC) - start_ns;
    }
    if (request->answers)
        return RS_OK;
    if (!awaits || !may_be_alive(request))
        return fail_gone(output, request);
    return rs_fail("no rank answered within %g s. The job may be stopped or gone, or run under "
                   "another release of rankscope; the command stays in force",
                   (double)timeout_ns / 1e9);
}

rs_status rs_ctl_request_run(const char *output, const char *from, int64_t timeout_ns,
                             struct rs_ctl_request *request) {
    if (find_job(output, from, request) != RS_OK || list_members(request) != RS_OK)
        return RS_FAILED;
    int lock = rs_folder_lock(folder_of(request), timeout_ns); /* two commands take turns */
    rs_status status = leave_command(request);
    if (status == RS_OK)
        status = await_answers(output, timeout_ns, request);
    if (lock >= 0)
        close(lock);
    return status;
}

rs_status rs_ctl_request_write_snapshot(struct rs_ctl_request *request, const char *path) {
    rs_spool_list spools = {0};
    rs_status status = RS_OK;
    RS_VECTOR_EACH (found, &request->spools) {
        struct rs_listed_spool spool = *found;
        spool.rank = spool.family;
        spool.is_launcher = false;
        spool.path =
            access(found->path, F_OK) == 0 ? strdup(found->path) : rs_copy_path(found->path);
        if (spool.path)
            rs_path_refresh(spool.path);
        if (!spool.path || rs_vector_push(&spools, spool) != RS_OK) {
            free(spool.path);
            status = RS_FAILED;
        }
    }
    rs_spool_list_glance(&spools);
    if (status == RS_OK)
        status = rs_recover_snapshot(path, basename(folder_of(request)), &spools);
    RS_VECTOR_EACH (found, &request->spools) {
        char *copy = request->command.wants_copies ? rs_copy_path(found->path) : NULL;
        if (copy)
            unlink(copy);
        free(copy);
    }
    rs_spool_list_free(&spools);
    return status;
}

void rs_ctl_request_free(struct rs_ctl_request *request) {
    rs_vector_free(&request->folder);
    rs_vector_free(&request->members);
    rs_vector_free(&request->absent);
    rs_spool_list_free(&request->spools);
}
