#include "store/recover/at_exit.h"

#include "base/numbers.h"
#include "format/spool_folder.h"
#include "store/recover/launches.h"
#include "store/recover/process_trees.h"
#include "system/memory.h"
#include "system/path.h"

#include <sys/resource.h>
#include <unistd.h>

/* Workers that end together take up to this long over it. */
#define FELLOWS_NS (5 * RS_SECOND)
#define LOOK_NS (20 * RS_MS)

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

/* Returns whether this process was the last of all the job's launches, and has written the file. */
static bool write_if_last(const struct rs_recovery *recovery, const char *job_folder,
                          rs_spool_list *spools, bool later) {
    rs_spool_list_examine(spools, true);
    bool has_others =
        !rs_spool_list_first_live(spools, true) && rs_launches_gather(job_folder, spools);
    if (has_others)
        rs_spool_list_examine(spools, true);
    char *home = has_others ? rs_launches_home(spools) : strdup(job_folder);
    bool writes =
        home && !rs_spool_list_first_live(spools, true) && rs_spool_mark(home, RS_MARK_WRITING);
    if (writes && has_others && rs_launches_merge(home, spools) != RS_OK) {
        rs_spool_advise(rs_failure(), recovery->output);
        writes = false;
    }
    writes = writes && write_or_advise(recovery, home, later);
    free(home);
    return writes;
}

/* A task that came and went during the write found the mark taken, so the writer looks again. */
static void write_trees(const struct rs_recovery *recovery, const char *job_folder,
                        const struct rs_listed_spool *own, bool later) {
    size_t written = 0;
    for (bool again = true;
         again && (own->world_size <= 1 ||
                   rs_process_trees_have_ended(job_folder, own->rank, own->world_size));) {
        rs_spool_list spools = {0};
        (void)rs_spool_list_read(job_folder, &spools);
        again = spools.count > written && spools.items[0].in_tree &&
                write_if_last(recovery, job_folder, &spools, later);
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

/* Whether the process that leaves is the root and a worker, and another worker is still there. */
static bool leaves_fellows(const rs_spool_list *spools) {
    const struct rs_rank_claim *own = NULL;
    RS_VECTOR_EACH (found, spools)
        own = found->is_root && found->pid == getppid() ? &found->claim : own;
    RS_VECTOR_EACH (found, spools)
        if (own && found->live && rs_claims_rank(own) && rs_claims_rank(&found->claim) &&
            (rs_claimed_world(&found->claim) ||
             found->claim.variables.local_rank != own->variables.local_rank))
            return true;
    return false;
}

/* Lightning's first worker starts the others, and does not wait for them. The user's next command
 * should find the file all the same. */
static void leave_after_fellows(const struct rs_recovery *recovery, const char *folder,
                                rs_spool_list *spools) {
    int64_t limit_ns = RS_MIN(rs_clock_ns(CLOCK_MONOTONIC) + FELLOWS_NS, recovery->deadline_ns);
    while (leaves_fellows(spools) && rs_clock_ns(CLOCK_MONOTONIC) < limit_ns) {
        rs_sleep_ns(LOOK_NS);
        rs_spool_list_examine(spools, true);
    }
    if (rs_path_exists(folder))
        leave_tree(recovery, folder, spools, false);
    char *job_folder = rs_path_folder(folder);
    while (job_folder && rs_spool_has_mark(job_folder, RS_MARK_WRITING) &&
           !rs_spool_has_mark(job_folder, RS_MARK_LEFT) &&
           rs_clock_ns(CLOCK_MONOTONIC) < recovery->deadline_ns)
        rs_sleep_ns(LOOK_NS);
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
        if (!later && leaves_fellows(&spools))
            leave_after_fellows(recovery, folder, &spools);
        else if (spools.count)
            leave_tree(recovery, folder, &spools, later);
    } else if (spools.count && !spools.items[0].in_tree) {
        write_or_advise(recovery, folder, later);
    } else {
        /* A rank that comes late finds the write done, and only the process trees that live on. */
        rs_spool_unmark(folder, RS_MARK_WRITING);
    }
    rs_spool_list_free(&spools);
}
