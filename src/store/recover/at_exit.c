#include "store/recover/at_exit.h"

#include "base/numbers.h"
#include "format/spool_folder.h"
#include "store/recover/process_trees.h"
#include "system/memory.h"
#include "system/path.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static bool has_rank_entry(const char *job_folder, int rank) {
    char *entry = rs_spool_rank_entry(job_folder, rank);
    bool found = !entry || rs_path_exists(entry);
    free(entry);
    return found;
}

/* With the mark set on the folder. It stays unless the file is written, so the advice comes
 * once. */
static bool write_or_advise(const struct rs_recovery *recovery, const char *folder, bool later) {
    bool is_tree = rs_spool_tree_rank(basename(folder)) >= 0;
    rs_status status = later ? rs_fail("the file is to be written later")
                             : (is_tree ? rs_recover_tree : rs_recover_job)(recovery, folder);
    if (status == RS_OK) {
        rs_spool_unmark(folder, RS_MARK_WRITING);
        return true;
    }
    char *above = is_tree ? rs_path_folder(folder) : NULL;
    rs_spool_mark(above ? above : folder, RS_MARK_LEFT);
    free(above);
    rs_spool_advise(rs_failure(), recovery->output);
    return false;
}

/* A task that came and went during the write found the mark taken, so the writer looks again. */
static void write_trees(const struct rs_recovery *recovery, const char *job_folder,
                        const struct rs_listed_spool *own, bool later) {
    size_t written = 0;
    for (bool again = true;
         again && rs_process_trees_have_ended(job_folder, own->rank, own->world_size);) {
        rs_spool_list spools = {0};
        (void)rs_spool_list_read(job_folder, &spools);
        again = spools.count > written && spools.items[0].in_tree;
        if (again)
            rs_spool_list_examine(&spools, true);
        again = again && !rs_spool_list_first_live(&spools, true) &&
                rs_spool_mark(job_folder, RS_MARK_WRITING) &&
                write_or_advise(recovery, job_folder, later);
        written = spools.count;
        rs_spool_list_free(&spools);
    }
}

static void leave_tree(const struct rs_recovery *recovery, const char *folder,
                       const rs_spool_list *spools, bool later) {
    char *job_folder = rs_path_folder(folder);
    if (!job_folder || rs_spool_list_first_live(spools, true) ||
        has_rank_entry(job_folder, spools->items[0].rank)) {
        /* The last one out will come by, or the write of the ranks. */
    } else if (rs_process_tree_is_idle_launcher(folder, spools)) {
        RS_VECTOR_EACH (found, spools)
            rs_spool_remove(found->path);
    } else if (rs_process_trees_are_job(recovery->output, job_folder, spools)) {
        write_trees(recovery, job_folder, rs_spool_list_first(spools, RS_LISTED_SPOOL_READABLE),
                    later);
    } else if (rs_spool_mark(folder, RS_MARK_WRITING)) {
        write_or_advise(recovery, folder, later);
    }
    free(job_folder);
}

/* One writer holds the names of all ranks, and shares its memory with the program. Past this limit
 * it fails and keeps the spool, where the kernel would kill one of the two. */
static void limit_memory(void) {
    struct rlimit limit;
    rlim_t most = (rlim_t)(rs_memory_data_bytes() + rs_memory_free().shared_bytes / 2);
    if (getrlimit(RLIMIT_DATA, &limit) == 0 && most < limit.rlim_cur)
        setrlimit(RLIMIT_DATA, &(struct rlimit){most, limit.rlim_max});
}

void rs_write_at_exit(const struct rs_recovery *recovery, const char *folder, bool later) {
    limit_memory();
    rs_spool_list spools = {0};
    (void)rs_spool_list_read(folder, &spools);
    if (rs_spool_tree_rank(basename(folder)) >= 0) {
        rs_spool_list_examine(&spools, true);
        if (spools.count)
            leave_tree(recovery, folder, &spools, later);
    } else if (spools.count && !spools.items[0].in_tree) {
        write_or_advise(recovery, folder, later);
    } else { /* a rank that comes late finds the write done, and only the process trees that live on
              */
        rs_spool_unmark(folder, RS_MARK_WRITING);
    }
    rs_spool_list_free(&spools);
}
