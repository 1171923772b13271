#include "store/recover/recovery.h"

#include "base/numbers.h"
#include "base/text.h"
#include "format/spool_folder.h"
#include "store/read/reader.h"
#include "store/recover/collect.h"
#include "store/recover/process_trees.h"
#include "store/write/publish.h"
#include "system/path.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* What writer 0 decides, and all are told. */
struct entry {
    int64_t path; /* its offset in `paths`, or -1 for a rank without data */
    int32_t parent, live;
};
struct plan {
    rs_bytes entries, paths;
};

static rs_status add_entry(struct plan *plan, const struct rs_listed_spool *found, int32_t parent) {
    struct entry entry = {found ? (int64_t)plan->paths.count : -1, parent, found && found->live};
    if (found && rs_bytes_append(&plan->paths, found->path, strlen(found->path) + 1) != RS_OK)
        return RS_FAILED;
    return rs_bytes_append(&plan->entries, &entry, sizeof entry);
}

static rs_status plan_job(const rs_spool_list *spools, struct plan *plan) {
    int size = 0;
    RS_VECTOR_EACH (found, spools)
        size = RS_MAX(size, RS_MAX(found->rank + 1, found->world_size));
    if (size > RS_MOST_RANKS)
        return rs_fail("the spools claim more than %d ranks", RS_MOST_RANKS);
    rs_status status = RS_OK;
    int next_rank = 0;
    for (size_t i = 0; i <= spools->count && status == RS_OK; i++) {
        const struct rs_listed_spool *found = i < spools->count ? &spools->items[i] : NULL;
        if (found &&
            (found->state != RS_LISTED_SPOOL_READABLE || (found->is_launcher && found->in_tree) ||
             (!found->in_tree && found->rank < next_rank)))
            continue;
        for (; status == RS_OK && next_rank < (found && !found->in_tree ? found->rank : size);
             next_rank++)
            status = add_entry(plan, NULL, -1);
        if (found && status == RS_OK)
            status = add_entry(plan, found, found->in_tree ? found->rank : -1);
        next_rank += found && !found->in_tree;
    }
    return status;
}

static rs_status plan_tree(const rs_spool_list *spools, struct plan *plan) {
    RS_VECTOR_EACH (found, spools)
        if (found->state == RS_LISTED_SPOOL_READABLE &&
            add_entry(plan, found, plan->entries.count ? 0 : -1) != RS_OK)
            return RS_FAILED;
    return RS_OK;
}

/* Splits the plan evenly. Where the writers cannot work together, writer 0 works alone; but not
 * inside the job, which leaves that to a helper process. */
static rs_status carry_out(struct rs_write_request request, struct plan *plan, char **written) {
    const struct rs_team team = request.team;
    if (rs_team_broadcast(&team, &plan->entries) != RS_OK ||
        rs_team_broadcast(&team, &plan->paths) != RS_OK)
        return RS_FAILED;
    const struct entry *entries = (const struct entry *)plan->entries.items;
    size_t count = plan->entries.count / sizeof *entries;
    struct rs_spool_source *all = rs_allocate(count, sizeof *all);
    for (size_t i = 0; all && i < count; i++)
        all[i] = (struct rs_spool_source){
            entries[i].path < 0 ? NULL : (char *)plan->paths.items + entries[i].path,
            entries[i].parent, entries[i].live};
    rs_status status = rs_team_agree(&team, all ? RS_OK : RS_FAILED);
    if (status == RS_OK) {
        size_t first = rs_team_first(&team, team.rank, count);
        request.spools = all + first;
        request.spool_count = rs_team_first(&team, team.rank + 1, count) - first;
        status = rs_write_file(&request, written);
        if (status != RS_OK && team.size > 1 && !request.deadline_ns) {
            request.team = rs_team_of(MPI_COMM_NULL);
            request.spools = all;
            request.spool_count = count;
            status =
                rs_team_agree(&team, team.rank == 0 ? rs_write_file(&request, written) : RS_OK);
        }
    }
    free(all);
    return status;
}

static void remove_spools(const rs_spool_list *spools) {
    RS_VECTOR_EACH (found, spools)
        if (!found->live)
            rs_spool_remove(found->path);
}

