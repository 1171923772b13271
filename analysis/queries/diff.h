/* Compares the whole reports of two runs. Things are paired by name, since ranks, sites and string
 * numbers need not agree. One thread. */
#pragma once

#include "analysis/render/json_values.h"

void rs_diff_print_text(const struct rs_report *before, const struct rs_report *after, FILE *out);
json_t *rs_diff_json(const struct rs_report *before, const struct rs_report *after);
