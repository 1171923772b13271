/* `rankscope diff` */
#include "analysis/page/page.h"
#include "analysis/render/diff_text.h"
#include "analysis/support/progress.h"
#include "cli/analysis_options.h"

static void help(void) {
    puts("Usage: rankscope diff BEFORE AFTER [OPTIONS]\n\n"
         "Compares two runs: their time, findings, efficiencies, waiting, kernels and MPI "
         "calls.\n\n" RS_HTML_HELP RS_ANALYSIS_HELP
         "Example:\n  rankscope diff before.h5 after.h5");
}

static int run(int argc, char **argv) {
    static const struct option options[] = {RS_HTML_OPTION, RS_ANALYSIS_OPTIONS};
    struct rs_analysis_options analysis = rs_analysis_options_of(&rs_subcommand_diff);
    for (int code; (code = rs_next_option(&rs_subcommand_diff, argc, argv, ":h", options)) != -1;)
        rs_analysis_option(&analysis, code);
    if (argc - optind != 2)
        rs_usage_error(&rs_subcommand_diff, "diff needs two files, not %d", argc - optind);

    struct rs_input inputs[2];
    struct rs_report reports[2] = {{0}};
    rs_status status = rs_analysis_start(&analysis);
    int opened = 0;
    for (; opened < 2 && status == RS_OK; opened++)
        status =
            rs_input_open(&analysis, rs_trace_argument(argv[optind + opened]), &inputs[opened]);
    for (int i = 0; i < 2 && status == RS_OK; i++)
        status = rs_input_report(&analysis, &inputs[i], false, &reports[i]);
    rs_progress_end();
    struct rs_diff diff = status == RS_OK && analysis.team.rank == 0
                              ? rs_diff_of(&reports[0], &reports[1])
                              : (struct rs_diff){0};
    if (status == RS_OK && analysis.output.file) {
        rs_page_print_diff(&diff, analysis.output.file);
        status = rs_output_close(&analysis.output, status); /* before a closed pipe can end us */
    }
    bool prints = status == RS_OK && analysis.team.rank == 0 && analysis.output.file != stdout;
    if (prints && analysis.json)
        rs_json_print(rs_diff_json(&diff), stdout);
    else if (prints)
        rs_diff_print_text(&diff, stdout);
    rs_diff_free(&diff);
    for (int i = 0; i < opened; i++) {
        rs_report_free(&reports[i]);
        rs_input_close(&inputs[i]);
    }
    return rs_analysis_end(&analysis, status);
}

const struct rs_subcommand rs_subcommand_diff = {"diff", "compare two runs", help, run};
