#include "analysis/render/words.h"

rs_status rs_word_report(struct rs_report *report) {
    report->words.findings = RS_NEW(struct rs_finding_words, report->diagnosis.findings.count);
    RS_VECTOR_EACH (finding, &report->diagnosis.findings)
        report->words.findings[rs_finding_number(report, finding)] =
            rs_word_finding(report, finding);
    return rs_word_ending(report) == RS_OK ? rs_word_warnings(report) : RS_FAILED;
}
