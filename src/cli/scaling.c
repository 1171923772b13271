/* `rankscope scaling` */
#include "analysis/render/scaling_words.h"
#include "analysis/support/progress.h"
#include "cli/analysis_options.h"

#include <malloc.h>

static void help(void) {
    puts("Usage: rankscope scaling FILE FILE... [OPTIONS]\n\n"
         "Compares runs of one program at several sizes, in any order: the speedup, POP's\n"
         "efficiencies, and the kernels and calls that stop scaling.\n\n"
         "  --strong              all runs solve the same problem (the default)\n"
         "  --weak                the problem grows in proportion to the size\n"
         "  --whole-run           compare whole runs with their start-up, and not a step\n"
         "  --plot OUT.svg        also draw the speedup, the efficiencies and those kernels\n"
         "  --json                print everything as JSON\n"
         "  --time FROM:TO        only this part of each run, such as 30s:\n"
         "  --window N            only this window of each recording, from 1\n"
         "  --nvtx NAME           only the time inside the NVTX ranges of this name\n"
         "  --comm-kernels REGEX  kernels that wait for other ranks, as NCCL's do\n"
         "  --progress            show progress also where standard error is no terminal\n\n"
         "Under mpirun, the processes share the work and the memory.\n\n"
         "Example:\n  rankscope scaling 8.h5 16.h5 32.h5 --plot scaling.svg");
}

static void take_option(struct rs_scaling *scaling, struct rs_analysis_options *analysis,
                        int code) {
    const struct rs_subcommand *self = &rs_subcommand_scaling;
    if (code == 'S' || code == 'W') {
        if (scaling->is_law_given && scaling->is_weak != (code == 'W'))
            rs_usage_error(self, "scaling is either --strong or --weak");
        scaling->is_law_given = true;
        scaling->is_weak = code == 'W';
    }
    if (code == 'P')
        analysis->output.path = rs_output_argument(self, "--plot", optarg);
    if (code == 'r')
        rs_usage_error(self, "scaling compares all ranks, so it takes no --ranks");
    scaling->is_whole_run_given |= code == 'R';
    rs_analysis_option(analysis, code);
}

static rs_status survey_run(const struct rs_analysis_options *analysis, const char *path,
                            struct rs_scaling_survey *survey) {
    struct rs_input input;
    struct rs_report report = {0};
    rs_status status = rs_input_open(analysis, path, &input);
    if (status == RS_OK)
        status = rs_report_begin(&input.trace, &analysis->team, &input.selection, &report);
    if (status == RS_OK)
        status = rs_scaling_survey(&report, survey);
    rs_report_free(&report);
    rs_input_close(&input);
    return status;
}

static rs_status add_run(const struct rs_analysis_options *analysis, const char *path,
                         const struct rs_scaling_survey *survey, struct rs_scaling *scaling) {
    struct rs_input input;
    struct rs_report report = {0};
    rs_status status = rs_input_open(analysis, path, &input);
    input.selection.with_pictures = false;
    rs_scaling_select(scaling, survey, &input.selection);
    if (status == RS_OK)
        status = rs_input_report(analysis, &input, false, &report);
    if (status == RS_OK && analysis->team.rank == 0)
        rs_scaling_add(scaling, survey, &report);
    rs_report_free(&report);
    rs_input_close(&input);
    return status;
}

/* Each file is read twice, since all runs' steps decide which part of each is compared. */
static rs_status compare_runs(const struct rs_analysis_options *analysis, char **paths,
                              struct rs_scaling *scaling) {
    struct rs_scaling_survey *surveys = RS_NEW(struct rs_scaling_survey, scaling->planned);
    rs_status status = RS_OK;
    for (size_t i = 0; i < scaling->planned && status == RS_OK; i++)
        status = survey_run(analysis, rs_trace_argument(paths[i]), &surveys[i]);
    rs_scaling_plan(scaling, surveys);
    for (size_t i = 0; i < scaling->planned && status == RS_OK; i++)
        status = add_run(analysis, paths[i], &surveys[i], scaling);
    for (size_t i = 0; i < scaling->planned; i++)
        rs_loop_free(&surveys[i].loop);
    free(surveys);
    return status == RS_OK && analysis->team.rank == 0 ? rs_scaling_compare(scaling) : status;
}

static int run(int argc, char **argv) {
    static const struct option options[] = {{"strong", no_argument, NULL, 'S'},
                                            {"weak", no_argument, NULL, 'W'},
                                            {"whole-run", no_argument, NULL, 'R'},
                                            {"plot", required_argument, NULL, 'P'},
                                            RS_ANALYSIS_OPTIONS};
    const struct rs_subcommand *self = &rs_subcommand_scaling;
    struct rs_analysis_options analysis = rs_analysis_options_of(self);
    struct rs_scaling scaling = {0};
    for (int code; (code = rs_next_option(self, argc, argv, ":h", options)) != -1;)
        take_option(&scaling, &analysis, code);
    if (argc - optind < 2)
        rs_usage_error(self, "scaling needs two files or more, not %d", argc - optind);
    scaling.planned = (size_t)(argc - optind);

    /* glibc would raise this after the first run, and the later ones' arrays fragment the heap. */
    mallopt(M_MMAP_THRESHOLD, (int)(128 * RS_KIB));
    rs_status status = rs_analysis_start(&analysis);
    if (status == RS_OK)
        status = compare_runs(&analysis, argv + optind, &scaling);
    rs_progress_end();
    if (status == RS_OK && analysis.output.file)
        rs_scaling_print_plot(&scaling, analysis.output.file);
    if (rs_close_picture(&analysis, &status))
        (analysis.json ? rs_scaling_print_json : rs_scaling_print_text)(&scaling, stdout);
    rs_scaling_free(&scaling);
    return rs_analysis_end(&analysis, status);
}

const struct rs_subcommand rs_subcommand_scaling = {"scaling", "compare runs of several sizes",
                                                    help, run};
