/* Metrics that are collected together. Needs no GPU. One thread at a time. */
#pragma once

#include "cuda/counters/metric_names.h"

struct rs_metric_group {
    const char *names[RS_MOST_METRICS]; /* they must outlive the group */
    size_t count, passes;
    CUpti_Profiler_Host_Object *host;
    rs_bytes configuration;
};
typedef RS_VECTOR(struct rs_metric_group) rs_metric_groups;

/* From its names, fills in the rest. Free it after a failure too. */
rs_status rs_group_configure(const char *chip, CUpti_ProfilerType type,
                             struct rs_metric_group *group);
void rs_group_free(struct rs_metric_group *group);

/* Makes groups of one pass each, so that their values come from one launch; and one more of the
 * metrics that need several passes by themselves. */
rs_status rs_groups_plan(const char *chip, const rs_metric_list *metrics, rs_metric_groups *groups);
void rs_groups_free(rs_metric_groups *groups);

/* Of one range or sample in the counter data; a value for each name. */
rs_status rs_group_evaluate(const struct rs_metric_group *group, const rs_bytes *data, size_t index,
                            double values[RS_MOST_METRICS]);
