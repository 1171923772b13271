/* The functions, ranges and cores behind the findings, as sentences and as JSON. For the first
 * process. */
#pragma once

#include "analysis/report/report.h"
#include "analysis/support/json.h"

/* Sentences of evidence, each after a newline. The first returns whether it has named a function.
 */
bool rs_print_code(const struct rs_report *report, const struct rs_finding *finding, FILE *out);
void rs_print_core_trouble(const struct rs_report *report, const struct rs_finding *finding,
                           FILE *out);

/* The first sentence of a finding of shared cores. */
void rs_print_shared_cores(const struct rs_report *report, const struct rs_finding *finding,
                           FILE *out);

/* The tables of regions and of cores. */
void rs_report_print_code(const struct rs_report *report, FILE *out);

/* Adds `functions` and `range` to a finding's object. */
json_t *rs_json_with_code(json_t *object, const struct rs_report *report,
                          const struct rs_finding *finding);
json_t *rs_json_regions(const struct rs_report *report);
json_t *rs_json_cores(const struct rs_report *report, size_t rank);
json_t *rs_json_stack_groups(const struct rs_stack_groups *groups);
