/* Checks the file system that a job's file would go to. */
#include "analysis/support/phrases.h"
#include "base/numbers.h"
#include "base/text.h"
#include "cli/doctor/checks.h"
#include "cli/doctor/trial.h"
#include "store/hdf5/mpi_io.h"
#include "store/read/reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

#define SUBJECT "output"
#define AMPLE_BYTES (1.0 * RS_GIB)

static void judge(const char *place, const struct rs_trial *trial) {
    struct rs_trace trace;
    struct statvfs disk = {0};
    statvfs(place, &disk);
    double room = (double)disk.f_bavail * (double)disk.f_frsize;
    if (rs_trace_open(trial->file, &trace) != RS_OK || trace.rank_count != 2 ||
        trace.process_count != 2)
        rs_doctor_say(SUBJECT, RS_CHECK_FAULT, "Make room there, or choose another folder with -o.",
                      "a job of 2 ranks got no whole file in %s: %s", place, trial->said);
    else if (disk.f_blocks && room < AMPLE_BYTES)
        rs_doctor_say(SUBJECT, RS_CHECK_WARNING,
                      "Make room there, or choose another folder with -o.",
                      "%s has %s free, and a job's spools keep to 5%% of that", place,
                      rs_phrase_bytes(room).text);
    else if (rs_mpi_io_check_alone(trial->file) != RS_OK)
        rs_doctor_say(SUBJECT, RS_CHECK_WARNING,
                      "For a large job, choose a folder on a parallel file system with -o.",
                      "in %s one process writes a job's file, since %s", place, rs_failure());
    else
        rs_doctor_say(SUBJECT, RS_CHECK_OK, NULL, "a job wrote its file in %s", place);
    rs_trace_close(&trace);
}

void rs_doctor_check_output(const char *place, bool named, const char *spool, bool with_job) {
    char *folder = rs_trial_folder_make(place);
    if (!folder) {
        rs_doctor_say(SUBJECT, named ? RS_CHECK_FAULT : RS_CHECK_WARNING,
                      "Choose a folder that exists and that you may write, with -o.",
                      "cannot write in %s: %s", place, strerror(errno));
        return;
    }
    char *spool_folder = spool ? rs_trial_folder_make(spool) : NULL;
    if (spool && !spool_folder && errno != ENOENT) /* a job makes the folder itself */
        rs_doctor_say("spool", RS_CHECK_WARNING, "Correct or unset RANKSCOPE_SPOOL.",
                      "cannot write in %s (%s), so spools will lie beside the file", spool,
                      strerror(errno));
    if (with_job) {
        struct rs_trial trial;
        setenv("RANKSCOPE_SPOOL", spool_folder ? spool_folder : "", true);
        rs_trial_profile(folder, true, &trial);
        unsetenv("RANKSCOPE_SPOOL");
        judge(place, &trial);
    } else {
        rs_doctor_say(SUBJECT, RS_CHECK_UNTESTED, NULL, "%s can be written; no job was tried there",
                      place);
    }
    rs_trial_folder_remove(spool_folder);
    rs_trial_folder_remove(folder);
}