/* A job that is suspended on another host looks just like one that was killed there. */
static bool tell_of_unsure(const struct rs_recovery *recovery, const rs_spool_list *spools) {
    RS_VECTOR_EACH (found, spools) {
        if (recovery->has_ended || found->has_ended || found->live)
            continue;
        char *word = rs_text_shell_word(recovery->output);
        rs_message(
            "the spool is kept: rank %d cannot be seen from here, and may only be suspended. Once "
            "the job is gone, this removes it: rankscope recover --ended %s",
            found->rank, word ? word : "FILE");
        free(word);
        return true;
    }
    return false;
}

static void mark_provisional(const char *job_folder, const char *written) {
    char *mark = rs_text_format("%s/" RS_MARK_PROVISIONAL, job_folder),
         *target = rs_path_absolute(written);
    if (mark && target && (unlink(mark), symlink(target, mark)) != 0)
        rs_spool_mark(job_folder, RS_MARK_PROVISIONAL);
    free(target);
    free(mark);
}

/* The file that has been written from this folder before, allocated; or NULL. The ids of jobs
 * without MPI can repeat, so there only the mark tells. */
static char *find_earlier_file(const char *output, const char *job_folder, bool ids_repeat) {
    char *mark = rs_text_format("%s/" RS_MARK_PROVISIONAL, job_folder);
    bool is_marked = mark && rs_path_exists(mark);
    char *path = is_marked ? rs_path_target(mark) : NULL;
    const char *job = basename(job_folder);
    if (!path || rs_path_has_same_target(path, output) || !rs_is_name_for(path, output, job)) {
        free(path);
        path = is_marked || !ids_repeat ? rs_text_format("%s", output) : NULL;
    }
    free(mark);
    if (path && rs_trace_has_attribute(path, "job_id", job))
        return path;
    free(path);
    return NULL;
}

static void hand_over(const struct rs_recovery *recovery, char *written) {
    if (recovery->written && !*recovery->written)
        *recovery->written = written;
    else
        free(written);
}

/* An earlier file of the same job against the ranks' spools. */
struct overlap {
    bool file_has_more, spools_have_more;
};

/* As when a job was only suspended while the file was written. */
static bool has_grown_since(const char *spool, const char *file) {
    struct stat later, earlier;
    return stat(spool, &later) == 0 && stat(file, &earlier) == 0 &&
           rs_timespec_ns(later.st_mtim) > rs_timespec_ns(earlier.st_mtim);
}

static struct overlap compare_with_file(const char *path, const struct plan *plan) {
    const struct entry *entries = (const struct entry *)plan->entries.items;
    struct rs_trace trace;
    struct overlap overlap = {.spools_have_more = rs_trace_open_bare(path, &trace) != RS_OK};
    size_t ranks = overlap.spools_have_more ? 0 : trace.rank_count;
    for (size_t i = 0; i < RS_MIN(ranks, plan->entries.count / sizeof *entries); i++) {
        int64_t coverage = RS_JOB(&trace, processes, coverage)[i];
        if (entries[i].path < 0)
            overlap.file_has_more |= coverage != RS_COVERAGE_NONE;
        else
            overlap.spools_have_more |=
                coverage == RS_COVERAGE_NONE ||
                (coverage == RS_COVERAGE_CUT_SHORT &&
                 has_grown_since((const char *)plan->paths.items + entries[i].path, path));
    }
    rs_trace_close(&trace);
    return overlap;
}

/* Returns whether the spools are to be kept for it: it may yet turn up, as from a copy that was not
 * finished. A rank that has said why it does not record needs no second message. */
static bool tell_of_absent(const struct plan *plan, const char *job_folder, bool all_came) {
    const struct entry *entries = (const struct entry *)plan->entries.items;
    size_t count = plan->entries.count / sizeof *entries, rank = 0;
    while (rank < count && entries[rank].path >= 0)
        rank++;
    char text[RS_MESSAGE_BYTES];
    snprintf(text, sizeof text,
             "the file lacks rank %zu, which ran without rankscope or could not write its spool",
             rank);
    if (rank < count && all_came)
        rs_spool_tell_once(job_folder, RS_TOPIC_ABSENT_RANK, text);
    else if (rank < count)
        rs_message("rank %zu has no spool here. The others' are kept, in case it lies elsewhere",
                   rank);
    return rank < count && !all_came;
}

