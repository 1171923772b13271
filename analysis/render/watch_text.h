/* A watched job's alarms and course, in words and as JSON. For the first process. */
#pragma once

#include "analysis/report/report.h"

#include <jansson.h>

/* Both print nothing for a job that was not watched. */
void rs_report_print_alarms(const struct rs_report *report, FILE *out);
void rs_report_print_course(const struct rs_report *report, FILE *out);

json_t *rs_json_watch(const struct rs_report *report);
