#include "system/options.h"

#include "base/numbers.h"
#include "base/quantities.h"
#include "base/text.h"
#include "system/path.h"

#include <ctype.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define DEFAULT_BUFFER_BYTES (40 * RS_MIB)
#define DEFAULT_SPOOL_BYTES (4 * RS_GIB)
#define DEFAULT_WRITE_BUDGET_NS (30 * RS_SECOND)
#define DEFAULT_SAMPLE_INTERVAL_NS (10 * RS_MS)
#define DEFAULT_WATCH_INTERVAL_NS (5 * RS_SECOND)
#define WATCH_BUFFER_BYTES (16 * RS_MIB)
#define WATCH_SPOOL_BYTES (64 * RS_MIB)
#define OFF_VARIABLE "RANKSCOPE_OFF"
#define MOST_LAUNCHES INT64_C(1000000000000)

static rs_status parse_choice(const char *value, const char *no, const char *yes, bool *choice) {
    if (strcasecmp(value, no) != 0 && strcasecmp(value, yes) != 0)
        return rs_fail("'%s' is neither '%s' nor '%s'", value, no, yes);
    *choice = strcasecmp(value, yes) == 0;
    return RS_OK;
}

static rs_status parse_switch(const char *value, bool *on) {
    static const char *const no_then_yes[] = {"0", "1", "no", "yes", "false", "true", "off", "on"};
    for (size_t i = 0; i < RS_COUNT_OF(no_then_yes); i++) {
        if (strcasecmp(value, no_then_yes[i]) == 0) {
            *on = i % 2;
            return RS_OK;
        }
    }
    return rs_fail("'%s' is neither 0 nor 1", value);
}

static rs_status parse_trigger(const char *value, struct rs_options *options) {
    static const char *const names[] = {[RS_TRIGGER_NONE] = "none",
                                        [RS_TRIGGER_MPI] = "mpi",
                                        [RS_TRIGGER_CUDA] = "cuda",
                                        [RS_TRIGGER_CTL] = "ctl"};
    static const char prefix[] = "nvtx:";
    if (strncasecmp(value, prefix, strlen(prefix)) == 0 && value[strlen(prefix)]) {
        options->trigger = RS_TRIGGER_NVTX;
        options->trigger_range = value + strlen(prefix);
        return RS_OK;
    }
    for (enum rs_trigger trigger = RS_TRIGGER_NONE; trigger < RS_COUNT_OF(names); trigger++) {
        if (strcasecmp(value, names[trigger]) == 0) {
            options->trigger = trigger;
            return RS_OK;
        }
    }
    return rs_fail("'%s' is none of nvtx:NAME, cuda, mpi, ctl and none", value);
}

static rs_status parse_text(const char *value, const char **text) {
    *text = value;
    return RS_OK;
}

static rs_status parse_pattern(const char *value, const char **pattern) {
    regex_t compiled;
    if (rs_parse_pattern(value, &compiled) != RS_OK)
        return RS_FAILED;
    regfree(&compiled);
    return parse_text(value, pattern);
}

/* parse_NAME(value, options) is the expression. */
#define PARSER(name, ...) \
    static rs_status parse_##name(const char *value, struct rs_options *options) { \
        return __VA_ARGS__; \
    }
/* Any other disk may have stalled, so there the spool's creation finds that out. */
PARSER(output, strncmp(value, "/dev/", strlen("/dev/")) == 0 && rs_path_check_output(value) != RS_OK
                   ? RS_FAILED
                   : parse_text(value, &options->output))
PARSER(spool, parse_text(value, &options->spool))
PARSER(cupti, parse_text(value, &options->cupti))
PARSER(clock, parse_choice(value, "auto", "monotonic", &options->monotonic_clock))
PARSER(write, parse_choice(value, "now", "later", &options->write_later))
PARSER(write_budget, rs_parse_duration(value, RS_MS, &options->write_budget_ns))
PARSER(no_gpu, parse_switch(value, &options->no_gpu))
PARSER(no_stacks, parse_switch(value, &options->no_stacks))
PARSER(buffer,
       rs_parse_size(value, 256 * RS_KIB, 64 * RS_GIB, "256KiB and 64GiB", &options->buffer_bytes))
