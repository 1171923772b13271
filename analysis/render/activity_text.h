/* Phrases for the calls and activities of a report. Any thread. */
#pragma once

#include "analysis/report/report.h"
#include "analysis/trace/descriptions.h"

/* By the number of its string: a kernel; and an NVTX range, without the count at its name's end. */
struct rs_phrase rs_phrase_symbol(const struct rs_trace *trace, int64_t symbol, size_t width);
struct rs_phrase rs_phrase_range(const struct rs_trace *trace, int64_t range, size_t width);

/* "MPI_Wait (exchange, solver.c:212)". */
struct rs_phrase rs_phrase_call(const struct rs_report *report, int32_t function, int32_t site);

/* "kernel react", "copies host to device", "host code before MPI_Wait (exchange, solver.c:212)". */
struct rs_phrase rs_phrase_activity(const struct rs_report *report,
                                    const struct rs_activity *activity, enum rs_part part);
