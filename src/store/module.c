#include "store/module.h"

#include "format/spool_folder.h"
#include "store/hdf5_calls.h"
#include "store/publish.h"
#include "store/recovery.h"

static rs_status write_own_spool(const struct rs_store_task *task, struct rs_team team) {
    struct rs_spool_source own = {.path = task->spool, .parent = -1};
    struct rs_write_order order = {.team = team,
                                   .output = task->output,
                                   .writer = "collective",
                                   .job = basename(task->job_folder),
                                   .spools = &own,
                                   .spool_count = 1};
    char *written = NULL;
    if (rs_write_file(&order, &written) != RS_OK)
        return RS_FAILED;
    if (written)
        rs_write_announce(task->output, written, task->announce);
    rs_spool_remove(task->spool);
    free(written);
    return RS_OK;
}

__attribute__((visibility("default"))) void
rankscope_store_write(const struct rs_store_task *task) {
    struct rs_recovery recovery = {rs_team_of(task->comm), task->output, "collective",
                                   .at_exit = true, .announce = task->announce};
    rs_hdf5_silence();
    /* Children's rows follow those of all ranks, so the spools must be dealt out anew. */
    rs_status status = task->children ? rs_recover_job(&recovery, task->job_folder)
                                      : write_own_spool(task, recovery.team);
    rs_hdf5_restore();
    if (status != RS_OK && recovery.team.rank == 0)
        rs_spool_advise(rs_failure(), task->output);
}