PARSER(max_size,
       rs_parse_size(value, RS_MIB, 1024 * RS_GIB, "1MiB and 1TiB", &options->spool_bytes))
PARSER(watch, parse_switch(strcasecmp(value, RS_WATCH_BY_SITE) == 0 ? "1" : value, &options->watch))
PARSER(watch_interval, rs_parse_duration(value, 100 * RS_MS, &options->watch_interval_ns))
PARSER(on_alarm, parse_text(value, &options->on_alarm))
PARSER(prometheus, parse_text(value, &options->prometheus))
PARSER(delay, rs_parse_duration(value, 0, &options->delay_ns))
PARSER(duration, rs_parse_duration(value, RS_MS, &options->duration_ns))
PARSER(every, rs_parse_duration(value, RS_MS, &options->every_ns))
PARSER(skip_launches, rs_parse_count(value, 0, MOST_LAUNCHES, &options->skip_launches))
PARSER(metrics, parse_text(value, &options->metrics))
PARSER(metrics_kernels, parse_pattern(value, &options->metrics_kernels))
PARSER(metrics_limit, rs_parse_count(value, 1, MOST_LAUNCHES, &options->metrics_limit))
PARSER(comm_kernels, parse_pattern(value, &options->comm_kernels))
PARSER(sample_metrics, parse_switch(value, &options->sample_metrics))
PARSER(sample_interval, rs_parse_duration(value, 100 * RS_US, &options->sample_interval_ns))
PARSER(pc_sampling, parse_switch(value, &options->pc_sampling))

const struct rs_option rs_option_table[RS_OPTION_COUNT] = {
    {"output", 'o', "RANKSCOPE_OUTPUT", "FILE",
     "the file; %j is the Slurm job, %s its step, %i this launch (default: rankscope-%i.h5)",
     parse_output},
    {"spool", 0, "RANKSCOPE_SPOOL", "DIR",
     "keep the running job's data here, not beside the output", parse_spool},
    {"write", 0, "RANKSCOPE_WRITE", "now|later",
     "later: leave the spool for 'rankscope recover' (default: now)", parse_write},
    {"write-budget", 0, "RANKSCOPE_WRITE_BUDGET", "TIME",
     "the longest that the job's end waits for the file; then the spool stays (default: 30s)",
     parse_write_budget},
    {"buffer", 0, "RANKSCOPE_BUFFER", "SIZE",
     "a process's memory for records not yet spooled (default: 40MiB)", parse_buffer},
    {"max-size", 0, "RANKSCOPE_MAX_SIZE", "SIZE",
     "the cap on each process's spool, which keeps the newest data (default: 4GiB, or less on a "
     "small disk)",
     parse_max_size},
    {"clock", 0, "RANKSCOPE_CLOCK", "auto|monotonic",
     "monotonic: never use the CPU's counter (default: auto)", parse_clock},
    {"cupti", 0, "RANKSCOPE_CUPTI", "PATH",
     "the CUPTI library to load if the program has none loaded", parse_cupti},
    {"no-gpu", 0, "RANKSCOPE_NO_GPU", NULL, "record no GPU work; leave CUPTI and NCCL alone",
     parse_no_gpu},
    {"no-stacks", 0, "RANKSCOPE_NO_STACKS", NULL, "do not sample the stacks of host code",
     parse_no_stacks},
    {"watch", 0, RS_WATCH_VARIABLE, NULL,
     "keep only sums, for a job of any length, and raise an alarm when it is held up", parse_watch},
    {"watch-interval", 0, "RANKSCOPE_WATCH_INTERVAL", "TIME",
     "between those sums; an alarm takes four to six of them (default: 5s)", parse_watch_interval},
    {"on-alarm", 0, "RANKSCOPE_ON_ALARM", "PROGRAM",
     "run this for each alarm, which it gets as JSON on its standard input", parse_on_alarm},
    {"prometheus", 0, "RANKSCOPE_PROMETHEUS", "FILE",
     "keep the job's state in this file, for node_exporter's text collector", parse_prometheus},
    {"delay", 0, "RANKSCOPE_DELAY", "TIME", "record nothing before this, such as 30s", parse_delay},
    {"duration", 0, "RANKSCOPE_DURATION", "TIME", "close each window after this long, such as 2m",
     parse_duration},
    {"every", 0, "RANKSCOPE_EVERY", "TIME", "open a window of --duration this often, on all ranks",
     parse_every},
    {"skip-launches", 0, "RANKSCOPE_SKIP_LAUNCHES", "N",
     "record nothing until the process has launched N kernels or graphs", parse_skip_launches},
    {"trigger", 0, "RANKSCOPE_TRIGGER", "nvtx:NAME|cuda|mpi|ctl|none",
     "wait for that NVTX range, cudaProfilerStart, MPI_Pcontrol(1) or 'rankscope ctl'",
     parse_trigger},
    {"metrics", 0, "RANKSCOPE_METRICS", "LIST",
     "hardware counters per kernel: presets and names from 'rankscope metrics'", parse_metrics},
    {"metrics-kernels", 0, "RANKSCOPE_METRICS_KERNELS", "REGEX",
     "measure only the kernels whose symbols match", parse_metrics_kernels},
    {"metrics-limit", 0, "RANKSCOPE_METRICS_LIMIT", "N",
     "take each metric at most N times per kernel", parse_metrics_limit},
    {"comm-kernels", 0, "RANKSCOPE_COMM_KERNELS", "REGEX",
     "kernels that wait for a peer, as NCCL's do; --metrics keeps clear of them",
     parse_comm_kernels},
    {"sample-metrics", 0, "RANKSCOPE_SAMPLE_METRICS", NULL,
     "sample SM activity and memory bandwidth over time", parse_sample_metrics},
    {"sample-interval", 0, "RANKSCOPE_SAMPLE_INTERVAL", "TIME",
     "between those samples (default: 10ms)", parse_sample_interval},
    {"pc-sampling", 0, "RANKSCOPE_PC_SAMPLING", NULL, "sample where kernels stall, and on what",
     parse_pc_sampling},
};

