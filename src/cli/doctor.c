/* `rankscope doctor` */
#include "doctor/doctor.h"
#include "base/options.h"
#include "base/text.h"
#include "cli/commands.h"
#include "store/hdf5_calls.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void help(void) {
    puts("Usage: rankscope doctor\n\n"
         "Profiles two small programs on this machine, checks MPI, PMIx, HDF5, the CUDA driver,\n"
         "CUPTI, the permission for hardware counters and the clock, and says how to mend each\n"
         "fault. Exits with 1 if there is one; warnings do not count.\n\n"
         "Example:\n  srun --gpus=1 rankscope doctor");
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

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static int run(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    rs_next_option(&rs_command_doctor, argc, argv, ":h", options);
    if (optind < argc)
        rs_usage_error(&rs_command_doctor, "doctor takes no argument, but got '%s'", argv[optind]);
    if (getenv("OMPI_COMM_WORLD_SIZE"))
        rs_usage_error(&rs_command_doctor, "doctor starts mpirun itself; run it without");

    rs_hdf5_silence();
    bool usable = rs_doctor_check_install();
    struct rs_options unused;
    if (rs_options_from_environment(&unused) != RS_OK)
        usable = rs_doctor_say("options", RS_HEALTH_FAULT, "Correct or unset that variable.", "%s",
                               rs_failure());
    leave_the_job();
    const char *temporary = getenv("TMPDIR");
    temporary = temporary && *temporary ? temporary : "/tmp";
    char *folder = rs_text_format("%s/rankscope-doctor-XXXXXX", temporary);
    if (usable && !(folder && mkdtemp(folder)))
        usable = rs_doctor_say("TMPDIR", RS_HEALTH_FAULT, "Set TMPDIR to a folder of your own.",
                               "cannot write in %s: %s", temporary, strerror(errno));
    rs_doctor_check_mpi(usable ? folder : NULL);
    rs_doctor_check_gpu(usable ? folder : NULL);
    rs_doctor_check_clock();
    if (usable && folder)
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(folder);
    return rs_exit_status(rs_doctor_verdict());
}

const struct rs_command rs_command_doctor = {"doctor", "check this machine, and say what to mend",
                                             help, run};
