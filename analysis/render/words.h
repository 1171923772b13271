/* Makes the sentences that the text, the JSON and the page share. For the first process. */
#pragma once

#include "analysis/report/report.h"

#define RS_DUMP_CAUTION \
    "A dump has only a job's last operations, so its times are not those of a run."

/* Fills in all of `report->words`. It reads the trace, and so can fail. */
rs_status rs_word_report(struct rs_report *report);

/* Its parts. The warnings need only a report that is begun. */
rs_status rs_word_warnings(struct rs_report *report);
rs_status rs_word_ending(struct rs_report *report);
void rs_print_excess(const struct rs_report *report, const struct rs_finding *finding, FILE *out);
/* Its string, where no fast GPU in the family has the model of the finding's; else -1. */
int64_t rs_model_of_fast_gpus(const struct rs_report *report, const struct rs_finding *finding);
void rs_print_evidence(const struct rs_report *report, const struct rs_finding *finding, FILE *out);

static inline const struct rs_finding_words *rs_words_of(const struct rs_report *report,
                                                         const struct rs_finding *finding) {
    return &report->words.findings[rs_finding_number(report, finding)];
}
