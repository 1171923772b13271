/* The `rankscope` command: picks the subcommand, and handles wrong usage alike for all. */
#include "base/numbers.h"
#include "base/text.h"
#include "cli/subcommands.h"
#include "format/spool.h"
#include "job/launcher.h"
#include "store/hdf5/calls.h"
#include "store/read/reader.h"
#include "system/libraries.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct rs_subcommand *const subcommands[] = {
    &rs_subcommand_run,     &rs_subcommand_report, &rs_subcommand_whatif,  &rs_subcommand_diff,
    &rs_subcommand_scaling, &rs_subcommand_import, &rs_subcommand_export,  &rs_subcommand_ctl,
    &rs_subcommand_metrics, &rs_subcommand_check,  &rs_subcommand_recover, &rs_subcommand_doctor,
    &rs_subcommand_fleet,   &rs_subcommand_watcher};

void rs_usage_error(const struct rs_subcommand *subcommand, const char *format, ...) {
    char text[RS_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* Every rank says it: the launcher kills the others as soon as the first has exited. */
    rs_message("%s; see: rankscope %s%s--help", text, subcommand ? subcommand->name : "",
               subcommand ? " " : "");
    exit(RS_EXIT_USAGE);
}

int rs_next_option(const struct rs_subcommand *subcommand, int argc, char **argv,
                   const char *letters, const struct option *options) {
    int word = optind; /* which stays where it is inside a group of letters */
    int option = getopt_long(argc, argv, letters, options, NULL);
    if (option == 'h') {
        subcommand->help();
        exit(rs_exit_status(RS_OK));
    }
    if (option == ':')
        rs_usage_error(subcommand, "%s needs a value", argv[optind - 1]);
    if (option == '?' && optind > word && strncmp(argv[optind - 1], "--", 2) == 0)
        rs_usage_error(subcommand, "%s option '%s'", optopt ? "no value goes with the" : "unknown",
                       argv[optind - 1]);
    if (option == '?')
        rs_usage_error(subcommand, "unknown option '-%c'", optopt);
    return option;
}

const char *rs_file_argument(const struct rs_subcommand *subcommand, int argc, char **argv) {
    if (optind == argc)
        rs_usage_error(subcommand, "%s needs a file", subcommand->name);
    if (optind + 1 < argc)
        rs_usage_error(subcommand, "%s takes one file, but '%s' follows it", subcommand->name,
                       argv[optind + 1]);
    return rs_trace_argument(argv[optind]);
}

/* After a kill, completing the file's name in a shell gives its spool's. */
const char *rs_trace_argument(char *argument) {
    char *ending = strrchr(argument, '.');
    if (ending && (!strcmp(ending, RS_SPOOL_ENDING) || !strcmp(ending, RS_SPOOL_ENDING "/")) &&
        ending > argument)
        *ending = '\0';
    return argument;
}

char *rs_family_file(const char *family, const char *name) {
    char *relative = rs_text_format("../lib/rankscope/%s/%s", family, name);
    char *path = relative ? rs_library_neighbour(relative) : NULL;
    free(relative);
    return path;
}

static char **command_line; /* as it was given */

/* Returns if this build has no command for that family. */
static void hand_over_to(const char *family) {
    char *path = command_line ? rs_family_file(family, "rankscope") : NULL;
    if (path)
        execv(path, command_line);
    free(path);
}

/* A task can start MPI only once, and would wait for all others. So one that a script has started
 * works alone: the script may have used MPI already, or run this on one rank only. */
struct rs_team rs_subcommand_team(void) {
    const char *family = rs_launcher_family();
    bool launched = family && strcmp(family, RS_FAMILY_NAME) == 0;
    if (family && !launched)
        hand_over_to(family);
    if (launched)
        MPI_Init(NULL, NULL);
    rs_hdf5_silence();
    return rs_team_of(launched ? MPI_COMM_WORLD : MPI_COMM_NULL);
}

int rs_team_exit_status(const struct rs_team *team, rs_status status) {
    int exit_status = team->rank == 0 ? rs_exit_status(status) : RS_EXIT_DONE;
    if (team->comm != MPI_COMM_NULL)
        MPI_Finalize();
    return exit_status;
}

int rs_exit_status(rs_status status) {
    if (status == RS_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = rs_fail("cannot write the output: %s", strerror(errno));
    if (status != RS_OK)
        rs_message("%s", rs_failure());
    return status == RS_OK ? RS_EXIT_DONE : RS_EXIT_FAILED;
}

static void print_help(void) {
    puts("rankscope says what holds an MPI or NCCL job up, why, and what a fix would save.\n\n"
         "Usage: rankscope COMMAND [OPTIONS]\n");
    for (size_t i = 0; i < RS_COUNT_OF(subcommands); i++)
        if (subcommands[i]->summary)
            printf("  %-9s %s\n", subcommands[i]->name, subcommands[i]->summary);
    puts("\nExample:\n"
         "  mpirun -n 8 rankscope run -o job.h5 -- ./app\n"
         "  rankscope report job.h5\n\n"
         "'rankscope COMMAND --help' says more; 'rankscope --version' gives the version.");
}

/* A limit on file size is an error like a full disk. Programs that we start would inherit that. */
static int run(const struct rs_subcommand *subcommand, int argc, char **argv) {
    if (subcommand != &rs_subcommand_run && subcommand != &rs_subcommand_doctor)
        signal(SIGXFSZ, SIG_IGN);
    return subcommand->run(argc, argv);
}

int main(int argc, char **argv) {
    command_line = calloc((size_t)argc + 1, sizeof *command_line);
    for (int i = 0; command_line && i < argc; i++)
        command_line[i] = strdup(argv[i]);
    if (argc < 2)
        rs_usage_error(NULL, "a command is needed");
    for (size_t i = 0; i < RS_COUNT_OF(subcommands); i++)
        if (strcmp(argv[1], subcommands[i]->name) == 0)
            return run(subcommands[i], argc - 1, argv + 1);
    if (strcmp(argv[1], "--version") == 0)
        puts("rankscope " RS_VERSION);
    else if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
        print_help();
    else
        rs_usage_error(NULL, "unknown command '%s'", argv[1]);
    return rs_exit_status(RS_OK);
}
