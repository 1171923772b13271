/* `rankscope recover` picks the folder of spools, for a user or for a job that is ending. */
#include "base/text.h"
#include "cli/subcommands.h"
#include "format/spool_folder.h"
#include "store/read/reader.h"
#include "store/recover/at_exit.h"
#include "store/recover/launches.h"
#include "store/recover/process_trees.h"
#include "store/recover/recovery.h"
#include "store/recover/spool_list.h"
#include "store/write/publish.h"
#include "system/path.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TURN_TIMEOUT_NS (3600 * RS_SECOND)

static void help(void) {
    puts(
        "Usage: [mpirun -n K] rankscope recover FILE [OPTIONS]\n\n"
        "Builds FILE from FILE.spool, which a job leaves if it is killed, cannot write the\n"
        "file in time, or was run with --write later. Under mpirun it is faster, and it\n"
        "collects spools from the nodes' own disks. The spool is removed when the file has\n"
        "read back whole, if the job has certainly ended.\n\n"
        "  --from FOLDER  another spool, or one run's folder in it (default: the newest run)\n"
        "  --ended        the job is gone, although that cannot be seen from this host\n"
        "  --if-due       do what the other commands do first: build the file only if a later run\n"
        "                 has certainly ended without it, and print the path of the file to read\n"
        "  --quiet        print problems only\n\n"
        "Example:\n  rankscope recover job.h5");
}

static rs_status recover_trees(const struct rs_recovery *recovery, const rs_spool_list *spools) {
    rs_status status = RS_OK;
    RS_VECTOR_EACH (found, spools) {
        if (status != RS_OK || (found > spools->items && found[-1].rank == found->rank))
            continue;
        char *folder = rs_path_folder(found->path);
        status = folder ? rs_recover_tree(recovery, folder) : RS_FAILED;
        free(folder);
    }
    return status;
}

/* A killed process may linger for a moment, and its folder must not move while it runs. */
static rs_status merge_launches(const char *home, rs_spool_list *spools) {
    bool has_others = false;
    RS_VECTOR_EACH (found, spools)
        has_others |= strncmp(found->path, home, strlen(home)) != 0;
    if (!has_others)
        return RS_OK;
    rs_spool_list_examine(spools, false);
    return rs_spool_list_first_live(spools, true) ? rs_fail("the job is still running")
                                                  : rs_launches_merge(home, spools);
}

static rs_status recover_run(const struct rs_recovery *recovery, const char *from) {
    const struct rs_team *team = &recovery->team;
    rs_bytes folder = {0};
    rs_spool_list spools = {0};
    rs_status status = team->rank == 0
                           ? rs_launches_find_run(recovery->output, from, false, &folder, &spools)
                           : RS_OK;
    int64_t has_ranks = spools.count && !spools.items[0].in_tree;
    if (status == RS_OK && spools.count && !has_ranks) {
        rs_spool_list_examine(&spools, true);
        has_ranks = rs_process_trees_are_job(recovery->output, (const char *)folder.items, &spools);
        if (has_ranks)
            status = merge_launches((const char *)folder.items, &spools);
    }
    status = rs_team_agree(team, status);
    rs_team_reduce(team, &has_ranks, 1, MPI_MAX);
    if (status == RS_OK && rs_team_broadcast(team, &folder) == RS_OK) {
        status = has_ranks ? rs_recover_job(recovery, (const char *)folder.items)
                           : recover_trees(recovery, &spools);
        if (status != RS_OK)
            status = rs_fail("%s. The spool is kept", rs_failure());
    } else {
        status = RS_FAILED;
    }
    rs_spool_list_free(&spools);
    rs_vector_free(&folder);
    return status;
}

/* Two commands take turns, where the file system has locks; the second then finds nothing to do. */
static int await_turn(const struct rs_team *team, const char *output, const char *from) {
    char *spool = rs_text_format("%s%s", from ? from : output, from ? "" : RS_SPOOL_ENDING);
    int lock = team->rank == 0 ? rs_folder_lock(spool, TURN_TIMEOUT_NS) : -1;
    free(spool);
    return lock;
}

static void end_turn(int lock) {
    if (lock >= 0)
        close(lock);
}

