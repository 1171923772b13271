/* What the JSON renderers share. jansson passes failure along as NULL, so only the finished tree
 * needs checking. One thread. */
#pragma once

#include "analysis/report/report.h"

#include <jansson.h>

/* Takes over the item, and returns the array. */
json_t *rs_json_append(json_t *array, json_t *item);

/* Null below 0. */
json_t *rs_json_number(int64_t value);

json_t *rs_json_ranks(const int32_t *ranks, size_t count);
json_t *rs_json_site(const struct rs_report *report, int32_t site);
json_t *rs_json_text(const char *bytes); /* which need not be UTF-8 */
json_t *rs_json_warnings(const struct rs_report *report);
json_t *rs_json_efficiency(const struct rs_report *report);
json_t *rs_json_finding(const struct rs_report *report, const struct rs_finding *finding);

/* json_causes.c */
json_t *rs_json_steps(const struct rs_report *report);
json_t *rs_json_waiting(const struct rs_report *report);
json_t *rs_json_costs(const struct rs_report *report, const rs_costs *costs);

/* json_insides.c */
json_t *rs_json_windows(const struct rs_report *report);
json_t *rs_json_kernel_metrics(const struct rs_report *report);
json_t *rs_json_activity(const struct rs_report *report, size_t gpu);

/* Takes over the tree. */
void rs_json_print(json_t *root, FILE *out);
