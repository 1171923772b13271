#include "cli/analysis_options.h"

#include "analysis/support/progress.h"
#include "analysis/trace/symbols.h"
#include "base/quantities.h"
#include "store/hdf5/calls.h"

#include <inttypes.h>
#include <unistd.h>

struct rs_analysing rs_analysing_of(const struct rs_command *command) {
    return (struct rs_analysing){.command = command, .time = RS_ALL_TIME};
}

static void read_pattern(struct rs_analysing *analysing) {
    if (analysing->has_pattern)
        rs_usage_error(analysing->command,
                       "--comm-kernels is given twice; join the patterns with |");
    if (rs_parse_pattern(optarg, &analysing->comm_kernels) != RS_OK)
        rs_usage_error(analysing->command, "--comm-kernels: %s", rs_failure());
    analysing->has_pattern = true;
}

void rs_analysing_option(struct rs_analysing *analysing, int code) {
    analysing->json |= code == 'j';
    analysing->progress |= code == 'p';
    if (code == 't')
        analysing->time = rs_time_argument(analysing->command, optarg);
    if (code == 'w')
        analysing->window =
            (size_t)rs_count_argument(analysing->command, "--window", optarg, INT32_MAX);
    if (code == 'n')
        analysing->nvtx = optarg;
    if (code == 'H')
        analysing->output.path = rs_output_argument(analysing->command, "--html", optarg);
    if (code == 'c')
        read_pattern(analysing);
    if (code == 'r') {
        rs_spans more = rs_ranks_argument(analysing->command, optarg);
        rs_spans_merge(&more);
        rs_must(rs_spans_add(&analysing->ranks, &more));
        rs_vector_free(&more);
    }
}

rs_status rs_analysing_start(struct rs_analysing *analysing) {
    if (analysing->alone)
        rs_hdf5_silence();
    analysing->team = analysing->alone ? rs_team_of(MPI_COMM_NULL) : rs_command_team();
    if (analysing->team.rank == 0 && (analysing->progress || isatty(STDERR_FILENO)))
        rs_progress_start(analysing->progress);
    bool writes = analysing->team.rank == 0 && analysing->output.path;
    return rs_team_agree(&analysing->team, writes ? rs_output_open(&analysing->output) : RS_OK);
}

int rs_analysing_end(struct rs_analysing *analysing, rs_status status) {
    rs_progress_end();
    rs_vector_free(&analysing->ranks);
    if (analysing->has_pattern)
        regfree(&analysing->comm_kernels);
    return rs_team_exit_status(&analysing->team, rs_output_close(&analysing->output, status));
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

rs_status rs_subject_open(const struct rs_analysing *analysing, const char *path,
                          struct rs_subject *subject) {
    *subject = (struct rs_subject){0};
    const struct rs_trace *trace = &subject->trace;
    if (rs_recover_if_due(&analysing->team, path, &subject->path) != RS_OK)
        return RS_FAILED;
    subject->is_open = true;
    if (rs_team_agree(&analysing->team, rs_trace_open(subject->path, &subject->trace)) != RS_OK)
        return RS_FAILED;
    if (analysing->ranks.count) {
        int64_t last = RS_LAST(&analysing->ranks)->end - 1;
        if (last >= (int64_t)trace->rank_count)
            return rs_fail("%s has no rank %" PRId64 "; its last is %zu", path, last,
                           trace->rank_count - 1);
        subject->ranks = RS_NEW(bool, trace->rank_count);
        RS_VECTOR_EACH (span, &analysing->ranks)
            for (int64_t rank = span->start; rank < span->end; rank++)
                subject->ranks[rank] = true;
    }
    if (analysing->has_pattern)
        subject->comm_kernels = match_kernels(trace, &analysing->comm_kernels);
    subject->selection = (struct rs_selection){
        analysing->time,       subject->ranks,    analysing->nvtx,
        subject->comm_kernels, analysing->window, .with_pictures = analysing->output.path != NULL};
    return RS_OK;
}

void rs_subject_close(struct rs_subject *subject) {
    free(subject->ranks);
    free(subject->comm_kernels);
    if (subject->is_open)
        rs_trace_close(&subject->trace);
    free(subject->path);
}

rs_status rs_subject_report(const struct rs_analysing *analysing, const struct rs_subject *subject,
                            struct rs_report *report) {
    if (rs_report_begin(&subject->trace, &analysing->team, &subject->selection, NULL, report) !=
        RS_OK)
        return RS_FAILED;
    return rs_report_complete(report);
}
