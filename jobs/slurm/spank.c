/* The SPANK plug-in behind `srun --rankscope` and `sbatch --rankscope`, and behind a site's
 * watching of every job. It only sets variables of the tasks, after they have dropped their
 * privileges, and never fails a job. */
#include "base/numbers.h"
#include "base/text.h"
#include "system/libraries.h"
#include "system/options.h"
#include "system/preload_list.h"

#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Passes the option from an allocation to its steps. srun forwards SLURM_* whatever --export says.
 */
#define INHERITED "SLURM_RANKSCOPE"

enum { VALUE_BYTES = 1 << 15 };

#pragma GCC visibility push(default)
SPANK_PLUGIN(rankscope, 1)
#pragma GCC visibility pop
#define EXPORTED __attribute__((visibility("default")))

/* Empty for the default file; NULL without the option. */
static char *output;

static int take_option(int value, const char *argument, int remote) {
    (void)value, (void)remote;
    free(output);
    /* Slurm sends a missing argument to the nodes as this text. */
    output = strdup(argument && strcmp(argument, "(null)") != 0 ? argument : "");
    return ESPANK_SUCCESS;
}

EXPORTED int slurm_spank_init(spank_t spank, int count, char **arguments) {
    (void)count, (void)arguments;
    static struct spank_option option = {
        .name = "rankscope",
        .arginfo = "[FILE|off]",
        .usage = "Profile the MPI and CUDA work of each step with rankscope.",
        .has_arg = 2,
        .cb = take_option};
    spank_option_register(spank, &option);
    return ESPANK_SUCCESS;
}

/* A variable of the task, or in salloc of the command that it is about to run. */
static rs_status set(spank_t spank, const char *name, const char *value, bool replace) {
    bool done = spank_remote(spank) ? spank_setenv(spank, name, value, replace) == ESPANK_SUCCESS
                                    : setenv(name, value, replace) == 0;
    return done || !replace ? RS_OK : rs_fail("cannot set %s", name);
}

/* mpirun starts the ranks on its own node without Slurm. Its list of variables to export would
 * clash with a script's -x, so it is told to start ranks through `rankscope run`. */
static rs_status prepare_shell(spank_t spank, const char *file, bool is_asked_for) {
    char *command = rs_library_neighbour("../../bin/rankscope");
    char *agent = command ? rs_text_format("%s run --", command) : NULL;
    bool ok = agent && (!is_asked_for || set(spank, INHERITED, file, true) == RS_OK) &&
              set(spank, "OMPI_MCA_orte_fork_agent", agent, false) == RS_OK &&
              set(spank, "PRTE_MCA_odls_base_exec_agent", agent, false) == RS_OK;
    free(agent);
    free(command);
    return ok ? RS_OK : RS_FAILED;
}

static rs_status prepare(spank_t spank, const char *file, bool is_asked_for) {
    char others[VALUE_BYTES] = "";
    uint32_t step = SLURM_INTERACTIVE_STEP;
    if (spank_remote(spank) &&
        (spank_get_item(spank, S_JOB_STEPID, &step) != ESPANK_SUCCESS ||
         spank_getenv(spank, "LD_PRELOAD", others, sizeof others) == ESPANK_NOSPACE))
        return rs_fail("cannot read the step's id or its LD_PRELOAD");
    char *preload = rs_preload_list("..", others);
    rs_status status = preload ? RS_OK : RS_FAILED;
    if (status == RS_OK && *file)
        status = set(spank, "RANKSCOPE_OUTPUT", file, true);
    if (status == RS_OK)
        status = step > SLURM_MAX_NORMAL_STEP_ID ? prepare_shell(spank, file, is_asked_for)
                                                 : set(spank, "LD_PRELOAD", preload, true);
    free(preload);
    return status;
}

static bool is_set(spank_t spank, const char *name) {
    char value[VALUE_BYTES] = "";
    spank_getenv(spank, name, value, sizeof value);
    return *value;
}

/* A step inherits that from its batch script. */
static bool is_watched_by_site(spank_t spank) {
    char watch[sizeof RS_WATCH_BY_SITE] = "";
    spank_getenv(spank, RS_WATCH_VARIABLE, watch, sizeof watch);
    return strcmp(watch, RS_WATCH_BY_SITE) == 0;
}

/* Its arguments in plugstack.conf. A user who has chosen anything keeps that choice. */
static rs_status watch_by_default(spank_t spank, int count, char **arguments) {
    static const char *const settings[][2] = {{"output=", RS_SITE_PREFIX "OUTPUT"},
                                              {"on-alarm=", RS_SITE_PREFIX "ON_ALARM"},
                                              {"prometheus=", RS_SITE_PREFIX "PROMETHEUS"}};
    bool watches = false;
    for (int i = 0; i < count; i++)
        watches |= strcmp(arguments[i], "watch") == 0;
    if (!watches || is_set(spank, "RANKSCOPE_OFF") ||
        (!is_watched_by_site(spank) &&
         (is_set(spank, RS_WATCH_VARIABLE) || is_set(spank, "RANKSCOPE_OUTPUT"))))
        return RS_OK;
    for (int i = 0; i < count; i++)
        for (size_t j = 0; j < RS_COUNT_OF(settings); j++)
            if (rs_text_begins_with_any(arguments[i], settings[j], 1))
                (void)set(spank, settings[j][1], arguments[i] + strlen(settings[j][0]), true);
    return set(spank, RS_WATCH_VARIABLE, RS_WATCH_BY_SITE, true) == RS_OK
               ? prepare(spank, "", false)
               : RS_FAILED;
}

static rs_status obey(spank_t spank, const char *file) {
    if (spank_remote(spank) && is_watched_by_site(spank))
        spank_unsetenv(spank, RS_WATCH_VARIABLE);
    return strcmp(file, "off") == 0 ? set(spank, "RANKSCOPE_OFF", "1", true)
                                    : prepare(spank, file, true);
}

static int tell_of_failure(rs_status status) {
    if (status != RS_OK)
        slurm_error("rankscope: %s. The job runs unrecorded", rs_failure());
    return ESPANK_SUCCESS;
}

EXPORTED int slurm_spank_init_post_opt(spank_t spank, int count, char **arguments) {
    (void)count, (void)arguments;
    return tell_of_failure(spank_context() == S_CTX_ALLOCATOR && output ? obey(spank, output)
                                                                        : RS_OK);
}

EXPORTED int slurm_spank_task_init(spank_t spank, int count, char **arguments) {
    char inherited[VALUE_BYTES];
    bool inherits = spank_getenv(spank, INHERITED, inherited, sizeof inherited) == ESPANK_SUCCESS;
    const char *file = inherits && !(output && *output) ? inherited : output;
    return tell_of_failure(file ? obey(spank, file) : watch_by_default(spank, count, arguments));
}
