/* `rankscope whatif` */

#include "analysis/render/whatif_text.h"
#include "analysis/support/progress.h"
#include "cli/analysis_options.h"

#include <ctype.h>
#include <string.h>

#define MOST_FACTOR 1e6

static void help(void) {
    puts("Usage: rankscope whatif FILE [--balance [NAME]] [--scale NAME=FACTOR] "
         "[--ideal-network]\n\n"
         "Replays the run with a change, and predicts its length. Changes can be combined.\n\n"
         "  --balance [NAME]      spread this kernel, or all kernels and host code, evenly\n"
         "  --scale NAME=FACTOR   multiply this kernel's time on every rank; may be repeated\n"
         "  --ideal-network       let messages and collectives take no time\n" RS_ANALYSIS_HELP
         "Example:\n  rankscope whatif job.h5 --scale react=0.5");
}

/* In place. */
static char *trimmed(char *text) {
    for (size_t length = strlen(text); length && isspace((unsigned char)text[length - 1]); length--)
        text[length - 1] = '\0';
    return text + strspn(text, " \t");
}

/* A C++ name may hold an = of its own. */
static struct rs_kernel_scale read_scale(char *text) {
    char *equals = strrchr(text, '='), *end = NULL;
    double factor = equals ? strtod(equals + 1, &end) : -1;
    const char *unit = end ? trimmed(end) : "";
    factor /= strcmp(unit, "%") == 0 ? 100 : 1;
    if (!equals || equals == text || end == equals + 1 || !(factor >= 0 && factor <= MOST_FACTOR) ||
        (*unit && strcmp(unit, "%") != 0 && strcmp(unit, "x") != 0))
        rs_usage_error(
            &rs_subcommand_whatif,
            "--scale: '%s' is not a kernel and a factor from 0 to %.0f, such as solve=0.5", text,
            MOST_FACTOR);
    *equals = '\0';
    return (struct rs_kernel_scale){trimmed(text), factor};
}

static rs_status answer(const struct rs_analysis_options *analysis, const struct rs_input *input,
                        const struct rs_question *question) {
    struct rs_report report;
    int64_t saved_ns = 0;
    bool *balanced = rs_balanced_kernels(&input->trace, question);
    rs_status status = rs_report_begin(&input->trace, &analysis->team, &input->selection, &report);
    if (status == RS_OK)
        status = rs_team_agree(&analysis->team, rs_report_require_rows(&report));
    struct rs_diagnosis_input parts = rs_diagnosis_input_of(&report);
    if (status == RS_OK)
        status = rs_predict(&parts, question, balanced, &saved_ns);
    rs_progress_end();
    if (status == RS_OK && analysis->team.rank == 0)
        status = rs_whatif_print(&report, question, saved_ns, analysis->json, stdout);
    free(balanced);
    rs_report_free(&report);
    return status;
}

static int run(int argc, char **argv) {
    static const struct option options[] = {{"balance", optional_argument, NULL, 'b'},
                                            {"scale", required_argument, NULL, 's'},
                                            {"ideal-network", no_argument, NULL, 'i'},
                                            RS_ANALYSIS_OPTIONS};
    struct rs_analysis_options analysis = rs_analysis_options_of(&rs_subcommand_whatif);
    struct rs_question question = {0};
    char *after_balance = NULL;
    for (int code;
         (code = rs_next_option(&rs_subcommand_whatif, argc, argv, ":h", options)) != -1;) {
        if (code == 'b' && question.balance)
            rs_usage_error(&rs_subcommand_whatif,
                           "--balance is given twice; without a name it balances everything");
        if (code == 'b') {
            question.balance = true;
            question.balanced_kernel = optarg ? trimmed(optarg) : NULL;
            after_balance = optarg ? NULL : argv[optind];
        }
        if (code == 's' && optarg)
            RS_PUSH(&question.scales, read_scale(optarg));
        question.ideal_network |= code == 'i';
        rs_analysis_option(&analysis, code);
    }
    /* The word after --balance is a kernel's name unless it is the only file. */
    if (after_balance && argc - optind == 2 &&
        (argv[optind] == after_balance || argv[optind + 1] == after_balance)) {
        question.balanced_kernel = trimmed(after_balance);
        argv[optind + 1] = argv[optind + (argv[optind] == after_balance)];
        optind++;
    }
    const char *path = rs_file_argument(&rs_subcommand_whatif, argc, argv);

    struct rs_input input;
    (void)rs_analysis_start(&analysis); /* it writes no file */
    rs_status status = rs_input_open(&analysis, path, &input);
    if (status == RS_OK)
        status = answer(&analysis, &input, &question);
    rs_input_close(&input);
    rs_vector_free(&question.scales);
    return rs_analysis_end(&analysis, status);
}

const struct rs_subcommand rs_subcommand_whatif = {"whatif", "predict what a change would save",
                                                   help, run};
