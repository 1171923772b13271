/* `rankscope run` only turns its options into variables, adds the preload, and becomes the program.
 * So it records exactly what a plain LD_PRELOAD does, but can also say why that was nothing. */
#include "cli/observer.h"
#include "cli/subcommands.h"
#include "job/launcher.h"
#include "system/host_lock.h"
#include "system/options.h"
#include "system/path.h"
#include "system/preload_list.h"
#include "system/timed_call.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* getopt's codes for options without a letter begin here. The exit statuses are the shell's. */
enum { FIRST_CODE = 256, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

#define OUTPUT_TIMEOUT_NS (2 * RS_SECOND)

static void help(void) {
    puts("Usage: [mpirun ... | srun ...] rankscope run [OPTIONS] [--] PROGRAM [ARGUMENTS]\n\n"
         "Runs the program with rankscope preloaded, and exits with the program's status.\n"
         "Each option can also be set by its variable. RANKSCOPE_OFF=1 turns rankscope off.\n");
    for (const struct rs_option *option = rs_option_table;
         option < rs_option_table + RS_OPTION_COUNT; option++) {
        fputs("  ", stdout);
        if (option->letter)
            printf("-%c, ", option->letter);
        printf("--%s%s%s  (%s%s)\n      %s\n", option->flag, option->value_name ? " " : "",
               option->value_name ? option->value_name : "", option->variable,
               option->value_name ? "" : "=1", option->help);
    }
    puts("\nExample:\n  mpirun -n 8 rankscope run -o job.h5 -- ./app --steps 100");
}

static int code_of(int index) {
    return rs_option_table[index].letter ? rs_option_table[index].letter : FIRST_CODE + index;
}

static void apply(const struct rs_option *option, const char *value) {
    struct rs_options unused;
    if (rs_is_watched_by_site())
        unsetenv(RS_WATCH_VARIABLE);
    if (!*value)
        rs_usage_error(&rs_subcommand_run, "--%s needs a value", option->flag);
    if (option->parse(value, &unused) != RS_OK)
        rs_usage_error(&rs_subcommand_run, "--%s: %s", option->flag, rs_failure());
    setenv(option->variable, value, 1);
}

static void read_options(int argc, char **argv) {
    struct option options[RS_OPTION_COUNT + 2] = {{"help", no_argument, NULL, 'h'}};
    for (int i = 0; i < RS_OPTION_COUNT; i++)
        options[i + 1] = (struct option){
            rs_option_table[i].flag,
            rs_option_table[i].value_name ? required_argument : no_argument, NULL, code_of(i)};
    for (int code; (code = rs_next_option(&rs_subcommand_run, argc, argv, "+:ho:", options)) != -1;)
        for (int i = 0; i < RS_OPTION_COUNT; i++)
            if (code == code_of(i))
                apply(&rs_option_table[i], optarg ? optarg : "1");
}

/* The program may be a script that changes its folder before it starts the real one. A site's
 * default does not become the user's choice. */
static void make_absolute(const char *variable, const char *path, char *(*convert)(const char *)) {
    char *absolute = path && getenv(variable) ? convert(path) : NULL;
    if (absolute)
        setenv(variable, absolute, 1);
    free(absolute);
}

static rs_status add_preload(void) {
    char *list = rs_preload_list("../lib", getenv("LD_PRELOAD"));
    if (list)
        setenv("LD_PRELOAD", list, 1);
    free(list);
    return list ? RS_OK : RS_FAILED;
}

static rs_status check_output(void *path) {
    return rs_path_check_output(path);
}

static rs_status prepare(const char *program, const struct rs_options *options) {
    char *output = options->output ? rs_pattern_absolute(options->output) : NULL;
    /* Of a disk that does not answer, the job will tell; and of a site's folder. */
    if (output && getenv("RANKSCOPE_OUTPUT") &&
        rs_timed_call(check_output, (char *)options->output, strlen(options->output) + 1,
                      OUTPUT_TIMEOUT_NS) != RS_OK &&
        !rs_timed_call_is_overdue())
        rs_usage_error(&rs_subcommand_run, "--output: %s", rs_failure());
    make_absolute("RANKSCOPE_OUTPUT", options->output, rs_pattern_absolute);
    make_absolute("RANKSCOPE_SPOOL", options->spool, rs_path_absolute);
    make_absolute("RANKSCOPE_CUPTI", options->cupti, rs_path_absolute);
    make_absolute("RANKSCOPE_PROMETHEUS", options->prometheus, rs_pattern_absolute);
    if (options->on_alarm && strchr(options->on_alarm, '/'))
        make_absolute("RANKSCOPE_ON_ALARM", options->on_alarm, rs_path_absolute);
    unsetenv(RS_PROCESS_TREE_VARIABLE);
    char now[24];
    snprintf(now, sizeof now, "%lld", (long long)rs_clock_ns(CLOCK_REALTIME));
    setenv(RS_LAUNCH_VARIABLE, now, false);
    rs_status status = add_preload();
    if (status == RS_OK)
        rs_observer_start(program, output);
    free(output);
    return status;
}

static int run(int argc, char **argv) {
    read_options(argc, argv);
    struct rs_options options;
    bool is_off = rs_options_turn_off();
    if (!is_off && rs_options_from_environment(&options) != RS_OK)
        rs_usage_error(&rs_subcommand_run, "%s", rs_failure());
    if (optind == argc)
        rs_usage_error(&rs_subcommand_run, "run needs a program");
    if (!is_off && prepare(argv[optind], &options) != RS_OK)
        return rs_exit_status(RS_FAILED);

    if (is_off && rs_launcher_rank() == 0)
        rs_message("nothing is recorded: RANKSCOPE_OFF is set");
    execvp(argv[optind], argv + optind);
    /* mpirun also finds a program in the current folder, so a line that works without us must. */
    if (errno == ENOENT && !strchr(argv[optind], '/') && rs_launcher_is_mpirun())
        execv(argv[optind], argv + optind);
    int error = errno;
    rs_host_lock_notify(RS_OBSERVER_VARIABLE, getenv(RS_OBSERVER_VARIABLE));
    rs_message("cannot run %s: %s", argv[optind], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

const struct rs_subcommand rs_subcommand_run = {"run", "record a program, under mpirun or srun",
                                                help, run};
