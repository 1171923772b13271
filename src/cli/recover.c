/* `rankscope recover` picks the folder of spools, for a user or for a job that is ending. */
#include "base/numbers.h"
#include "base/path.h"
#include "cli/commands.h"
#include "format/spool_folder.h"
#include "store/families.h"
#include "store/reader.h"
#include "store/recovery.h"
#include "store/survey.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* One process merges about 50 MB a second, while the job's GPUs stand idle. */
#define MOST_BYTES_AT_EXIT RS_GIB

static void help(void) {
    puts("Usage: [mpirun -n K] rankscope recover FILE [--from FOLDER] [--quiet]\n\n"
         "Builds FILE from FILE.spool, which a job leaves if it is killed, cannot write the file,\n"
         "or was run with --write later. Under mpirun it is faster, and it collects spools from\n"
         "the nodes' own disks. The spool is removed when the file has read back whole.\n\n"
         "  --from FOLDER  another spool, or one run's folder in it (default: the newest run)\n"
         "  --quiet        print problems only\n\n"
         "Example:\n  rankscope recover job.h5");
}

static rs_status recover_families(const struct rs_recovery *recovery, const rs_survey *survey) {
    rs_status status = RS_OK;
    RS_VECTOR_EACH (found, survey) {
        if (status != RS_OK || (found > survey->items && found[-1].rank == found->rank))
            continue;
        char *folder = rs_path_folder(found->path);
        status = folder ? rs_recover_family(recovery, folder) : RS_FAILED;
        free(folder);
    }
    return status;
}

static rs_status recover(const struct rs_recovery *recovery, const char *from) {
    const struct rs_team *team = &recovery->team;
    rs_bytes folder = {0};
    rs_survey survey = {0};
    rs_status status = rs_team_agree(
        team,
        team->rank == 0 ? rs_survey_find_run(recovery->output, from, &folder, &survey) : RS_OK);
    int64_t has_ranks = survey.count && !survey.items[0].in_family;
    if (survey.count && !has_ranks) {
        rs_survey_examine(&survey, true);
        has_ranks = rs_families_are_job(recovery->output, (const char *)folder.items, &survey);
    }
    rs_team_reduce(team, &has_ranks, 1, MPI_MAX);
    if (status == RS_OK && rs_team_broadcast(team, &folder) == RS_OK) {
        status = has_ranks ? rs_recover_job(recovery, (const char *)folder.items)
                           : recover_families(recovery, &survey);
        if (status != RS_OK)
            status = rs_fail("%s. The spool is kept", rs_failure());
    } else {
        status = RS_FAILED;
    }
    rs_survey_free(&survey);
    rs_vector_free(&folder);
    return status;
}

static bool has_rank_entry(const char *job_folder, int rank) {
    char *entry = rs_spool_rank_entry(job_folder, rank);
    bool found = !entry || faccessat(AT_FDCWD, entry, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    free(entry);
    return found;
}

/* With the mark set on the folder. It stays unless the file is written, so the advice comes once.
 */
static bool merge(const struct rs_recovery *recovery, const char *folder, const rs_survey *survey,
                  bool later) {
    int64_t bytes = 0;
    struct stat facts;
    RS_VECTOR_EACH (found, survey)
        bytes += stat(found->path, &facts) == 0 ? facts.st_blocks * 512 : 0;
    bool is_family = rs_spool_family_rank(basename(folder)) >= 0;
    rs_status status =
        later ? rs_fail("the file is to be written later")
        : bytes > MOST_BYTES_AT_EXIT
            ? rs_fail("the spool is too large to merge while the job holds its nodes")
            : (is_family ? rs_recover_family : rs_recover_job)(recovery, folder);
    if (status == RS_OK)
        rs_spool_unmark(folder, RS_MARK_MERGING);
    else
        rs_spool_advise(rs_failure(), recovery->output);
    return status == RS_OK;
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
                rs_spool_mark(job_folder, RS_MARK_MERGING) &&
                merge(recovery, job_folder, &survey, later);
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
        merge(recovery, folder, survey, later);
    }
    free(job_folder);
}

static void merge_at_exit(const struct rs_recovery *recovery, const char *folder, bool later) {
    rs_survey survey = {0};
    (void)rs_survey_list(folder, &survey);
    if (rs_spool_family_rank(basename(folder)) >= 0) {
        rs_survey_examine(&survey, true);
        if (survey.count)
            leave_family(recovery, folder, &survey, later);
    } else if (survey.count && !survey.items[0].in_family) {
        merge(recovery, folder, &survey, later);
    } else { /* a rank that comes late finds the merge done, and only the families that live on */
        rs_spool_unmark(folder, RS_MARK_MERGING);
    }
    rs_survey_free(&survey);
}

static int run(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'},
                                            {"from", required_argument, NULL, 'f'},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {"at-exit", required_argument, NULL, 'e'}, /* ours */
                                            {0}};
    const char *from = NULL, *at_exit = NULL;
    struct rs_recovery recovery = {.writer = "recover", .announce = true};
    for (int code; (code = rs_next_option(&rs_command_recover, argc, argv, ":h", options)) != -1;) {
        from = code == 'f' ? optarg : from;
        at_exit = code == 'e' ? optarg : at_exit;
        recovery.announce &= code != 'q';
    }
    recovery.output = rs_file_argument(&rs_command_recover, argc, argv);
    recovery.at_exit = at_exit && from;
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file size is an error like a full disk */

    recovery.team = rs_command_team();
    rs_status status = RS_OK;
    if (at_exit && from)
        merge_at_exit(&recovery, from, strcmp(at_exit, "later") == 0);
    else
        status = recover(&recovery, from);
    return rs_team_exit_status(&recovery.team, status);
}

const struct rs_command rs_command_recover = {"recover", "build the file from a job's spool", help,
                                              run};
