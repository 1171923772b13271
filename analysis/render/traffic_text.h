/* Who talks to whom, and the bandwidth by size, as text and as JSON. For the first process. */
#pragma once

#include "analysis/report/report.h"
#include "analysis/support/json.h"

/* Nothing, and null, for a job whose ranks neither move data nor wait for each other. */
void rs_report_print_traffic(const struct rs_report *report, FILE *out);
json_t *rs_json_traffic(const struct rs_report *report);
