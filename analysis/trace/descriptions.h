/* Phrases for the kernels, sites, GPUs and hosts of a trace. Any thread. */
#pragma once

#include "analysis/support/phrases.h"
#include "analysis/trace/source_locations.h"

/* A C++ name without its parameters. To fit, it first loses its least telling parts. */
struct rs_phrase rs_phrase_kernel(const char *short_name, size_t width);

/* "exchange, solver.c:212", or as much of that as is known; "" for no site. */
struct rs_phrase rs_phrase_site(const struct rs_trace *trace,
                                const struct rs_source_location *locations, int32_t site);

/* "GPU-1a2b3c4d": enough of the UUID to find it in nvidia-smi -L. */
struct rs_phrase rs_phrase_gpu(const struct rs_trace *trace, int32_t gpu);
/* An imported trace may not know which GPU it is, or a rank's node. */
bool rs_has_uuid(const struct rs_trace *trace, int64_t gpu);
static inline bool rs_has_host(const struct rs_trace *trace, int32_t rank) {
    return RS_JOB(trace, processes, host)[rank] != 0;
}

struct rs_phrase rs_phrase_host(const struct rs_trace *trace, int32_t rank);
