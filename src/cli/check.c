/* `rankscope check` */
#include "store/read/check.h"
#include "analysis/trace/matching.h"
#include "cli/subcommands.h"
#include "store/hdf5/calls.h"

#include <inttypes.h>
#include <stdio.h>

static void help(void) {
    puts("Usage: rankscope check FILE\n\n"
         "Reads the whole file, verifies the format's invariants, and matches all messages and\n"
         "collectives. Exits with 1 if the file is damaged. Unmatched messages are only counted:\n"
         "they come from dropped records, or from the program itself.\n\n"
         "Example:\n  rankscope check job.h5");
}

static void print_summary(const struct rs_trace *trace, const struct rs_matching *matching) {
    printf("%s: ok, %s\n", trace->path, trace->complete ? "complete" : "incomplete");
    printf("  rows: %zu processes, %" PRId64 " MPI calls, %" PRId64 " kernels, %" PRId64
           " copies\n",
           trace->process_count, trace->row_count[rs_table_mpi], trace->row_count[rs_table_kernels],
           trace->row_count[rs_table_copies]);
    printf("  matched: %" PRId64 " messages, %" PRId64 " collectives\n", matching->messages,
           matching->collectives);
    printf("  unmatched: %" PRId64 " sends, %" PRId64 " receives, %" PRId64 " collectives, %" PRId64
           " unnumbered\n",
           matching->lone_sends, matching->lone_receives, matching->partial_collectives,
           matching->unnumbered);
    printf("  received before they were sent: %" PRId64 "\n", matching->early);
}

static int run(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    rs_next_option(&rs_subcommand_check, argc, argv, ":h", options);
    const char *path = rs_file_argument(&rs_subcommand_check, argc, argv);

    struct rs_trace trace;
    struct rs_matching matching;
    rs_hdf5_silence();
    struct rs_team alone = rs_team_of(MPI_COMM_NULL);
    char *to_read = NULL;
    if (rs_recover_if_due(&alone, path, &to_read) != RS_OK) {
        free(to_read);
        return rs_exit_status(RS_FAILED);
    }
    rs_status status = rs_trace_open(to_read, &trace);
    if (status == RS_OK)
        status = rs_trace_check(&trace);
    if (status == RS_OK)
        status = rs_match(&trace, &matching);
    if (status == RS_OK)
        print_summary(&trace, &matching);
    rs_trace_close(&trace);
    free(to_read);
    return rs_exit_status(status);
}

const struct rs_subcommand rs_subcommand_check = {"check", "verify a file", help, run};
