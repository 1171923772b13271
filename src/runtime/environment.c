#include "runtime/environment.h"

#include "base/numbers.h"
#include "base/text.h"
#include "job/output_name.h"
#include "runtime/journal.h"
#include "system/helper.h"
#include "system/libraries.h"
#include "system/path.h"
#include "system/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define INJECTION "librankscope_cuda.so"

static struct rs_environment environment;
static pthread_once_t environment_once = PTHREAD_ONCE_INIT;

static const char *or_empty(const char *text) {
    return text ? text : "";
}

static const char *absolute(const char *path) {
    return path ? rs_path_absolute(path) : NULL;
}

static int64_t find_launch_ns(void) {
    const char *digits = getenv(RS_LAUNCH_VARIABLE);
    int64_t launch_ns = digits ? strtoll(digits, NULL, 10) : 0;
    if (!environment.tree.is_worker)
        return launch_ns ? launch_ns : rs_clock_ns(CLOCK_REALTIME);
    int64_t parent_ns = rs_process_start_ns(getppid());
    launch_ns = launch_ns ? launch_ns : environment.tree.origin_ns;
    return parent_ns ? RS_MIN(parent_ns, launch_ns) : launch_ns;
}

/* The watcher starts while the program may be changing its variables. Slurm's stay, for the sake of
 * the program that it runs on an alarm. */
static void prepare_watcher(struct rs_options *options) {
    RS_VECTOR(char *) variables = {0};
    bool is_whole = true;
    for (char **variable = environ; variable && *variable; variable++)
        if (rs_helper_inherits(*variable))
            is_whole &= rs_vector_push(&variables, strdup(*variable)) == RS_OK;
    environment.watchers_variables =
        is_whole && rs_vector_push(&variables, NULL) == RS_OK ? variables.items : NULL;
    if (options->on_alarm)
        options->on_alarm = strchr(options->on_alarm, '/') ? absolute(options->on_alarm)
                                                           : strdup(options->on_alarm);
    char *pattern = options->prometheus ? rs_pattern_absolute(options->prometheus) : NULL;
    options->prometheus = pattern ? rs_naming_expand(pattern, environment.tree.job, false) : NULL;
    free(pattern);
}

static void read_environment(void) {
    struct rs_options *options = &environment.options;
    /* A site's preload also reaches our own command. */
    environment.is_off =
        rs_options_turn_off() || strcmp(program_invocation_short_name, "rankscope") == 0;
    if (environment.is_off)
        return;
    if (rs_options_from_environment(options) != RS_OK)
        environment.option_error = rs_text_format("%s; using the default", rs_failure());
    else if (rs_options_check_names() != RS_OK)
        environment.option_error = rs_text_format("%s", rs_failure());
    environment.observer = getenv(RS_OBSERVER_VARIABLE);
    options->output = options->output ? rs_pattern_absolute(options->output) : NULL;
    options->spool = absolute(options->spool);
    options->cupti = absolute(options->cupti);
    const char **texts[] = {&options->trigger_range, &options->metrics, &options->metrics_kernels,
                            &options->comm_kernels, &environment.observer};
    for (size_t i = 0; i < RS_COUNT_OF(texts); i++) /* setproctitle overwrites the environment */
        *texts[i] = *texts[i] ? strdup(*texts[i]) : NULL;
    rs_process_tree_join(options->output, &environment.tree);
    if (options->watch)
        prepare_watcher(options);
    environment.launch_ns = find_launch_ns();
    environment.command = or_empty(rs_library_neighbour("../bin/rankscope"));
    environment.modules = or_empty(rs_library_neighbour("rankscope"));
}

/* Another library's constructor may reach MPI or CUDA before ours has run. */
const struct rs_environment *rs_environment(void) {
    pthread_once(&environment_once, read_environment);
    return &environment;
}

