/* The metrics that a chip has, our presets, and what a user may have meant. Needs no GPU.
 * One thread at a time. */
#pragma once

#include "base/vector.h"
#include "cuda/cupti/profiler.h"

enum { RS_MOST_METRICS = 64 };

/* Read from the GPU's memory, and written to it. */
#define RS_BYTE_METRICS \
    "dram__bytes_read.sum|dram__bytes_op_read.sum dram__bytes_write.sum|dram__bytes_op_write.sum "

/* Each is allocated. */
typedef RS_VECTOR(const char *) rs_metric_list;

/* In `metrics`, a|b means the first that the chip has. */
extern const struct rs_preset { const char *name, *summary, *metrics; } rs_presets[];

/* CUPTI's knowledge of a chip; NULL on failure. */
CUpti_Profiler_Host_Object *rs_chip_open(const char *chip, CUpti_ProfilerType type);
void rs_chip_close(CUpti_Profiler_Host_Object *host);

/* Without their endings. The list is CUPTI's, and is empty on failure. */
size_t rs_chip_metrics(CUpti_Profiler_Host_Object *host, CUpti_MetricType type,
                       const char ***names);

/* Appends the full names for a list of presets and metrics. It fails for one that the chip lacks,
 * with near matches, but appends the others all the same. */
rs_status rs_metrics_resolve(const char *chip, const char *words, rs_metric_list *metrics);
void rs_metric_list_free(rs_metric_list *metrics);
