/* What the subcommands that analyse a trace share: their options, and the way they start and
 * end. One thread. */
#pragma once

#include "analysis/report/report.h"
#include "cli/output.h"
#include "cli/subcommands.h"

#include <regex.h>

/* For the end of a command's table of options. */
#define RS_ANALYSIS_OPTIONS \
    {"help", no_argument, NULL, 'h'}, {"json", no_argument, NULL, 'j'}, \
        {"time", required_argument, NULL, 't'}, {"ranks", required_argument, NULL, 'r'}, \
        {"nvtx", required_argument, NULL, 'n'}, {"comm-kernels", required_argument, NULL, 'c'}, \
        {"window", required_argument, NULL, 'w'}, {"progress", no_argument, NULL, 'p'}, { \
        0 \
    }

#define RS_HTML_OPTION \
    { "html", required_argument, NULL, 'H' }
#define RS_HTML_HELP \
    "  --html OUT            also write one page with pictures, which works offline\n"

#define RS_ANALYSIS_HELP \
    "  --json                print everything as JSON\n" \
    "  --time FROM:TO        only this part of the run, such as 1.5s:2s, 30s: or :500ms\n" \
    "  --window N            only this window of the recording, from 1\n" \
    "  --ranks LIST          compare only these ranks, such as 0-3,8\n" \
    "  --nvtx NAME           only the time inside the NVTX ranges of this name\n" \
    "  --comm-kernels REGEX  kernels that wait for other ranks, as NCCL's do\n" \
    "  --progress            show progress also where standard error is no terminal\n\n" \
    "Under mpirun, the processes share the work and the memory.\n\n"

struct rs_analysis_options {
    const struct rs_subcommand *subcommand;
    bool json, progress, has_pattern;
    bool alone; /* even under a launcher */
    struct rs_span time;
    size_t window;
    rs_spans ranks;
    const char *nvtx;
    struct rs_output output; /* the page, or an export */
    regex_t comm_kernels;
    struct rs_team team;
};

/* One trace, with the options applied to it. */
struct rs_input {
    char *path;
    bool is_open;
    struct rs_trace trace;
    struct rs_selection selection;
    bool *ranks, *comm_kernels;
};

struct rs_analysis_options rs_analysis_options_of(const struct rs_subcommand *subcommand);

/* Takes in one of the options above. */
void rs_analysis_option(struct rs_analysis_options *analysis, int code);

/* After the arguments have been read. Both are collective; end it after a failure too. */
rs_status rs_analysis_start(struct rs_analysis_options *analysis);
int rs_analysis_end(struct rs_analysis_options *analysis, rs_status status);

/* Closes the picture before the answer is printed, since printing into a closed pipe would end the
 * command. Returns whether this process is to print. */
bool rs_close_picture(struct rs_analysis_options *analysis, rs_status *status);

/* Collective. Close it after a failure too. */
rs_status rs_input_open(const struct rs_analysis_options *analysis, const char *path,
                        struct rs_input *input);
void rs_input_close(struct rs_input *input);

/* Collective; the whole report. Free it after a failure too. */
rs_status rs_input_report(const struct rs_analysis_options *analysis, struct rs_input *input,
                          bool of_worst_window, struct rs_report *report);
