#include "cuda/counters/metric_groups.h"

rs_status rs_group_configure(const char *chip, CUpti_ProfilerType type,
                             struct rs_metric_group *group) {
    const char *action = "schedule the metrics";
    rs_bytes *image = &group->configuration;
    *image = (rs_bytes){0};
    group->host = rs_chip_open(chip, type);
    RS_PARAMETERS(Profiler_Host_ConfigAddMetrics, add, .pHostObject = group->host,
                  .ppMetricNames = group->names, .numMetrics = group->count);
    RS_PARAMETERS(Profiler_Host_GetConfigImageSize, size, .pHostObject = group->host);
    if (!group->host || !RS_PROFILER(ProfilerHostConfigAddMetrics, &add, action) ||
        !RS_PROFILER(ProfilerHostGetConfigImageSize, &size, action) ||
        rs_vector_reserve(image, size.configImageSize) != RS_OK)
        return RS_FAILED;
    image->count = size.configImageSize;
    RS_PARAMETERS(Profiler_Host_GetConfigImage, fill, .pHostObject = group->host,
                  .configImageSize = image->count, .pConfigImage = image->items);
    RS_PARAMETERS(Profiler_Host_GetNumOfPasses, passes, .configImageSize = image->count,
                  .pConfigImage = image->items);
    if (!RS_PROFILER(ProfilerHostGetConfigImage, &fill, action) ||
        !RS_PROFILER(ProfilerHostGetNumOfPasses, &passes, action))
        return RS_FAILED;
    group->passes = passes.numOfPasses;
    return RS_OK;
}

void rs_group_free(struct rs_metric_group *group) {
    rs_chip_close(group->host);
    group->host = NULL;
    rs_vector_free(&group->configuration);
}

/* Returns whether it did. */
static bool join(const char *chip, struct rs_metric_group *group, const char *name,
                 size_t most_passes) {
    struct rs_metric_group larger = *group;
    larger.names[larger.count++] = name;
    bool fits = rs_group_configure(chip, CUPTI_PROFILER_TYPE_RANGE_PROFILER, &larger) == RS_OK &&
                larger.passes <= most_passes;
    rs_group_free(fits ? group : &larger);
    if (fits) {
        group->names[group->count++] = name;
        group->host = larger.host;
        group->configuration = larger.configuration;
        group->passes = larger.passes;
    }
    return fits;
}

static rs_status keep(rs_metric_groups *groups, struct rs_metric_group *group) {
    if (rs_vector_push(groups, *group) == RS_OK)
        return RS_OK;
    rs_group_free(group);
    return RS_FAILED;
}

rs_status rs_groups_plan(const char *chip, const rs_metric_list *metrics,
                         rs_metric_groups *groups) {
    struct rs_metric_group slow = {.count = 0};
    rs_status status = RS_OK;
    for (size_t i = 0; i < metrics->count && status == RS_OK; i++) {
        const char *name = metrics->items[i];
        struct rs_metric_group fresh = {.count = 0};
        bool placed = false;
        RS_VECTOR_EACH (group, groups)
            placed = placed || join(chip, group, name, 1);
        if (!placed && join(chip, &fresh, name, 1))
            status = keep(groups, &fresh);
        else if (!placed && !join(chip, &slow, name, SIZE_MAX))
            status = RS_FAILED;
    }
    return slow.count && keep(groups, &slow) != RS_OK ? RS_FAILED : status;
}

void rs_groups_free(rs_metric_groups *groups) {
    RS_VECTOR_EACH (group, groups)
        rs_group_free(group);
    rs_vector_free(groups);
}

rs_status rs_group_evaluate(const struct rs_metric_group *group, const rs_bytes *data, size_t index,
                            double values[RS_MOST_METRICS]) {
    RS_PARAMETERS(Profiler_Host_EvaluateToGpuValues, evaluate, .pHostObject = group->host,
                  .pCounterDataImage = data->items, .counterDataImageSize = data->count,
                  .rangeIndex = index, .ppMetricNames = (const char **)group->names,
                  .numMetrics = group->count, .pMetricValues = values);
    return RS_PROFILER(ProfilerHostEvaluateToGpuValues, &evaluate, "evaluate the metrics")
               ? RS_OK
               : RS_FAILED;
}
