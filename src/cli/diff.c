/* `rankscope diff` */
#include "analysis/queries/diff.h"

#include "analysis/page/page.h"
#include "analysis/support/progress.h"
#include "cli/analysis_options.h"

static void help(void) {
    puts("Usage: rankscope diff BEFORE AFTER [OPTIONS]\n\n"
         "Compares two runs: their time, findings, efficiencies, waiting, kernels and MPI "
         "calls.\n\n" RS_HTML_HELP RS_ANALYSING_HELP
         "Example:\n  rankscope diff before.h5 after.h5");
}

static int run(int argc, char **argv) {
    static const struct option options[] = {RS_HTML_OPTION, RS_ANALYSING_OPTIONS};
    struct rs_analysing analysing = rs_analysing_of(&rs_command_diff);
    for (int code; (code = rs_next_option(&rs_command_diff, argc, argv, ":h", options)) != -1;)
        rs_analysing_option(&analysing, code);
    if (argc - optind != 2)
        rs_usage_error(&rs_command_diff, "diff needs two files, not %d", argc - optind);

    struct rs_subject subjects[2];
    struct rs_report reports[2] = {{0}};
    rs_status status = rs_analysing_start(&analysing);
    int opened = 0;
    for (; opened < 2 && status == RS_OK; opened++)
        status = rs_subject_open(&analysing, rs_trace_argument(argv[optind + opened]),
                                 &subjects[opened]);
    for (int i = 0; i < 2 && status == RS_OK; i++)
        status = rs_subject_report(&analysing, &subjects[i], &reports[i]);
    rs_progress_end();
    if (status == RS_OK && analysing.output.file) {
        rs_page_print_diff(&reports[0], &reports[1], analysing.output.file);
        status = rs_output_close(&analysing.output, status); /* before a closed pipe can end us */
    }
    bool prints = status == RS_OK && analysing.team.rank == 0 && analysing.output.file != stdout;
    if (prints && analysing.json)
        rs_json_print(rs_diff_json(&reports[0], &reports[1]), stdout);
    else if (prints)
        rs_diff_print_text(&reports[0], &reports[1], stdout);
    for (int i = 0; i < opened; i++) {
        rs_report_free(&reports[i]);
        rs_subject_close(&subjects[i]);
    }
    return rs_analysing_end(&analysing, status);
}

const struct rs_command rs_command_diff = {"diff", "compare two runs", help, run};
