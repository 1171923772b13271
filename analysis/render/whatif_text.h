/* A prediction as text or JSON. One thread. */
#pragma once

#include "analysis/queries/whatif.h"
#include "analysis/report/report.h"

/* The report need only be begun. It gets its warnings here. */
rs_status rs_whatif_print(struct rs_report *report, const struct rs_question *question,
                          int64_t saved_ns, bool json, FILE *out);
