/* `rankscope report` */
#include "analysis/page/page.h"
#include "analysis/support/progress.h"
#include "cli/analysis_options.h"

static void help(void) {
    puts("Usage: rankscope report FILE [OPTIONS]\n\n"
         "Says which rank holds the others up, why, and what that costs; tables "
         "follow.\n\n" RS_HTML_HELP RS_ANALYSING_HELP
         "Example:\n  rankscope report job.h5 --html job.html");
}

static int run(int argc, char **argv) {
    static const struct option options[] = {RS_HTML_OPTION, RS_ANALYSING_OPTIONS};
    struct rs_analysing analysing = rs_analysing_of(&rs_command_report);
    for (int code; (code = rs_next_option(&rs_command_report, argc, argv, ":h", options)) != -1;)
        rs_analysing_option(&analysing, code);
    const char *path = rs_file_argument(&rs_command_report, argc, argv);

    struct rs_subject subject;
    struct rs_report report = {0};
    if (rs_analysing_start(&analysing) != RS_OK)
        return rs_analysing_end(&analysing, RS_FAILED);
    rs_status status = rs_subject_open(&analysing, path, &subject);
    if (status == RS_OK)
        status = rs_subject_report(&analysing, &subject, &report);
    if (status == RS_OK)
        status = rs_report_worst_window(&subject.selection, &report);
    rs_progress_end();
    if (status == RS_OK && analysing.output.file) {
        rs_page_print_report(&report, analysing.output.file);
        status = rs_output_close(&analysing.output, status); /* before a closed pipe can end us */
    }
    if (status == RS_OK && analysing.team.rank == 0 && analysing.output.file != stdout)
        (analysing.json ? rs_report_print_json : rs_report_print_text)(&report, stdout);
    rs_report_free(&report);
    rs_subject_close(&subject);
    return rs_analysing_end(&analysing, status);
}

const struct rs_command rs_command_report = {"report", "say which rank holds the others up", help,
                                             run};
