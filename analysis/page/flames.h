/* A finding's profile as a tree for the page's flame graph. For the first process. */
#pragma once

#include "analysis/report/report.h"
#include "analysis/support/json.h"

/* Null for a finding without samples. */
json_t *rs_page_flames(const struct rs_report *report, const struct rs_finding *finding);
