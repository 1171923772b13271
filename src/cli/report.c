/* `rankscope report` */
#include "analysis/page/page.h"
#include "analysis/render/json_values.h"
#include "analysis/render/text.h"
#include "analysis/support/progress.h"
#include "cli/analysis_options.h"

static void help(void) {
    puts("Usage: rankscope report FILE [OPTIONS]\n\n"
         "Says which rank holds the others up, why, and what that costs; tables "
         "follow.\n\n" RS_HTML_HELP "  --all-pairs           with --json: every pair of ranks and "
         "of nodes with traffic\n" RS_ANALYSIS_HELP
         "Example:\n  rankscope report job.h5 --html job.html");
}

static int run(int argc, char **argv) {
    static const struct option options[] = {
        {"all-pairs", no_argument, NULL, 'a'}, RS_HTML_OPTION, RS_ANALYSIS_OPTIONS};
    struct rs_analysis_options analysis = rs_analysis_options_of(&rs_subcommand_report);
    bool all_pairs = false;
    for (int code;
         (code = rs_next_option(&rs_subcommand_report, argc, argv, ":h", options)) != -1;) {
        all_pairs |= code == 'a';
        rs_analysis_option(&analysis, code);
    }
    if (all_pairs && (!analysis.json || analysis.output.path))
        rs_usage_error(&rs_subcommand_report, "--all-pairs goes with --json, and not with --html");
    const char *path = rs_file_argument(&rs_subcommand_report, argc, argv);

    struct rs_input input;
    struct rs_report report = {0};
    if (rs_analysis_start(&analysis) != RS_OK)
        return rs_analysis_end(&analysis, RS_FAILED);
    rs_status status = rs_input_open(&analysis, path, &input);
    input.selection.with_all_pairs = all_pairs;
    if (status == RS_OK)
        status = rs_input_report(&analysis, &input, true, &report);
    rs_progress_end();
    if (status == RS_OK && analysis.output.file)
        rs_page_print_report(&report, analysis.output.file);
    if (rs_close_picture(&analysis, &status))
        (analysis.json ? rs_report_print_json : rs_report_print_text)(&report, stdout);
    rs_report_free(&report);
    rs_input_close(&input);
    return rs_analysis_end(&analysis, status);
}

const struct rs_subcommand rs_subcommand_report = {"report", "say which rank holds the others up",
                                                   help, run};