static const char *read_variable(const char *name) {
    char inherited[64];
    snprintf(inherited, sizeof inherited, RS_SPAWN_PREFIX "%s", name);
    return getenv(name) || !getenv("OMPI_PARENT_PORT") ? getenv(name) : getenv(inherited);
}

bool rs_is_watched_by_site(void) {
    const char *watch = read_variable(RS_WATCH_VARIABLE);
    return watch && strcmp(watch, RS_WATCH_BY_SITE) == 0;
}

static const char *value_of(const struct rs_option *option) {
    const char *value = read_variable(option->variable);
    if ((value && *value) || !rs_is_watched_by_site())
        return value;
    char of_site[64];
    snprintf(of_site, sizeof of_site, RS_SITE_PREFIX "%s", strchr(option->variable, '_') + 1);
    return read_variable(of_site);
}

/* What is in conflict is switched off. */
static rs_status check_together(struct rs_options *options) {
    rs_status status = RS_OK;
    int modes = (options->metrics != NULL) + options->sample_metrics + options->pc_sampling;
    if (modes > 1 || (modes && options->no_gpu)) {
        status = rs_fail("--metrics, --sample-metrics, --pc-sampling and --no-gpu exclude each "
                         "other: a GPU's counters serve one purpose at a time");
        options->metrics = NULL;
        options->sample_metrics = options->pc_sampling = false;
    } else if (!options->metrics && (options->metrics_kernels || options->metrics_limit)) {
        status = rs_fail("--metrics-kernels and --metrics-limit need --metrics");
    }
    if (options->no_gpu && (options->skip_launches || options->trigger == RS_TRIGGER_CUDA ||
                            options->trigger == RS_TRIGGER_NVTX)) {
        status = rs_fail("with --no-gpu, no launch, CUDA call or NVTX range can open a window");
        options->skip_launches = 0;
        options->trigger = RS_TRIGGER_UNSET;
    }
    if (!options->watch && (options->on_alarm || options->prometheus))
        status = rs_fail("--on-alarm and --prometheus need --watch");
    if (options->watch && options->metrics) {
        status = rs_fail("--metrics would distort all that --watch measures");
        options->metrics = NULL;
    }
    if (options->every_ns && (!options->duration_ns || options->duration_ns >= options->every_ns)) {
        status = rs_fail("--every needs a --duration that is shorter");
        options->every_ns = options->duration_ns = 0;
    }
    return status;
}

