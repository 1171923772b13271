/* `rankscope recover` picks the folder of spools, for a user or for a job that is ending. */
#include "base/path.h"
#include "cli/commands.h"
#include "store/at_exit.h"
#include "store/families.h"
#include "store/reader.h"
#include "store/recovery.h"
#include "store/survey.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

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
        rs_merge_at_exit(&recovery, from, strcmp(at_exit, "later") == 0);
    else
        status = recover(&recovery, from);
    return rs_team_exit_status(&recovery.team, status);
}

const struct rs_command rs_command_recover = {"recover", "build the file from a job's spool", help,
                                              run};