static rs_status list_job(const struct rs_recovery *recovery, const char *folder,
                          rs_spool_list *spools, bool *without_mpi, const char **ranks_from) {
    if (rs_spool_list_read(folder, spools) != RS_OK)
        return RS_FAILED;
    rs_spool_list_examine(spools, recovery->at_exit);
    *without_mpi = spools->count && spools->items[0].in_tree;
    if (rs_process_trees_promote(spools, ranks_from) != RS_OK)
        return RS_FAILED;
    const struct rs_listed_spool *running = rs_spool_list_first_live(spools, false);
    if (running)
        return rs_fail("rank %d of the job is still running", running->rank);
    RS_VECTOR_EACH (found, spools)
        if (recovery->at_exit && found->state == RS_LISTED_SPOOL_ELSEWHERE && !found->in_tree)
            return rs_fail(
                "rank %d's spool is on another node, from where 'mpirun' in front of the "
                "next command collects it",
                found->rank);
    if (!rs_spool_list_first(spools, RS_LISTED_SPOOL_READABLE))
        return spools->count ? RS_FAILED : rs_fail("%s holds no spool", folder);
    return RS_OK;
}

/* Returns whether any spool was left out. */
static bool tell_of_unread(const rs_spool_list *spools) {
    const struct rs_listed_spool *elsewhere =
        rs_spool_list_first(spools, RS_LISTED_SPOOL_ELSEWHERE);
    const struct rs_listed_spool *unreadable =
        rs_spool_list_first(spools, RS_LISTED_SPOOL_UNREADABLE);
    if (elsewhere)
        rs_message("the file lacks %s, which is on another node. The spool is kept; to collect all "
                   "of it, run 'rankscope recover' under mpirun on the job's nodes",
                   elsewhere->path);
    else if (unreadable)
        rs_message("the file lacks %s, which cannot be read as a spool. The spool is kept",
                   unreadable->path);
    return elsewhere || unreadable;
}

/* What writer 0 finds out before the write. */
struct findings {
    rs_spool_list spools;
    struct plan plan;
    char *earlier; /* an earlier file of this run that holds no more than the spools; or NULL */
    bool without_mpi;
    const char *ranks_from;
    int64_t is_written; /* as after a kill while the spools were being removed */
};

static rs_status look_at_job(const struct rs_recovery *recovery, const char *job_folder,
                             struct findings *findings) {
    if (list_job(recovery, job_folder, &findings->spools, &findings->without_mpi,
                 &findings->ranks_from) != RS_OK ||
        plan_job(&findings->spools, &findings->plan) != RS_OK)
        return RS_FAILED;
    char *earlier =
        find_earlier_file(recovery->output, job_folder, findings->without_mpi || recovery->at_exit);
    struct overlap overlap =
        earlier ? compare_with_file(earlier, &findings->plan) : (struct overlap){0};
    findings->is_written = overlap.file_has_more && !overlap.spools_have_more;
    if (overlap.file_has_more)
        free(earlier);
    else
        findings->earlier = earlier;
    return RS_OK;
}

static void wind_up(const struct rs_recovery *recovery, const char *job_folder,
                    const struct findings *findings, const char *written) {
    if (written)
        rs_write_announce(recovery->output, written, recovery->announce);
    else
        rs_message("%s was already written from this spool", recovery->output);
    /* MPI's ranks have all come by now, but a launcher's tasks need not have. */
    bool all_came = recovery->at_exit && !findings->without_mpi;
    if (tell_of_unread(&findings->spools) ||
        (written && tell_of_absent(&findings->plan, job_folder, all_came)) ||
        tell_of_unsure(recovery, &findings->spools))
        mark_provisional(job_folder, written ? written : recovery->output);
    else
        remove_spools(&findings->spools);
}

rs_status rs_recover_job(const struct rs_recovery *recovery, const char *job_folder) {
    const struct rs_team *team = &recovery->team;
    struct findings findings = {.earlier = NULL};
    rs_spool_list sent = {0};
    rs_status status = rs_collect_spools(team, job_folder, &sent);
    if (status == RS_OK) /* their copies have taken the links' places */
        remove_spools(&sent);
    if (status == RS_OK && team->rank == 0)
        status = look_at_job(recovery, job_folder, &findings);
    rs_team_reduce(team, &findings.is_written, 1, MPI_MAX);
    struct rs_write_request request = {*team,
                                       recovery->output,
                                       recovery->writer,
                                       basename(job_folder),
                                       findings.earlier,
                                       findings.ranks_from,
                                       .deadline_ns = recovery->deadline_ns};
    char *written = NULL;
    status = rs_team_agree(team, status);
    if (status == RS_OK && !findings.is_written)
        status = carry_out(request, &findings.plan, &written);
    if (status == RS_OK && team->rank == 0)
        wind_up(recovery, job_folder, &findings, written);
    hand_over(recovery, written);
    free(findings.earlier);
    rs_vector_free(&findings.plan.entries);
    rs_vector_free(&findings.plan.paths);
    rs_spool_list_free(&findings.spools);
    rs_spool_list_free(&sent);
    return status;
}

