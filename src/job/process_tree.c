#include "job/process_tree.h"

#include "base/hash.h"
#include "base/numbers.h"
#include "base/text.h"
#include "format/spool_folder.h"
#include "job/output_name.h"
#include "job/worker_variables.h"
#include "system/libraries.h"
#include "system/options.h"
#include "system/path.h"
#include "system/timed_call.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The variable holds these numbers, the job and the output, with a space after each but the
 * last. */
enum { LAUNCH, OUTPUT_OPTION, ROOT, RANK, WORLD_SIZE, BELOW_MPI, ORIGIN, WORKER, NUMBERS };

static uint64_t hash_output_option(void) {
    return rs_hash_text(0, getenv("RANKSCOPE_OUTPUT"));
}

static bool inherit(char *text, struct rs_process_tree *tree) {
    uint64_t numbers[NUMBERS];
    for (size_t i = 0; i < NUMBERS; i++)
        numbers[i] = strtoull(text, &text, 10);
    const char *job = *text ? text + 1 : text, *output = strchr(job, ' ');
    if (!output || output - job >= RS_JOB_ID_BYTES)
        return false;
    bool same_output = numbers[OUTPUT_OPTION] == hash_output_option();
    tree->below_mpi = same_output && numbers[BELOW_MPI];
    /* A child whose launcher variables were removed still belongs to us. */
    bool launched = rs_launcher_present() || getenv("SLURM_JOB_ID");
    if (!same_output || (launched && numbers[LAUNCH] != rs_launcher_task()))
        return false;
    memcpy(tree->job, job, (size_t)(output - job));
    tree->output = rs_text_format("%s", output + 1);
    tree->root = (int)numbers[ROOT];
    tree->rank = (int)numbers[RANK];
    tree->world_size = (int)numbers[WORLD_SIZE];
    tree->origin_ns = (int64_t)numbers[ORIGIN];
    tree->is_worker = numbers[WORKER];
    return true;
}

static void name_output(const char *output, struct rs_process_tree *tree) {
    char *usual = output ? NULL : rs_pattern_absolute("rankscope-%i.h5");
    tree->output =
        output || usual ? rs_naming_expand(output ? output : usual, tree->job, false) : NULL;
    free(usual);
}

void rs_process_tree_renew_job(const char *output, struct rs_process_tree *tree) {
    rs_launcher_job_id(tree->job);
    name_output(output, tree);
}

static char *folder_of(const struct rs_process_tree *tree) {
    char *job_folder = tree->output ? rs_spool_job_folder(tree->output, tree->job) : NULL;
    char *folder = job_folder ? rs_spool_tree_folder(job_folder, tree->rank) : NULL;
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

static void do_in_folder(const struct rs_process_tree *tree, rs_status (*work)(void *folder)) {
    char *folder = folder_of(tree);
    if (folder)
        (void)rs_timed_call(work, folder, strlen(folder) + 1, RS_DISK_TIMEOUT_NS);
    free(folder);
}

/* `tree` is torchrun's own, if that has one. Where nothing but the rendezvous joins the
 * nodes, or after a restart, the id repeats; so what an earlier run has left is moved aside. */
static void found_as_worker(const char *output, struct rs_worker worker,
                            struct rs_process_tree *tree) {
    do_in_folder(tree, mark_as_launcher);
    free((char *)tree->output);

    if (rs_launcher_gives_job_id())
        rs_launcher_job_id(tree->job);
    else if (!worker.is_on_only_node)
        *tree->job = '\0';
    char *dash = strrchr(tree->job, '-');
    sprintf(dash ? dash + 1 : tree->job, "%010" PRIx64,
            rs_hash_text(worker.rendezvous, tree->job) >> 24);
    tree->root = getpid();
    tree->rank = worker.rank;
    tree->world_size = worker.size;
    tree->is_worker = true;
    name_output(output, tree);
    do_in_folder(tree, set_aside);
}

void rs_process_tree_join(const char *output, struct rs_process_tree *tree) {
    *tree = (struct rs_process_tree){.root = getpid(),
                                     .rank = rs_launcher_rank(),
                                     .world_size = rs_launcher_size(),
                                     .origin_ns = rs_clock_ns(CLOCK_REALTIME)};
    char *text = getenv(RS_PROCESS_TREE_VARIABLE);
    bool inherited = text && inherit(text, tree);
    struct rs_worker worker;
    if (!tree->is_worker && !tree->below_mpi && rs_torchrun_worker(&worker))
        found_as_worker(output, worker, tree);
    else if (inherited)
        return;
    else
        rs_process_tree_renew_job(output, tree);
    rs_process_tree_export(tree);
}

void rs_process_tree_export(const struct rs_process_tree *tree) {
    char *text = rs_text_format("%" PRIu64 " %" PRIu64 " %d %d %d %d %" PRId64 " %d %s %s",
                                rs_launcher_task(), hash_output_option(), tree->root, tree->rank,
                                tree->world_size, tree->below_mpi, tree->origin_ns, tree->is_worker,
                                tree->job, tree->output ? tree->output : "");
    if (text && tree->output)
        rs_library_setenv(RS_PROCESS_TREE_VARIABLE, text, true);
    free(text);
}
