#include "store/module.h"

#include "format/spool_folder.h"
#include "store/hdf5/calls.h"
#include "store/recover/collect.h"
#include "store/recover/recovery.h"
#include "store/write/publish.h"
#include "system/timed_call.h"

#include <unistd.h>

static rs_status write_own_spool(const struct rs_store_task *task, struct rs_team team) {
    struct rs_spool_source own = {.path = task->spool, .parent = -1};
    struct rs_write_request request = {.team = team,
                                       .output = task->output,
                                       .writer = "collective",
                                       .job = basename(task->job_folder),
                                       .deadline_ns = task->deadline_ns,
                                       .spools = &own,
                                       .spool_count = 1};
    char *written = NULL;
    if (rs_write_file(&request, &written) != RS_OK)
        return RS_FAILED;
    if (written)
        rs_write_announce(task->output, written, task->announce);
    rs_spool_remove(task->spool);
    free(written);
    return RS_OK;
}

static void collect_for_helper(const struct rs_store_task *task, const struct rs_team *team) {
    int64_t has_time = rs_clock_ns(CLOCK_MONOTONIC) < task->deadline_ns &&
                       !rs_timed_call_is_overdue() && !strstr(rs_failure(), RS_OUT_OF_TIME);
    rs_team_reduce(team, &has_time, 1, MPI_MIN);
    char target;
    int64_t is_elsewhere = has_time && readlink(task->spool, &target, 1) > 0;
    rs_team_reduce(team, &is_elsewhere, 1, MPI_MAX);
    rs_spool_list sent = {0};
    if (is_elsewhere && rs_collect_spools(team, task->job_folder, &sent) == RS_OK)
        RS_VECTOR_EACH (found, &sent)
            rs_spool_remove(found->path);
    rs_spool_list_free(&sent);
}

/* The program may have chosen that a file which cannot be opened ends the job. */
static MPI_Errhandler swap_file_handler(MPI_Errhandler handler) {
    MPI_Errhandler previous;
    MPI_File_get_errhandler(MPI_FILE_NULL, &previous);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    return previous;
}

__attribute__((visibility("default"))) bool
rankscope_store_write(const struct rs_store_task *task) {
    struct rs_recovery recovery = {rs_team_of(task->comm),
                                   task->output,
                                   "collective",
                                   .at_exit = true,
                                   .announce = task->announce,
                                   .deadline_ns = task->deadline_ns};
    const struct rs_team *team = &recovery.team;
    /* Children's rows follow those of all ranks, so the spools must be dealt out anew. And a file
     * that was recovered while the job was suspended is to be replaced. */
    int64_t needs_listing =
        task->children ||
        (team->rank == 0 && rs_spool_has_mark(task->job_folder, RS_MARK_PROVISIONAL));
    rs_team_reduce(team, &needs_listing, 1, MPI_MAX);
    MPI_Errhandler handler = swap_file_handler(MPI_ERRORS_RETURN);
    rs_hdf5_silence();
    rs_status status =
        needs_listing ? rs_recover_job(&recovery, task->job_folder) : write_own_spool(task, *team);
    rs_hdf5_restore();
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    if (status != RS_OK)
        collect_for_helper(task, team);
    return status == RS_OK;
}