/* Beside the job's own file and those of other process trees, never in their place. */
static char *name_tree_file(const char *output, const char *job,
                            const struct rs_listed_spool *first) {
    for (int attempt = 0;; attempt++) {
        char tag[64];
        int length =
            first->world_size > 1 ? sprintf(tag, "rank-%d", first->rank) : sprintf(tag, "late");
        int number = attempt + (first->world_size > 1);
        if (number > 1)
            sprintf(tag + length, "-%d", number);
        char *path = number ? rs_path_with_tag(output, tag) : rs_text_format("%s", output);
        if (!path || !rs_trace_has_attribute(path, "job_id", job))
            return path;
        free(path);
    }
}

static rs_status write_tree(const struct rs_recovery *recovery, const char *job_folder,
                            const rs_spool_list *spools) {
    const struct rs_listed_spool *first = rs_spool_list_first(spools, RS_LISTED_SPOOL_READABLE);
    const char *job = basename(job_folder);
    char *earlier = first ? find_earlier_file(recovery->output, job_folder, true) : NULL,
         *written = NULL;
    if (earlier && first->world_size > 1) { /* it is the job's */
        free(earlier);
        earlier = NULL;
    }
    char *path = earlier ? rs_text_format("%s", recovery->output)
                 : first ? name_tree_file(recovery->output, job, first)
                         : NULL;
    struct plan plan = {{0}, {0}};
    rs_status status = path ? plan_tree(spools, &plan) : RS_FAILED;
    struct rs_write_request request = {
        rs_team_of(MPI_COMM_NULL),           path, recovery->writer, job, earlier,
        .deadline_ns = recovery->deadline_ns};
    if (status == RS_OK)
        status = carry_out(request, &plan, &written);
    bool is_output = status == RS_OK && strcmp(path, recovery->output) == 0;
    if (is_output) {
        rs_write_announce(path, written, recovery->announce);
    } else if (status == RS_OK) {
        char text[2 * RS_MESSAGE_BYTES];
        snprintf(text, sizeof text, "GPU work that was outside MPI, or outlived it, is in %s%s",
                 written, first->world_size > 1 ? "; other ranks may have such files too" : "");
        rs_spool_tell_once(recovery->at_exit ? job_folder : NULL, "family", text);
    }
    if (status == RS_OK && !tell_of_unread(spools) && !tell_of_unsure(recovery, spools))
        remove_spools(spools);
    else if (status == RS_OK && is_output)
        mark_provisional(job_folder, written);
    rs_vector_free(&plan.entries);
    rs_vector_free(&plan.paths);
    hand_over(recovery, written);
    free(path);
    free(earlier);
    return status;
}

rs_status rs_recover_tree(const struct rs_recovery *recovery, const char *tree_folder) {
    rs_spool_list spools = {0};
    char *job_folder = rs_path_folder(tree_folder);
    rs_status status = job_folder ? rs_spool_list_read(tree_folder, &spools) : RS_FAILED;
    if (status == RS_OK)
        rs_spool_list_examine(&spools, recovery->at_exit);
    if (status == RS_OK && rs_spool_list_first_live(&spools, true))
        status = recovery->at_exit ? RS_OK : rs_fail("the program is still running");
    else if (status == RS_OK && spools.count)
        status = write_tree(recovery, job_folder, &spools);
    rs_spool_list_free(&spools);
    free(job_folder);
    return status;
}

rs_status rs_recover_snapshot(const char *output, const char *job, rs_spool_list *spools) {
    struct rs_write_request request = {
        rs_team_of(MPI_COMM_NULL), output, "recover", job, .replaces = output, .is_snapshot = true};
    if (rs_is_foreign_file(output))
        return rs_fail("%s is not a rankscope trace, and would be lost; name another file", output);
    struct plan plan = {{0}, {0}};
    char *written = NULL;
    rs_status status = rs_process_trees_promote(spools, &request.ranks_from);
    if (status == RS_OK)
        status = plan_job(spools, &plan);
    if (status == RS_OK)
        status = carry_out(request, &plan, &written);
    rs_vector_free(&plan.entries);
    rs_vector_free(&plan.paths);
    free(written);
    return status;
}
