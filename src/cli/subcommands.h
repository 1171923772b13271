/* The subcommands of `rankscope`, a file each, and what they share. One thread. */
#pragma once

#include "base/spans.h"
#include "team/team.h"

#include <getopt.h>

enum { RS_EXIT_DONE = 0, RS_EXIT_FAILED = 1, RS_EXIT_USAGE = 2, RS_EXIT_SLOWER = 3 };

struct rs_subcommand {
    const char *name, *summary; /* without a summary, it is not for users */
    void (*help)(void);
    int (*run)(int argc, char **argv); /* argv[0] is the subcommand's name */
};

extern const struct rs_subcommand rs_subcommand_run, rs_subcommand_report, rs_subcommand_whatif,
    rs_subcommand_diff, rs_subcommand_check, rs_subcommand_recover, rs_subcommand_export,
    rs_subcommand_doctor, rs_subcommand_ctl, rs_subcommand_metrics, rs_subcommand_fleet,
    rs_subcommand_scaling, rs_subcommand_import, rs_subcommand_watcher;

/* Prints the message, and exits. */
_Noreturn void rs_usage_error(const struct rs_subcommand *subcommand, const char *format, ...)
    RS_PRINTF(2);

/* getopt_long that also handles --help and wrong options. `letters` must have "h", after a ":". */
int rs_next_option(const struct rs_subcommand *subcommand, int argc, char **argv,
                   const char *letters, const struct option *options);

/* The one argument that must follow the options. */
const char *rs_file_argument(const struct rs_subcommand *subcommand, int argc, char **argv);

/* A trace's name as the user typed it; changed in place. */
const char *rs_trace_argument(char *argument);

/* Options' values. A wrong one is a usage error. */
int64_t rs_count_argument(const struct rs_subcommand *subcommand, const char *flag,
                          const char *text, int64_t most);
int64_t rs_duration_argument(const struct rs_subcommand *subcommand, const char *flag,
                             const char *text);
/* Returns a share. It takes the next argument too, if that is the percent sign. */
double rs_percent_argument(const struct rs_subcommand *subcommand, const char *flag,
                           const char *text, int argc, char **argv);
struct rs_span rs_time_argument(const struct rs_subcommand *subcommand, const char *text);
/* Such as 0-3,8. Ranks past the job's are left to the caller. */
rs_spans rs_ranks_argument(const struct rs_subcommand *subcommand, const char *text);

/* Under a launcher, starts MPI, and returns all its processes; else this one alone. */
struct rs_team rs_subcommand_team(void);
/* Collective. If a job has certainly ended and left the file unwritten, builds it. `to_read` gets
 * the allocated path of the file, which is another where what lies at `path` must stay. */
rs_status rs_recover_if_due(const struct rs_team *team, const char *path, char **to_read);

/* Like rs_exit_status(), where the first process speaks for all. Ends MPI. */
int rs_team_exit_status(const struct rs_team *team, rs_status status);

/* Prints a failure, and returns the exit status. */
int rs_exit_status(rs_status status);

/* The allocated path of an installed file that is built for that family of MPI, or NULL. */
char *rs_family_file(const char *family, const char *name);
