/* `rankscope fleet` */
#include "analysis/queries/fleet.h"

#include "analysis/render/fleet_text.h"
#include "cli/analysis_options.h"
#include "format/spool.h"

#include <fts.h>
#include <string.h>

static void help(void) {
    puts("Usage: rankscope fleet FOLDER_OR_FILE... [--json]\n\n"
         "Ranks the GPUs and nodes that were slow in several jobs, and lists nodes to exclude.\n"
         "Folders are searched for files that end in .h5.\n\n"
         "  --json  print everything as JSON\n\n"
         "Example:\n  rankscope fleet /scratch/traces");
}

static void leave_out(struct rs_fleet *fleet) {
    rs_message("%s; it is left out", rs_failure());
    fleet->left_out++;
}

/* A snapshot lacks its job's later troubles. So it goes into `snapshots`, if that is given, to be
 * added after the job's own file. */
static void add_job(const char *path, rs_lines *snapshots, struct rs_fleet *fleet) {
    struct rs_analysis_options analysis = rs_analysis_options_of(&rs_subcommand_fleet);
    struct rs_input input;
    struct rs_report report = {0};
    analysis.alone = true;
    (void)rs_analysis_start(&analysis); /* it writes no file */
    rs_status status = rs_input_open(&analysis, path, &input);
    if (status == RS_OK && snapshots && input.trace.is_snapshot)
        RS_PUSH(snapshots, rs_non_null(strdup(path)));
    else if (status != RS_OK || rs_input_report(&analysis, &input, true, &report) != RS_OK ||
             rs_fleet_add(fleet, &report) != RS_OK)
        leave_out(fleet);
    rs_report_free(&report);
    rs_input_close(&input);
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool has_ending(const char *name, const char *ending) {
    const char *own = strrchr(name, '.');
    return own && strcmp(own, ending) == 0;
}

static void add_jobs(char **paths, struct rs_fleet *fleet) {
    rs_lines snapshots = {0};
    FTS *walk = fts_open(paths, FTS_COMFOLLOW | FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_errno) {
            rs_failure_set("cannot read %s: %s", entry->fts_path, strerror(entry->fts_errno));
            leave_out(fleet);
        } else if (entry->fts_info == FTS_D && has_ending(entry->fts_name, RS_SPOOL_ENDING)) {
            fts_set(walk, entry, FTS_SKIP);
        } else if ((entry->fts_info == FTS_F || entry->fts_info == FTS_SL) &&
                   (!entry->fts_level || has_ending(entry->fts_name, ".h5"))) {
            add_job(entry->fts_path, &snapshots, fleet);
        }
    }
    if (walk)
        fts_close(walk);
    RS_VECTOR_EACH (path, &snapshots)
        add_job(*path, NULL, fleet);
    rs_lines_free(&snapshots);
}

static int run(int argc, char **argv) {
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'}, {"json", no_argument, NULL, 'j'}, {0}};
    bool json = false;
    while (rs_next_option(&rs_subcommand_fleet, argc, argv, ":h", options) != -1)
        json = true;
    if (optind == argc)
        rs_usage_error(&rs_subcommand_fleet, "fleet needs folders or files");
    struct rs_fleet fleet = {0};
    add_jobs(argv + optind, &fleet);
    rs_fleet_rank(&fleet);
    rs_status status = fleet.jobs ? RS_OK : rs_fail("no trace was found there");
    if (status == RS_OK)
        (json ? rs_fleet_print_json : rs_fleet_print_text)(&fleet, stdout);
    rs_fleet_free(&fleet);
    return rs_exit_status(status);
}

const struct rs_subcommand rs_subcommand_fleet = {
    "fleet", "find the GPUs and nodes that are slow in several jobs", help, run};
