#include "analysis/render/whatif_text.h"

#include "analysis/render/json_values.h"
#include "analysis/render/text.h"
#include "analysis/render/words.h"

#include <string.h>

static void print_question(const struct rs_question *question, FILE *out) {
    const char *link = "With ";
    if (question->balance) {
        fprintf(out, "%s%s balanced", link,
                question->balanced_kernel ? rs_phrase_name(question->balanced_kernel, 60).text
                                          : "host code and kernels");
        link = ", and ";
    }
    RS_VECTOR_EACH (scale, &question->scales) {
        fprintf(out, "%s%s at %g times its time", link, rs_phrase_name(scale->kernel, 60).text,
                scale->factor);
        link = ", and ";
    }
    if (question->ideal_network)
        fprintf(out, "%san ideal network", link);
    else if (!question->balance && !question->scales.count)
        fputs("With no change", out);
}

static void print_text(const struct rs_report *report, const struct rs_question *question,
                       int64_t saved_ns, FILE *out) {
    double measured_ns = (double)report->graph.reported_ns, change_ns = (double)llabs(saved_ns);
    rs_report_print_heading(report, out);
    fputc('\n', out);
    print_question(question, out);
    fprintf(out, ":\n  measured  %9s\n  predicted %9s", rs_phrase_time(measured_ns).text,
            rs_phrase_time(measured_ns - (double)saved_ns).text);
    if (saved_ns)
        fprintf(out, "  %s %s (%.1f%%)", saved_ns > 0 ? "saves" : "costs",
                rs_phrase_time(change_ns).text, 100 * change_ns / measured_ns);
    fputc('\n', out);
}

rs_status rs_whatif_print(struct rs_report *report, const struct rs_question *question,
                          int64_t saved_ns, bool json, FILE *out) {
    if (rs_word_warnings(report) != RS_OK)
        return RS_FAILED;
    if (report->ending.is_dumped)
        RS_PUSH(&report->words.warnings, rs_non_null(strdup(RS_DUMP_CAUTION)));
    json_int_t measured_ns = report->graph.reported_ns;
    if (json)
        rs_json_print(json_pack("{so sI sI so}", "file", rs_json_text(report->trace->path),
                                "measured_ns", measured_ns, "predicted_ns", measured_ns - saved_ns,
                                "warnings", rs_json_lines(&report->words.warnings)),
                      out);
    else
        print_text(report, question, saved_ns, out);
    return RS_OK;
}