/* Under --watch, windows open only where an option or a command asks for them. */
static void complete(struct rs_options *options) {
    if (!options->buffer_bytes)
        options->buffer_bytes = options->watch ? WATCH_BUFFER_BYTES : DEFAULT_BUFFER_BYTES;
    if (!options->spool_bytes)
        options->spool_bytes = options->watch ? WATCH_SPOOL_BYTES : DEFAULT_SPOOL_BYTES;
    if (options->watch && !options->duration_ns && options->trigger <= RS_TRIGGER_NONE)
        options->trigger = RS_TRIGGER_CTL;
}

rs_status rs_options_from_environment(struct rs_options *options) {
    rs_status status = RS_OK;
    *options = (struct rs_options){.watch_interval_ns = DEFAULT_WATCH_INTERVAL_NS,
                                   .write_budget_ns = DEFAULT_WRITE_BUDGET_NS,
                                   .sample_interval_ns = DEFAULT_SAMPLE_INTERVAL_NS};
    for (size_t i = 0; i < RS_OPTION_COUNT; i++) {
        const struct rs_option *option = &rs_option_table[i];
        const char *value = value_of(option);
        if (value && *value && option->parse(value, options) != RS_OK)
            status = rs_fail("%s: %s", option->variable, rs_failure());
    }
    char first[RS_MESSAGE_BYTES];
    snprintf(first, sizeof first, "%s", rs_failure());
    rs_status together = check_together(options);
    complete(options);
    return status == RS_OK ? together : rs_fail("%s", first);
}

/* Whoever sets it to anything but a "no" wants rankscope out of the way. */
bool rs_options_turn_off(void) {
    const char *value = getenv(OFF_VARIABLE);
    bool is_off = value && *value;
    if (is_off)
        (void)parse_switch(value, &is_off);
    return is_off;
}

/* Levenshtein's, from the first `length` letters of `typed`. */
static size_t edit_distance(const char *typed, size_t length, const char *name) {
    size_t row[64], size = strlen(name);
    for (size_t j = 0; j <= size; j++)
        row[j] = j;
    for (size_t i = 0; i < length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= size; j++) {
            size_t replacing = diagonal + (toupper((unsigned char)typed[i]) != name[j - 1]);
            diagonal = row[j];
            row[j] = RS_MIN(replacing, RS_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[size];
}

/* The known variable that is spelt most like it. */
static const char *nearest_name(const char *typed, size_t length) {
    const char *nearest = OFF_VARIABLE;
    for (size_t i = 0; i < RS_OPTION_COUNT; i++)
        if (edit_distance(typed, length, rs_option_table[i].variable) <
            edit_distance(typed, length, nearest))
            nearest = rs_option_table[i].variable;
    return nearest;
}

rs_status rs_options_check_names(void) {
    enum { MOST_SLIPS = 3 };
    static const char prefix[] = "RANKSCOPE_";
    /* Ours, our scripts' and tests', and those that module systems set for any package. */
    static const char *const others[] = {RS_PROCESS_TREE_VARIABLE "=",
                                         RS_OBSERVER_VARIABLE "=",
                                         RS_LAUNCH_VARIABLE "=",
                                         RS_SITE_PREFIX,
                                         "RANKSCOPE_REPORT_SBATCH=",
                                         "RANKSCOPE_TEST_",
                                         "RANKSCOPE_ROOT=",
                                         "RANKSCOPE_HOME=",
                                         "RANKSCOPE_DIR=",
                                         "RANKSCOPE_PREFIX=",
                                         "RANKSCOPE_VERSION="};
    for (char **variable = environ; variable && *variable; variable++) {
        if (strncasecmp(*variable, prefix, strlen(prefix)) != 0 ||
            rs_text_begins_with_any(*variable, others, RS_COUNT_OF(others)))
            continue;
        size_t length = strcspn(*variable, "=");
        const char *nearest = nearest_name(*variable, length);
        if (strlen(nearest) == length && strncmp(nearest, *variable, length) == 0)
            continue;
        bool is_near = edit_distance(*variable, length, nearest) <= MOST_SLIPS;
        return rs_fail("%.*s is no variable of rankscope's, and is ignored; %s%s", (int)length,
                       *variable, is_near ? "the nearest is " : "'rankscope run --help' lists them",
                       is_near ? nearest : "");
    }
    return RS_OK;
}
