#include "job/process_tree.h"

#include "base/hash.h"
#include "base/numbers.h"
#include "base/text.h"
#include "format/spool_folder.h"
#include "job/output_name.h"
#include "job/torchrun.h"
#include "system/libraries.h"
#include "system/options.h"
#include "system/path.h"
#include "system/timed_call.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The variable holds these numbers, the job and the output, with a space after each but the last.
 */
enum { LAUNCH, OUTPUT_OPTION, ROOT, RANK, WORLD_SIZE, BELOW_MPI, ORIGIN, WORKER, NUMBERS };

static uint64_t hash_output_option(void) {
    return rs_hash_text(0, getenv("RANKSCOPE_OUTPUT"));
}

static bool inherit(char *text, struct rs_family *family) {
    uint64_t numbers[NUMBERS];
    for (size_t i = 0; i < NUMBERS; i++)
        numbers[i] = strtoull(text, &text, 10);
    const char *job = *text ? text + 1 : text, *output = strchr(job, ' ');
    if (!output || output - job >= RS_JOB_ID_BYTES)
        return false;
    bool same_output = numbers[OUTPUT_OPTION] == hash_output_option();
    family->below_mpi = same_output && numbers[BELOW_MPI];
    /* A child whose launcher variables were removed still belongs to us. */
    bool launched = rs_launcher_present() || getenv("SLURM_JOB_ID");
    if (!same_output || (launched && numbers[LAUNCH] != rs_launcher_task()))
        return false;
    memcpy(family->job, job, (size_t)(output - job));
    family->output = rs_text_format("%s", output + 1);
    family->root = (int)numbers[ROOT];
    family->rank = (int)numbers[RANK];
    family->world_size = (int)numbers[WORLD_SIZE];
    family->origin_ns = (int64_t)numbers[ORIGIN];
    family->is_worker = numbers[WORKER];
    return true;
}

static void name_output(const char *output, struct rs_family *family) {
    char *usual = output ? NULL : rs_pattern_absolute("rankscope-%i.h5");
    family->output =
        output || usual ? rs_naming_expand(output ? output : usual, family->job, false) : NULL;
    free(usual);
}

void rs_family_renew_job(const char *output, struct rs_family *family) {
    rs_launcher_job_id(family->job);
    name_output(output, family);
}

static char *folder_of(const struct rs_family *family) {
    char *job_folder = family->output ? rs_spool_job_folder(family->output, family->job) : NULL;
    char *folder = job_folder ? rs_spool_family_folder(job_folder, family->rank) : NULL;
    free(job_folder);
    return folder;
}

static rs_status mark_as_launcher(void *folder) {
    rs_spool_mark(folder, RS_MARK_LAUNCHER);
    return RS_OK;
}

static rs_status set_aside(void *folder) {
    rs_spool_set_aside(folder);
    return RS_OK;
}

static void do_in_folder(const struct rs_family *family, rs_status (*work)(void *folder)) {
    char *folder = folder_of(family);
    if (folder)
        (void)rs_bounded_call(work, folder, strlen(folder) + 1, RS_DISK_PATIENCE_NS);
    free(folder);
}

/* `family` is torchrun's own, if that has one. Where nothing but the rendezvous joins the nodes, or
 * after a restart, the id repeats; so what an earlier run has left is moved aside. */
static void found_as_worker(const char *output, struct rs_worker worker, struct rs_family *family) {
    do_in_folder(family, mark_as_launcher);
    free((char *)family->output);

    if (rs_launcher_gives_job_id())
        rs_launcher_job_id(family->job);
    else if (!worker.is_on_only_node)
        *family->job = '\0';
    char *dash = strrchr(family->job, '-');
    sprintf(dash ? dash + 1 : family->job, "%010" PRIx64,
            rs_hash_text(worker.rendezvous, family->job) >> 24);
    family->root = getpid();
    family->rank = worker.rank;
    family->world_size = worker.size;
    family->is_worker = true;
    name_output(output, family);
    do_in_folder(family, set_aside);
}

void rs_family_join(const char *output, struct rs_family *family) {
    *family = (struct rs_family){.root = getpid(),
                                 .rank = rs_launcher_rank(),
                                 .world_size = rs_launcher_size(),
                                 .origin_ns = rs_clock_ns(CLOCK_REALTIME)};
    char *text = getenv(RS_FAMILY_VARIABLE);
    bool inherited = text && inherit(text, family);
    struct rs_worker worker;
    if (!family->is_worker && !family->below_mpi && rs_torchrun_worker(&worker))
        found_as_worker(output, worker, family);
    else if (inherited)
        return;
    else
        rs_family_renew_job(output, family);
    rs_family_bequeath(family);
}

void rs_family_bequeath(const struct rs_family *family) {
    char *text = rs_text_format(
        "%" PRIu64 " %" PRIu64 " %d %d %d %d %" PRId64 " %d %s %s", rs_launcher_task(),
        hash_output_option(), family->root, family->rank, family->world_size, family->below_mpi,
        family->origin_ns, family->is_worker, family->job, family->output ? family->output : "");
    if (text && family->output)
        rs_loaded_setenv(RS_FAMILY_VARIABLE, text, true);
    free(text);
}
