/* `rankscope doctor` */
#include "base/text.h"
#include "cli/doctor/checks.h"
#include "cli/doctor/trial.h"
#include "cli/subcommands.h"
#include "job/launcher.h"
#include "store/hdf5/calls.h"
#include "system/options.h"
#include "system/path.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void help(void) {
    puts("Usage: rankscope doctor [FOLDER]\n\n"
         "Profiles small programs on this machine, checks MPI, PMIx, HDF5, the CUDA driver,\n"
         "CUPTI, the permission for hardware counters and the clock, and says how to mend each\n"
         "fault. It also has a job write its file in FOLDER, by default that of\n"
         "RANKSCOPE_OUTPUT, or else the current one. Exits with 1 if there is a fault; warnings\n"
         "do not count.\n\n"
         "Example:\n  srun --gpus=1 rankscope doctor /scratch/$USER");
}

/* The trials are to run on this machine alone, also inside a job, and in the usual way. */
static void leave_the_job(void) {
    static const char *const of_the_job[] = {
        "SLURM_", "PMI_", "PMIX_NAMESPACE=", "PMIX_RANK=", "PMIX_SERVER_", "RANKSCOPE_"};
    static const char *const of_the_machine[] = {"RANKSCOPE_CUPTI=", "RANKSCOPE_CLOCK="};
    char **kept = environ;
    for (char **variable = environ; *variable; variable++)
        if (!rs_text_begins_with_any(*variable, of_the_job, RS_COUNT_OF(of_the_job)) ||
            rs_text_begins_with_any(*variable, of_the_machine, RS_COUNT_OF(of_the_machine)))
            *kept++ = *variable;
    *kept = NULL;
}

static bool check_options(struct rs_options *options) {
    if (rs_options_from_environment(options) != RS_OK)
        return rs_doctor_say("options", RS_CHECK_FAULT, "Correct or unset that variable.", "%s",
                             rs_failure());
    if (rs_options_check_names() != RS_OK)
        rs_doctor_say("options", RS_CHECK_WARNING, "Correct or unset that variable.", "%s",
                      rs_failure());
    else if (rs_options_turn_off())
        rs_doctor_say("options", RS_CHECK_WARNING, "Unset it to profile a job.",
                      "RANKSCOPE_OFF is set, so no job is recorded");
    return true;
}

/* Of a pattern, the last folder that no field has a part in. */
static char *folder_of_output(const char *pattern) {
    char *fixed = rs_text_format("%.*s_", (int)strcspn(pattern, "%"), pattern);
    char *folder = fixed ? rs_path_folder(fixed) : NULL;
    free(fixed);
    return folder;
}

static int run(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    rs_next_option(&rs_subcommand_doctor, argc, argv, ":h", options);
    if (optind + 1 < argc)
        rs_usage_error(&rs_subcommand_doctor, "doctor takes one folder, but also got '%s'",
                       argv[optind + 1]);

    if (rs_launcher_is_mpirun())
        rs_usage_error(&rs_subcommand_doctor, "doctor starts mpirun itself; run it without");

    rs_hdf5_silence();
    bool usable = rs_doctor_check_install();
    struct rs_options given;
    usable &= check_options(&given);
    leave_the_job();
    const char *temporary = getenv("TMPDIR");
    temporary = temporary && *temporary ? temporary : "/tmp";
    char *folder = usable ? rs_trial_folder_make(temporary) : NULL;
    if (usable && !folder)
        rs_doctor_say("TMPDIR", RS_CHECK_FAULT, "Set TMPDIR to a folder of your own.",
                      "cannot write in %s: %s", temporary, strerror(errno));
    bool jobs_work = rs_doctor_check_mpi(folder);
    char *of_output = given.output ? folder_of_output(given.output) : NULL;
    const char *named = optind < argc ? argv[optind] : of_output;
    const char *place = named ? named : ".";
    char *resolved = realpath(place, NULL);
    rs_doctor_check_output(resolved ? resolved : place, named, given.spool, jobs_work);
    rs_doctor_check_gpu(folder);
    rs_doctor_check_clock();
    rs_trial_folder_remove(folder);
    free(resolved);
    free(of_output);

    return rs_exit_status(rs_doctor_status());
}

const struct rs_subcommand rs_subcommand_doctor = {
    "doctor", "check this machine, and say what to mend", help, run};
