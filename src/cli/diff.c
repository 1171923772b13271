/* `rankscope diff` */
#include "analysis/page/page.h"
#include "analysis/render/diff_text.h"
#include "analysis/render/slowdown_text.h"
#include "analysis/support/progress.h"
#include "cli/analysis_options.h"

static void help(void) {
    puts("Usage: rankscope diff BEFORE AFTER [OPTIONS]\n\n"
         "Compares two runs: their time, findings, efficiencies, waiting, kernels and MPI "
         "calls.\n\n"
         "  --fail-above PERCENT  exit with 3 if a step has become slower by more than this and\n"
         "                        than its noise, and with 1 if the runs cannot be "
         "compared\n" RS_HTML_HELP RS_ANALYSIS_HELP
         "Example:\n  rankscope diff before.h5 after.h5 --fail-above 5%");
}

/* The verdict goes to the standard error too, since a CI may send the output to a file. */
static int end_with_verdict(struct rs_analysis_options *analysis, rs_status status,
                            enum rs_slowdown_verdict verdict, const char *sentence) {
    if (status == RS_OK && verdict == RS_NOT_COMPARABLE) {
        fflush(stdout);
        status = rs_fail("%s", sentence);
    }
    int exit_status = rs_analysis_end(analysis, status);
    if (exit_status != RS_EXIT_DONE || verdict != RS_SLOWER)
        return exit_status;
    rs_message("%s", sentence);
    return RS_EXIT_SLOWER;
}

static int run(int argc, char **argv) {
    static const struct option options[] = {
        {"fail-above", required_argument, NULL, 'f'}, RS_HTML_OPTION, RS_ANALYSIS_OPTIONS};
    double limit = -1;
    struct rs_analysis_options analysis = rs_analysis_options_of(&rs_subcommand_diff);
    for (int code; (code = rs_next_option(&rs_subcommand_diff, argc, argv, ":h", options)) != -1;) {
        rs_analysis_option(&analysis, code);
        if (code == 'f')
            limit = rs_percent_argument(&rs_subcommand_diff, "--fail-above", optarg, argc, argv);
    }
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
    struct rs_diff diff =
        status == RS_OK ? rs_diff_of(&reports[0], &reports[1]) : (struct rs_diff){0};
    if (status == RS_OK && limit >= 0 && analysis.team.rank == 0)
        status = rs_judge_slowdown(&reports[0], &reports[1], diff.loops, limit, &diff.slowdown);
    if (status == RS_OK && analysis.output.file)
        rs_page_print_diff(&diff, analysis.output.file);
    if (rs_close_picture(&analysis, &status))
        (analysis.json ? rs_diff_print_json : rs_diff_print_text)(&diff, stdout);
    enum rs_slowdown_verdict verdict = diff.slowdown.verdict;
    struct rs_phrase sentence = rs_phrase_verdict(&diff.slowdown);
    rs_diff_free(&diff);
    for (int i = 0; i < opened; i++) {
        rs_report_free(&reports[i]);
        rs_input_close(&inputs[i]);
    }
    return end_with_verdict(&analysis, status, verdict, sentence.text);
}

const struct rs_subcommand rs_subcommand_diff = {"diff", "compare two runs", help, run};
