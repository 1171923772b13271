/* Checks the install, MPI, PMIx and HDF5. */
#include "cli/doctor/checks.h"
#include "cli/doctor/trial.h"
#include "cli/subcommands.h"
#include "store/hdf5/calls.h"
#include "store/read/reader.h"
#include "system/libraries.h"
#include "system/preload_list.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#define REINSTALL "Install rankscope again; bin/ and lib/ must stay side by side."

bool rs_doctor_check_install(void) {
    char *preload = rs_preload_list("../lib", NULL);
    char *probe = rs_family_file(RS_FAMILY_NAME, "probe");
    bool ok = false;
    if (!preload)
        rs_doctor_say("install", RS_CHECK_FAULT, REINSTALL, "%s", rs_failure());
    else if (!probe || access(probe, X_OK) != 0)
        rs_doctor_say("install", RS_CHECK_FAULT, REINSTALL,
                      "lib/rankscope/" RS_FAMILY_NAME "/probe cannot be run");
    else
        ok = rs_doctor_say("install", RS_CHECK_OK, NULL, "version " RS_VERSION ", %s", preload);
    free(probe);
    free(preload);
    return ok;
}

static bool uses_hydra(const char *folder) {
    return folder && strcmp(rs_trial_family(folder), "mpich") == 0;
}

/* Only for a job that has failed: what a sound mpirun says of its version differs by build. */
static bool blames_launcher(const char *folder) {
    static const char remedy[] =
        "Put the bin/ of an MPI that rankscope was built with first on the PATH, as by "
        "loading its module, or build rankscope with the MPI that you use.";
    struct rs_trial trial;
    rs_trial_run(folder, (const char *const[]){"mpirun", "--version", NULL}, &trial);
    char *probe = rs_family_file(rs_trial_family(folder), "probe");
    bool is_known =
        uses_hydra(folder) || strstr(trial.said, "(Open") || strcasestr(trial.said, "prte");
    bool is_ours = is_known && probe && access(probe, X_OK) == 0;
    if (trial.exit_status == RS_TRIAL_NOT_FOUND)
        rs_doctor_say("MPI", RS_CHECK_FAULT, remedy, "there is no mpirun");
    else if (!is_ours)
        rs_doctor_say("MPI", RS_CHECK_FAULT, remedy,
                      "rankscope is not built for this MPI; mpirun says: %.60s", trial.said);
    free(probe);
    return !is_ours;
}

static bool check_pmix(const struct rs_trace *trace, bool is_hydra) {
    if (!trace)
        return rs_doctor_say("PMIx", RS_CHECK_UNTESTED, NULL, "not tested without a trace");
    if (RS_JOB(trace, processes, local_rank)[0] >= 0)
        return rs_doctor_say("PMIx", RS_CHECK_OK, NULL, "the ranks found each other");
    if (is_hydra)
        return rs_doctor_say("PMIx", RS_CHECK_UNTESTED, NULL,
                             "Hydra has none, so clocks are aligned by the job's own messages, and "
                             "one process writes the file");
    return rs_doctor_say("PMIx", RS_CHECK_WARNING,
                         "Use an Open MPI that links PMIx dynamically (--with-pmix=external).",
                         "it cannot be reached, so clocks are aligned less well, and one process "
                         "writes the file");
}

static void check_hdf5(const struct rs_trace *trace, bool ranks_met, const struct rs_trial *trial) {
    static const char rebuild[] = "Build rankscope with a parallel HDF5 that has zlib and was made "
                                  "for this MPI: cmake -DHDF5_ROOT=DIR.";
    unsigned major, minor, patch;
    H5get_libversion(&major, &minor, &patch);
    char *path = rs_family_file(RS_FAMILY_NAME, "store.so");
    if (H5Zfilter_avail(H5Z_FILTER_DEFLATE) <= 0)
        rs_doctor_say("HDF5", RS_CHECK_FAULT, rebuild, "it cannot compress");
    else if (!path || !dlopen(path, RTLD_NOW | RTLD_LOCAL))
        rs_doctor_say("HDF5", RS_CHECK_FAULT, REINSTALL, "%s", path ? dlerror() : rs_failure());
    else if (!trace && trial->exit_status == 0)
        rs_doctor_say("HDF5", RS_CHECK_FAULT, "Make room in TMPDIR.", "the job wrote no file: %s",
                      trial->said);
    else if (!trace || !ranks_met)
        rs_doctor_say("HDF5", RS_CHECK_UNTESTED, NULL,
                      "version %u.%u.%u; the collective write is not tested", major, minor, patch);
    else if (!rs_trace_has_attribute(trace->path, "writer", "collective"))
        rs_doctor_say("HDF5", RS_CHECK_WARNING,
                      "Lift the limit on file size (ulimit -f unlimited), preload no HDF5, and "
                      "see whether MPI-IO works here.",
                      "one process wrote the file, which is slow for a large job");
    else
        rs_doctor_say("HDF5", RS_CHECK_OK, NULL,
                      "version %u.%u.%u; the ranks wrote one file together", major, minor, patch);
    free(path);
}

bool rs_doctor_check_mpi(const char *folder) {
    struct rs_trial trial = {.exit_status = -1};
    struct rs_trace trace;
    if (folder)
        rs_trial_profile(folder, true, &trial);
    bool has_trace = rs_trace_open(trial.file, &trace) == RS_OK;
    bool is_apart = has_trace && (trace.rank_count != 2 || !trace.row_count[rs_table_mpi]);
    bool works = trial.exit_status == 0 && !is_apart;
    if (!folder)
        rs_doctor_say("MPI", RS_CHECK_UNTESTED, NULL, "not tested");
    else if (works)
        rs_doctor_say("MPI", RS_CHECK_OK, NULL, "%s ran a job of 2 ranks",
                      uses_hydra(folder) ? "an MPI of MPICH's family" : "Open MPI");
    else if (blames_launcher(folder))
        trial.exit_status = -1;
    else if (trial.exit_status != 0)
        rs_doctor_say("MPI", RS_CHECK_FAULT,
                      "Make 'mpirun -n 2' work here without rankscope, or run this on a compute "
                      "node.",
                      "a job of 2 ranks failed: %s", trial.said);
    else
        rs_doctor_say("MPI", RS_CHECK_FAULT,
                      "Take any other MPI's lib/ out of LD_LIBRARY_PATH and LD_PRELOAD.",
                      "a job of 2 ranks was not recorded as one: %s", trial.said);
    bool ranks_met = check_pmix(has_trace ? &trace : NULL, uses_hydra(folder));
    check_hdf5(has_trace ? &trace : NULL, ranks_met, &trial);
    rs_trace_close(&trace);
    return works && has_trace;
}
