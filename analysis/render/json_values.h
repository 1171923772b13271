/* The report as JSON, and the parts that other outputs share. One thread. */
#pragma once

#include "analysis/report/report.h"
#include "analysis/support/json.h"

void rs_report_print_json(const struct rs_report *report, FILE *out);

json_t *rs_json_site(const struct rs_report *report, int32_t site);
json_t *rs_json_lines(const rs_lines *lines);
json_t *rs_json_efficiency(const struct rs_report *report);
json_t *rs_json_finding(const struct rs_report *report, const struct rs_finding *finding);

/* json_causes.c */
json_t *rs_json_steps(const struct rs_report *report);
json_t *rs_json_waiting(const struct rs_report *report);
json_t *rs_json_costs(const struct rs_report *report, const rs_costs *costs);

/* json_metrics.c */
json_t *rs_json_windows(const struct rs_report *report);
json_t *rs_json_kernel_metrics(const struct rs_report *report);
json_t *rs_json_activity(const struct rs_report *report, size_t gpu);
