/* `rankscope fleet` */
#include "analysis/queries/fleet.h"

#include "analysis/render/fleet_text.h"
#include "base/text.h"
#include "cli/analysis_options.h"

#include <fts.h>
#include <string.h>

static void help(void) {
    puts("Usage: rankscope fleet FOLDER_OR_FILE... [--json]\n\n"
         "Ranks the GPUs and nodes that were slow in several jobs, and lists nodes to exclude.\n"
         "Folders are searched for files that end in .h5.\n\n"
         "  --json  print everything as JSON\n\n"
         "Example:\n  rankscope fleet /scratch/traces");
}

static rs_status add_job(const char *path, struct rs_fleet *fleet) {
    struct rs_analysis_options analysis = rs_analysis_options_of(&rs_subcommand_fleet);
    struct rs_input input;
    struct rs_report report = {0};
    analysis.alone = true;
    rs_status status = rs_analysis_start(&analysis);
    if (rs_input_open(&analysis, path, &input) != RS_OK ||
        rs_input_report(&analysis, &input, true, &report) != RS_OK)
        status = RS_FAILED;
    if (status == RS_OK)
        rs_fleet_add(fleet, &report);
    rs_report_free(&report);
    rs_input_close(&input);
    return status;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool has_ending(const char *name, const char *ending) {
    const char *own = strrchr(name, '.');
    return own && strcmp(own, ending) == 0;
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
    FTS *walk = fts_open(argv + optind, FTS_COMFOLLOW | FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        rs_status status = RS_OK;
        if (entry->fts_errno)
            status = rs_fail("cannot read %s: %s", entry->fts_path, strerror(entry->fts_errno));
        else if (entry->fts_info == FTS_D && has_ending(entry->fts_name, ".spool"))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F &&
                 (!entry->fts_level || has_ending(entry->fts_name, ".h5")))
            status = add_job(entry->fts_path, &fleet);
        if (status != RS_OK) {
            rs_message("%s; it is left out", rs_failure());
            fleet.left_out++;
        }
    }
    if (walk)
        fts_close(walk);
    rs_fleet_rank(&fleet);
    rs_status status = fleet.jobs ? RS_OK : rs_fail("no trace was found there");
    if (status == RS_OK)
        (json ? rs_fleet_print_json : rs_fleet_print_text)(&fleet, stdout);
    rs_fleet_free(&fleet);
    return rs_exit_status(status);
}

const struct rs_subcommand rs_subcommand_fleet = {
    "fleet", "find the GPUs and nodes that are slow in several jobs", help, run};