void rs_environment_offer_injection(void) {
    bool no_gpu = rs_environment()->options.no_gpu;
    char *injection = rs_library_neighbour(INJECTION);
    if (!injection) {
        rs_message("GPU work is not recorded: out of memory");
    } else if (access(injection, R_OK) == 0) {
        rs_library_setenv("NVTX_INJECTION64_PATH", injection, false);
        if (!no_gpu) {
            rs_library_setenv("CUDA_INJECTION64_PATH", injection, false);
            rs_library_setenv("NCCL_PROFILER_PLUGIN", injection, false);
        }
    }
    free(injection);
}

void *rs_environment_open_injection(void) {
    char *injection = rs_library_neighbour(INJECTION);
    void *library = injection ? dlopen(injection, RTLD_NOW) : NULL;
    free(injection);
    return library;
}

const char *rs_environment_other_injection(void) {
    static const char *const variables[] = {"CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"};
    for (size_t i = 0; i < RS_COUNT_OF(variables) && !environment.options.no_gpu; i++) {
        const char *path = getenv(variables[i]);
        if (!path || strcmp(basename(path), INJECTION) == 0)
            continue;
        /* Neither matters in a process that does not use it. */
        if (rs_library_is_loaded(i == 0 ? "libcuda.so.1" : path))
            return variables[i];
    }
    return NULL;
}

static int32_t journal_command_line(void) {
    FILE *arguments = fopen("/proc/self/cmdline", "re");
    if (!arguments)
        return 0;
    int32_t number = 0;
    rs_bytes line = {0};
    char *argument = NULL;
    size_t capacity = 0;
    while (getdelim(&argument, &capacity, '\0', arguments) > 0) {
        char *word = rs_text_shell_word(argument);
        if (word && rs_bytes_append(&line, word, strlen(word) + 1) == RS_OK)
            line.items[line.count - 1] = ' ';
        free(word);
    }
    if (line.count) {
        line.items[line.count - 1] = '\0';
        number = rs_journal_string((const char *)line.items);
        rs_journal_attribute(RS_COMMAND_ATTRIBUTE, (const char *)line.items);
    }
    rs_vector_free(&line);
    free(argument);
    fclose(arguments);
    return number;
}

int32_t rs_environment_journal(void) {
    static const struct {
        const char *attribute, *variable;
    } ids[] = {{"pmix_namespace", "PMIX_NAMESPACE"},
               {"slurm_job_id", "SLURM_JOB_ID"},
               {"slurm_step_id", "SLURM_STEP_ID"},
               {"slurm_array_job_id", "SLURM_ARRAY_JOB_ID"},
               {"slurm_array_task_id", "SLURM_ARRAY_TASK_ID"},
               {RS_SLURM_RESTARTS_ATTRIBUTE, "SLURM_RESTART_COUNT"},
               {RS_TORCHRUN_RESTARTS_ATTRIBUTE, "TORCHELASTIC_RESTART_COUNT"},
               {RS_OTHER_BATCH_ATTRIBUTE, "PBS_JOBID"},
               {RS_OTHER_BATCH_ATTRIBUTE, "LSB_JOBID"},
               {RS_JOB_NAME_ATTRIBUTE, "SLURM_JOB_NAME"},
               {"slurm_cluster", "SLURM_CLUSTER_NAME"},
               {"slurm_nodes", "SLURM_JOB_NODELIST"}};
    rs_journal_attribute("rankscope_version", RS_VERSION);
    for (size_t i = 0; i < RS_COUNT_OF(ids); i++)
        if (getenv(ids[i].variable))
            rs_journal_attribute(ids[i].attribute, getenv(ids[i].variable));
    const char *kind = getenv("ENVIRONMENT"), *array = getenv("SLURM_ARRAY_JOB_ID");
    if (kind && strcmp(kind, "BATCH") == 0 && getenv("SLURM_JOB_ID"))
        rs_journal_attribute(RS_BATCH_ATTRIBUTE, array ? array : getenv("SLURM_JOB_ID"));
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", (long long)environment.launch_ns);
    rs_journal_attribute(RS_LAUNCH_ATTRIBUTE, digits);
    return journal_command_line();
}
