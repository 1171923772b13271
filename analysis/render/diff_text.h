/* A comparison of two runs as text or JSON. Both reports need their words. One thread. */
#pragma once

#include "analysis/queries/diff.h"
#include "analysis/render/json_values.h"

void rs_diff_print_text(const struct rs_diff *diff, FILE *out);
void rs_diff_print_json(const struct rs_diff *diff, FILE *out);
json_t *rs_diff_json(const struct rs_diff *diff);
