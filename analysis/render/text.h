/* The report for a terminal: the answer first, in words, then tables of bounded length. One
 * thread. */
#pragma once

#include "analysis/report/report.h"

void rs_report_print_text(const struct rs_report *report, FILE *out);

/* Parts of the text: what the job was; the same with the warnings, which needs only the beginning
 * and those; the answer in a few sentences; the tables of steps, waiting and the critical path; of
 * windows; and of counters and samples. */
void rs_report_print_title(const struct rs_report *report, FILE *out);
void rs_report_print_heading(const struct rs_report *report, FILE *out);
void rs_report_print_summary(const struct rs_report *report, FILE *out);
void rs_report_print_causes(const struct rs_report *report, FILE *out);
void rs_report_print_windows(const struct rs_report *report, FILE *out);
void rs_report_print_kernel_metrics(const struct rs_report *report, FILE *out);
