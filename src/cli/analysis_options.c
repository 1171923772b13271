#include "cli/analysis_options.h"

#include "analysis/render/words.h"
#include "analysis/support/progress.h"
#include "analysis/trace/symbols.h"
#include "base/quantities.h"
#include "store/hdf5/calls.h"

#include <inttypes.h>
#include <unistd.h>

struct rs_analysis_options rs_analysis_options_of(const struct rs_subcommand *subcommand) {
    return (struct rs_analysis_options){.subcommand = subcommand, .time = RS_ALL_TIME};
}

static void read_pattern(struct rs_analysis_options *analysis) {
    if (analysis->has_pattern)
        rs_usage_error(analysis->subcommand,
                       "--comm-kernels is given twice; join the patterns with |");
    if (rs_parse_pattern(optarg, &analysis->comm_kernels) != RS_OK)
        rs_usage_error(analysis->subcommand, "--comm-kernels: %s", rs_failure());
    analysis->has_pattern = true;
}

void rs_analysis_option(struct rs_analysis_options *analysis, int code) {
    analysis->json |= code == 'j';
    analysis->progress |= code == 'p';
    if (code == 't')
        analysis->time = rs_time_argument(analysis->subcommand, optarg);
    if (code == 'w')
        analysis->window =
            (size_t)rs_count_argument(analysis->subcommand, "--window", optarg, INT32_MAX);
    if (code == 'n')
        analysis->nvtx = optarg;
    if (code == 'H')
        analysis->output.path = rs_output_argument(analysis->subcommand, "--html", optarg);
    if (code == 'c')
        read_pattern(analysis);
    if (code == 'r') {
        rs_spans more = rs_ranks_argument(analysis->subcommand, optarg);
        rs_spans_merge(&more);
        rs_require(rs_spans_add(&analysis->ranks, &more));
        rs_vector_free(&more);
    }
}

rs_status rs_analysis_start(struct rs_analysis_options *analysis) {
    if (analysis->alone)
        rs_hdf5_silence();
    analysis->team = analysis->alone ? rs_team_of(MPI_COMM_NULL) : rs_subcommand_team();
    if (analysis->team.rank == 0 && (analysis->progress || isatty(STDERR_FILENO)))
        rs_progress_start(analysis->progress);
    bool writes = analysis->team.rank == 0 && analysis->output.path;
    return rs_team_agree(&analysis->team, writes ? rs_output_open(&analysis->output) : RS_OK);
}

int rs_analysis_end(struct rs_analysis_options *analysis, rs_status status) {
    rs_progress_end();
    rs_vector_free(&analysis->ranks);
    if (analysis->has_pattern)
        regfree(&analysis->comm_kernels);
    return rs_team_exit_status(&analysis->team, rs_output_close(&analysis->output, status));
}

bool rs_close_picture(struct rs_analysis_options *analysis, rs_status *status) {
    *status = rs_output_close(&analysis->output, *status);
    return *status == RS_OK && analysis->team.rank == 0 && analysis->output.file != stdout;
}

static bool *match_kernels(const struct rs_trace *trace, const regex_t *pattern) {
    bool *matches = RS_NEW(bool, trace->string_count);
    for (size_t i = 0; i < trace->string_count; i++) {
        char *name = rs_symbol_demangle(trace->strings[i]);
        matches[i] = regexec(pattern, name, 0, NULL, 0) == 0 ||
                     regexec(pattern, trace->strings[i], 0, NULL, 0) == 0;
        free(name);
    }
    return matches;
}

rs_status rs_input_open(const struct rs_analysis_options *analysis, const char *path,
                        struct rs_input *input) {
    *input = (struct rs_input){0};
    const struct rs_trace *trace = &input->trace;
    if (rs_recover_if_due(&analysis->team, path, &input->path) != RS_OK)
        return RS_FAILED;
    input->is_open = true;
    if (rs_team_agree(&analysis->team, rs_trace_open(input->path, &input->trace)) != RS_OK)
        return RS_FAILED;
    if (analysis->ranks.count) {
        int64_t last = RS_LAST(&analysis->ranks)->end - 1;
        if (last >= (int64_t)trace->rank_count)
            return rs_fail("%s has no rank %" PRId64 "; its last is %zu", path, last,
                           trace->rank_count - 1);
        input->ranks = RS_NEW(bool, trace->rank_count);
        RS_VECTOR_EACH (span, &analysis->ranks)
            for (int64_t rank = span->start; rank < span->end; rank++)
                input->ranks[rank] = true;
    }
    if (analysis->has_pattern)
        input->comm_kernels = match_kernels(trace, &analysis->comm_kernels);
    input->selection = (struct rs_selection){
        analysis->time,      input->ranks,     analysis->nvtx,
        input->comm_kernels, analysis->window, .with_pictures = analysis->output.path != NULL};
    return RS_OK;
}

void rs_input_close(struct rs_input *input) {
    free(input->ranks);
    free(input->comm_kernels);
    if (input->is_open)
        rs_trace_close(&input->trace);
    free(input->path);
}

rs_status rs_input_report(const struct rs_analysis_options *analysis, struct rs_input *input,
                          bool of_worst_window, struct rs_report *report) {
    const struct rs_team *team = &analysis->team;
    if (rs_report_begin(&input->trace, team, &input->selection, report) != RS_OK ||
        rs_report_complete(report) != RS_OK ||
        (of_worst_window && rs_report_worst_window(&input->selection, report) != RS_OK))
        return RS_FAILED;
    return rs_team_agree(team, team->rank == 0 ? rs_word_report(report) : RS_OK);
}
