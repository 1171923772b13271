/* Verifies the format's invariants: every value of every column, and how the tables fit together.
 * One thread. */
#pragma once

#include "store/read/reader.h"

/* Fails with the first broken invariant. */
rs_status rs_trace_check(const struct rs_trace *trace);
