/* The program behind `rankscope metrics`, so that the command itself never loads CUPTI.
 * Its arguments: the chip, the search text and the list to check, each of which may be empty. */
#include "cuda/counters/metric_groups.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static rs_status find_own_chip(const char **chip) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    __typeof__(cuInit) *start = driver ? dlsym(driver, "cuInit") : NULL;
    if (!start || start(0) != CUDA_SUCCESS)
        return rs_fail(
            "there is no usable GPU here; name a chip, such as --chip GH100 for an H100");
    return rs_cuda_open(getenv("RANKSCOPE_CUPTI")) == RS_OK ? rs_profiler_chip(0, chip) : RS_FAILED;
}

static rs_status find_named_chip(const char *name, const char **chip) {
    RS_PARAMETERS(Profiler_Host_GetSupportedChips, chips);
    if (rs_cupti_open(getenv("RANKSCOPE_CUPTI"), CUDA_VERSION) != RS_OK ||
        rs_profiler_bind() != RS_OK ||
        !RS_PROFILER(ProfilerHostGetSupportedChips, &chips, "list its chips"))
        return RS_FAILED;
    rs_failure_set("CUPTI knows no chip '%s', only", name);
    for (size_t i = 0; i < chips.numChips; i++) {
        *chip = chips.ppChipNames[i];
        if (strcasecmp(*chip, name) == 0)
            return RS_OK;
        rs_failure_set("%s %s", rs_failure(), *chip);
    }
    return RS_FAILED;
}

static rs_status check(const char *chip, const char *words) {
    rs_metric_list metrics = {0};
    rs_metric_groups groups = {0};
    bool ok = rs_metrics_resolve(chip, words, &metrics) == RS_OK &&
              rs_groups_plan(chip, &metrics, &groups) == RS_OK;
    size_t launches = 0;
    for (const struct rs_metric_group *group = groups.items;
         ok && group < groups.items + groups.count; group++) {
        printf(group->passes > 1 ? "Launches %zu to %zu together:\n" : "Launch %zu:\n",
               launches + 1, launches + group->passes);
        launches += group->passes;
        for (size_t i = 0; i < group->count; i++)
            printf("  %s\n", group->names[i]);
    }
    rs_groups_free(&groups);
    rs_metric_list_free(&metrics);
    return ok ? RS_OK : RS_FAILED;
}

static rs_status search(const char *chip, const char *text) {
    CUpti_Profiler_Host_Object *host = rs_chip_open(chip, CUPTI_PROFILER_TYPE_RANGE_PROFILER);
    if (!host)
        return RS_FAILED;
    size_t found = 0;
    for (const struct rs_preset *preset = rs_presets; preset->name; preset++)
        if (strcasestr(preset->name, text) && ++found)
            printf("%s\tpreset: %s\n", preset->name, preset->summary);
    for (CUpti_MetricType type = 0; type < CUPTI_METRIC_TYPE__COUNT; type++) {
        const char **names;
        for (size_t i = 0, count = rs_chip_metrics(host, type, &names); i < count; i++) {
            RS_PARAMETERS_UP_TO(metricType, Profiler_Host_GetMetricProperties, facts,
                                .pHostObject = host, .pMetricName = names[i]);
            rs_profiler.cuptiProfilerHostGetMetricProperties(&facts);
            const char *description = facts.pDescription ? facts.pDescription : "";
            if ((strcasestr(names[i], text) || strcasestr(description, text)) && ++found)
                printf("%s\t%.*s\n", names[i], (int)strcspn(description, "\n"), description);
        }
    }
    rs_chip_close(host);
    return found ? RS_OK : rs_fail("no metric of %s mentions '%s'", chip, text);
}

int main(int argc, char **argv) {
    const char *chip = NULL;
    if (argc != 4)
        return EXIT_FAILURE;
    rs_status status = *argv[1] ? find_named_chip(argv[1], &chip) : find_own_chip(&chip);
    if (status == RS_OK)
        status = *argv[3] ? check(chip, argv[3]) : search(chip, argv[2]);
    if (status != RS_OK)
        rs_message("%s", rs_failure());
    return status == RS_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
