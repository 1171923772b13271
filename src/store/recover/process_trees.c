#include "store/recover/process_trees.h"

#include "format/scan.h"
#include "format/spool_folder.h"
#include "store/read/reader.h"
#include "system/path.h"

#include <unistd.h>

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
    bool is_job = first && first->world_size > 1 && (!written || is_another_run(written, first));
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

bool rs_process_trees_promote(rs_spool_list *spools) {
    if (!spools->count || !spools->items[0].in_tree)
        return false;
    RS_VECTOR_EACH (found, spools)
        found->in_tree = found > spools->items && found[-1].rank == found->rank;
    rs_spool_list_sort(spools);
    return true;
}

bool rs_process_tree_is_idle_launcher(const char *tree_folder, const rs_spool_list *spools) {
    bool is_idle = rs_spool_has_mark(tree_folder, RS_MARK_LAUNCHER);
    for (size_t i = 0; i < spools->count && is_idle; i++) {
        struct rs_catalog catalog = {0};
        struct rs_scan scan;
        is_idle = rs_scan_spool(spools->items[i].path, NULL, &catalog, &scan) == RS_OK &&
                  !scan.numbers[RS_DEFINE_GPU].count;
        rs_scan_free(&scan);
        rs_catalog_free(&catalog);
    }
    return is_idle;
}