/* A file that is there already may be from an earlier run, from this one, or from a later one. */
static bool is_due(const char *path, const char *folder, const rs_spool_list *spools) {
    struct stat file, spool;
    if (rs_path_exists(path) && stat(path, &file) == 0 &&
        (rs_spool_has_mark(folder, RS_MARK_PROVISIONAL) ||
         stat(spools->items[0].path, &spool) != 0 ||
         (!rs_is_foreign_file(path) &&
          rs_timespec_ns(spool.st_mtim) <= rs_timespec_ns(file.st_mtim)) ||
         (rs_trace_has_attribute(path, "job_id", basename(folder)) &&
          !rs_spool_has_mark(folder, RS_MARK_LEFT))))
        return false;
    return rs_spool_list_is_over(spools, folder);
}

/* `folder` stays empty unless a run is due. */
static void find_due_run(const char *path, rs_bytes *folder) {
    rs_spool_list spools = {0};
    bool found = rs_launches_find_run(path, NULL, true, folder, &spools) == RS_OK;
    if (found)
        rs_spool_list_glance(&spools);
    if (!found || !is_due(path, (const char *)folder->items, &spools))
        folder->count = 0;
    rs_spool_list_free(&spools);
}

rs_status rs_recover_if_due(const struct rs_team *team, const char *path, char **to_read) {
    rs_bytes folder = {0};
    char *written = NULL;
    int lock = -1;
    if (team->rank == 0)
        find_due_run(path, &folder);
    if (folder.count) {
        lock = await_turn(team, path, NULL);
        folder.count = 0;
        find_due_run(path, &folder);
    }
    rs_status status = rs_team_broadcast(team, &folder);
    if (status == RS_OK && folder.count) {
        if (team->rank == 0)
            rs_message("building %s from the spool that its job has left", path);
        struct rs_recovery recovery = {*team, path, "recover", .written = &written};
        status = rs_team_agree(team, recover_run(&recovery, (const char *)folder.items));
    }
    end_turn(lock);
    /* What outlived a job gets a file beside the job's own. */
    bool is_jobs = written && (!rs_path_exists(path) ||
                               rs_is_name_for(written, path, basename((char *)folder.items)));
    const char *chosen = is_jobs ? written : path;
    rs_bytes name = {0};
    if (status == RS_OK)
        status = rs_team_agree(team, rs_bytes_append(&name, chosen, strlen(chosen) + 1));
    if (status == RS_OK)
        status = rs_team_broadcast(team, &name);
    *to_read = (char *)name.items;
    free(written);
    rs_vector_free(&folder);
    return status;
}

static rs_status print_path_to_read(const struct rs_team *team, const char *path) {
    char *to_read = NULL;
    rs_status status = rs_recover_if_due(team, path, &to_read);
    if (status == RS_OK && team->rank == 0)
        puts(to_read);
    free(to_read);
    return status;
}

static int run(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'},
                                            {"from", required_argument, NULL, 'f'},
                                            {"ended", no_argument, NULL, 'E'},
                                            {"if-due", no_argument, NULL, 'd'},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {"at-exit", required_argument, NULL, 'e'}, /* ours */
                                            {0}};
    const char *from = NULL, *at_exit = NULL;
    bool if_due = false;
    struct rs_recovery recovery = {.writer = "recover", .announce = true};
    for (int code;
         (code = rs_next_option(&rs_subcommand_recover, argc, argv, ":h", options)) != -1;) {
        from = code == 'f' ? optarg : from;
        at_exit = code == 'e' ? optarg : at_exit;
        recovery.announce &= code != 'q';
        recovery.has_ended |= code == 'E';
        if_due |= code == 'd';
    }
    recovery.output = rs_file_argument(&rs_subcommand_recover, argc, argv);
    if (if_due && (from || recovery.has_ended))
        rs_usage_error(&rs_subcommand_recover, "--if-due takes neither --from nor --ended");
    recovery.at_exit = at_exit && from;
    recovery.deadline_ns = recovery.at_exit ? strtoll(at_exit, NULL, 10) : 0;

    recovery.team = rs_subcommand_team();
    rs_status status = RS_OK;
    if (at_exit && from) {
        rs_write_at_exit(&recovery, from, strcmp(at_exit, "later") == 0);
    } else if (if_due) {
        status = print_path_to_read(&recovery.team, recovery.output);
    } else {
        int lock = await_turn(&recovery.team, recovery.output, from);
        status = recover_run(&recovery, from);
        end_turn(lock);
    }
    return rs_team_exit_status(&recovery.team, status);
}

const struct rs_subcommand rs_subcommand_recover = {"recover", "build the file from a job's spool",
                                                    help, run};
