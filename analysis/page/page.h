/* The report as one HTML page: page.html with its style, its scripts and the report's data put in.
 * The reports must have pictures. One thread. */
#pragma once

#include "analysis/queries/diff.h"

void rs_page_print_report(const struct rs_report *report, FILE *out);
void rs_page_print_diff(const struct rs_diff *diff, FILE *out);
