/* The roles and the phases, in words, as tables and as JSON. For the first process. */
#pragma once

#include "analysis/report/report.h"
#include "analysis/support/json.h"

/* "set-up", "loop around spmv", or the name of its NVTX range. */
struct rs_phrase rs_phrase_phase(const struct rs_report *report, const struct rs_phase *phase);

/* Each is left out where there is only one. */
void rs_report_print_structure(const struct rs_report *report, FILE *out);

json_t *rs_json_roles(const struct rs_report *report);
json_t *rs_json_phases(const struct rs_report *report);
