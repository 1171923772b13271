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

/* With the mark set on the folder. It stays unless the file is written, so the advice comes once.
 */
static bool merge(const struct rs_recovery *recovery, const char *folder, bool later) {
    bool is_family = rs_spool_family_rank(basename(folder)) >= 0;
    rs_status status = later ? rs_fail("the file is to be written later")
                             : (is_family ? rs_recover_family : rs_recover_job)(recovery, folder);
    if (status == RS_OK) {
        rs_spool_unmark(folder, RS_MARK_MERGING);
        return true;
    }
    char *above = is_family ? rs_path_folder(folder) : NULL;
    rs_spool_mark(above ? above : folder, RS_MARK_LEFT);
    free(above);
    rs_spool_advise(rs_failure(), recovery->output);
    return false;
}

/* A task that came and went during the merge found the mark taken, so the merger looks again. */
static void merge_families(const struct rs_recovery *recovery, const char *job_folder,
                           const struct rs_found *own, bool later) {
    size_t merged = 0;
    for (bool again = true;
         again && rs_families_have_ended(job_folder, own->rank, own->world_size);) {
        rs_survey survey = {0};
        (void)rs_survey_list(job_folder, &survey);
        again = survey.count > merged && survey.items[0].in_family;
        if (again)
            rs_survey_examine(&survey, true);
        again = again && !rs_survey_first_live(&survey, true) &&
                rs_spool_mark(job_folder, RS_MARK_MERGING) && merge(recovery, job_folder, later);
        merged = survey.count;
        rs_survey_free(&survey);
    }
}

static void leave_family(const struct rs_recovery *recovery, const char *folder,
                         const rs_survey *survey, bool later) {
    char *job_folder = rs_path_folder(folder);
    if (!job_folder || rs_survey_first_live(survey, true) ||
        has_rank_entry(job_folder, survey->items[0].rank)) {
        /* The last one out will come by, or the merge of the ranks. */
    } else if (rs_family_is_idle_launcher(folder, survey)) {
        RS_VECTOR_EACH (found, survey)
            rs_spool_remove(found->path);
    } else if (rs_families_are_job(recovery->output, job_folder, survey)) {
        merge_families(recovery, job_folder, rs_survey_first(survey, RS_FOUND_READABLE), later);
    } else if (rs_spool_mark(folder, RS_MARK_MERGING)) {
        merge(recovery, folder, later);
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

void rs_merge_at_exit(const struct rs_recovery *recovery, const char *folder, bool later) {
    limit_memory();
    rs_survey survey = {0};
    (void)rs_survey_list(folder, &survey);
    if (rs_spool_family_rank(basename(folder)) >= 0) {
        rs_survey_examine(&survey, true);
        if (survey.count)
            leave_family(recovery, folder, &survey, later);
    } else if (survey.count && !survey.items[0].in_family) {
        merge(recovery, folder, later);
    } else { /* a rank that comes late finds the merge done, and only the families that live on */
        rs_spool_unmark(folder, RS_MARK_MERGING);
    }
    rs_survey_free(&survey);
}
