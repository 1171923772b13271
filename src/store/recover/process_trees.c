#include "store/recover/process_trees.h"

#include "format/spool_folder.h"
#include "store/read/reader.h"
#include "store/recover/workers.h"
#include "system/path.h"

/* The ids of torchrun's jobs can repeat. What outlives a job has neither its root nor that mark. */
static bool is_another_run(const char *path, const struct rs_listed_spool *first) {
    struct rs_trace trace;
    char *folder = rs_path_folder(first->path);
    bool is_whole_run = first->is_root || (folder && rs_spool_has_mark(folder, RS_MARK_ORPHANED));
    bool without_mpi = rs_trace_open_bare(path, &trace) == RS_OK && !trace.row_count[rs_table_mpi];
    rs_trace_close(&trace);
    free(folder);
    return is_whole_run && without_mpi;
}

bool rs_process_trees_are_job(const char *output, const char *job_folder,
                              const rs_spool_list *spools) {
    const struct rs_listed_spool *first = rs_spool_list_first(spools, RS_LISTED_SPOOL_READABLE);
    const char *job = basename(job_folder);
    char *tagged = rs_path_with_tag(output, job);
    const char *written = rs_trace_has_attribute(output, "job_id", job)             ? output
                          : tagged && rs_trace_has_attribute(tagged, "job_id", job) ? tagged
                                                                                    : NULL;
    bool has_ranks = first && first->world_size > 1;
    RS_VECTOR_EACH (found, spools)
        has_ranks |= rs_claims_rank(&found->claim);
    bool is_job = has_ranks && (!written || is_another_run(written, first));
    free(tagged);
    return is_job;
}

/* Most callers find an unfinished neighbour at once, so the job as a whole asks little. */
bool rs_process_trees_have_ended(const char *job_folder, int rank, int size) {
    bool ended = true;
    for (int64_t i = 0; i < size && ended; i++) {
        char *folder = rs_spool_tree_folder(job_folder, (int)((rank + i) % size));
        ended = folder && (rs_spool_has_mark(folder, RS_MARK_ORPHANED) || !rs_path_exists(folder));
        free(folder);
    }
    return ended;
}

rs_status rs_process_trees_promote(rs_spool_list *spools, const char **ranks_from) {
    if (!spools->count || !spools->items[0].in_tree)
        return RS_OK;
    if (rs_workers_number(spools, ranks_from) != RS_OK)
        return RS_FAILED;
    RS_VECTOR_EACH (found, spools)
        found->in_tree = found > spools->items && found[-1].rank == found->rank;
    rs_spool_list_sort(spools);
    return RS_OK;
}

bool rs_process_tree_is_idle_launcher(const char *tree_folder, const rs_spool_list *spools) {
    bool is_idle = rs_spool_has_mark(tree_folder, RS_MARK_LAUNCHER);
    RS_VECTOR_EACH (found, spools)
        is_idle = is_idle && rs_spool_is_idle(found);
    return is_idle;
}
