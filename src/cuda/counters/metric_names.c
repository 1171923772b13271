#include "cuda/counters/metric_names.h"

#include "base/numbers.h"
#include "base/text.h"
#include "format/schema.h"

#include <ctype.h>
#include <string.h>

enum { NEAR_MATCHES = 3, LONGEST_NAME = 160 };

#define SEPARATORS ", \t\r\n"
#define OF_PEAK(metric) metric ".avg.pct_of_peak_sustained_active "
#define STALLED(reason) RS_STALL_METRIC reason ".sum "
#define WORK RS_TIME_METRIC " " RS_INSTRUCTION_METRIC " "

/* clang-format off */
const struct rs_preset rs_presets[] = {
    {"basic", "time, instructions, bytes of memory traffic, occupancy",
     WORK RS_BYTE_METRICS OF_PEAK("sm__warps_active")},
    {"memory", "bytes, share of the peak bandwidth, cache hit rates",
     WORK RS_BYTE_METRICS "dram__throughput.avg.pct_of_peak_sustained_elapsed lts__t_bytes.sum "
     "l1tex__t_sector_hit_rate.pct lts__t_sector_hit_rate.pct"},
    {"compute", "use of the issue slots and the pipes, threads per instruction",
     WORK OF_PEAK("smsp__issue_active") OF_PEAK("sm__pipe_fma_cycles_active")
     OF_PEAK("sm__pipe_fp64_cycles_active") OF_PEAK("sm__pipe_tensor_cycles_active")
     "smsp__thread_inst_executed_per_inst_executed.ratio"},
    {"stalls", "the cycles that warps wait, by reason",
     WORK STALLED("long_scoreboard") STALLED("short_scoreboard") STALLED("lg_throttle")
     STALLED("mio_throttle") STALLED("math_pipe_throttle") STALLED("wait") STALLED("barrier")
     STALLED("membar") STALLED("not_selected") STALLED("no_instruction")},
    {0}};
/* clang-format on */

CUpti_Profiler_Host_Object *rs_chip_open(const char *chip, CUpti_ProfilerType type) {
    RS_PARAMETERS_UP_TO(pHostObject, Profiler_Host_Initialize, host, .profilerType = type,
                        .pChipName = chip);
    return RS_PROFILER(ProfilerHostInitialize, &host, "load the chip's metrics") ? host.pHostObject
                                                                                 : NULL;
}

void rs_chip_close(CUpti_Profiler_Host_Object *host) {
    RS_PARAMETERS(Profiler_Host_Deinitialize, end, .pHostObject = host);
    if (host)
        rs_profiler.cuptiProfilerHostDeinitialize(&end);
}

size_t rs_chip_metrics(CUpti_Profiler_Host_Object *host, CUpti_MetricType type,
                       const char ***names) {
    RS_PARAMETERS(Profiler_Host_GetBaseMetrics, list, .pHostObject = host, .metricType = type);
    bool listed = RS_PROFILER(ProfilerHostGetBaseMetrics, &list, "list the metrics");
    *names = list.ppMetricNames;
    return listed ? list.numMetrics : 0;
}

/* Those of the metric in `name`, such as ".sum"; none if the chip lacks it. */
static size_t find_endings(CUpti_Profiler_Host_Object *host, const char *name,
                           const char ***endings) {
    char base[LONGEST_NAME];
    snprintf(base, sizeof base, "%.*s", (int)strcspn(name, "."), name);
    RS_PARAMETERS_UP_TO(metricType, Profiler_Host_GetMetricProperties, facts, .pHostObject = host,
                        .pMetricName = base);
    if (rs_profiler.cuptiProfilerHostGetMetricProperties(&facts) != CUPTI_SUCCESS)
        return 0;
    RS_PARAMETERS(Profiler_Host_GetSubMetrics, list, .pHostObject = host,
                  .metricType = facts.metricType, .pMetricName = base);
    bool listed = rs_profiler.cuptiProfilerHostGetSubMetrics(&list) == CUPTI_SUCCESS;
    *endings = list.ppSubMetrics;
    return listed ? list.numOfSubmetrics : 0;
}

/* A name without an ending gets the usual one of its kind. Allocated; NULL if there is none. */
static char *complete(CUpti_Profiler_Host_Object *host, const char *word) {
    static const char *const usual[] = {"", ".sum", ".pct", ".avg.pct_of_peak_sustained_elapsed"};
    const char **endings, *given = strchrnul(word, '.');
    size_t count = find_endings(host, word, &endings);
    for (size_t i = 0; i < (*given ? 1 : RS_COUNT_OF(usual)); i++)
        for (size_t j = 0; j < count; j++)
            if (strcmp(endings[j], *given ? given : usual[i]) == 0)
                return rs_text_format("%s%s", word, usual[i]);
    return NULL;
}

static size_t edit_distance(const char *a, const char *b) {
    size_t row[LONGEST_NAME + 1], length = strnlen(b, LONGEST_NAME);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t changed = diagonal + (a[i] != b[j - 1]);
            diagonal = row[j];
            row[j] = RS_MIN(changed, RS_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

struct match {
    const char *name;
    size_t distance;
};

/* A name that holds the word counts as nearer than its length makes it. */
static void consider(struct match best[NEAR_MATCHES], const char *word, const char *name) {
    size_t distance = edit_distance(name, word);
    struct match fresh = {name, strstr(name, word) ? distance : 4 * distance};
    for (size_t i = 0; i < NEAR_MATCHES; i++) {
        if (!best[i].name || (fresh.name && fresh.distance < best[i].distance)) {
            struct match displaced = best[i];
            best[i] = fresh;
            fresh = displaced;
        }
    }
}

static rs_status suggest(CUpti_Profiler_Host_Object *host, const char *chip, const char *word) {
    char base[LONGEST_NAME];
    snprintf(base, sizeof base, "%.*s", (int)strcspn(word, "."), word);
    const char **endings;
    size_t ending_count = find_endings(host, word, &endings);
    bool exists = ending_count > 0;
    struct match best[NEAR_MATCHES] = {{0}};
    for (size_t i = 0; i < ending_count; i++)
        consider(best, word + strlen(base), endings[i]);
    for (const struct rs_preset *preset = rs_presets; !exists && preset->name; preset++)
        consider(best, base, preset->name);
    for (CUpti_MetricType type = 0; !exists && type < CUPTI_METRIC_TYPE__COUNT; type++) {
        const char **names;
        for (size_t i = 0, count = rs_chip_metrics(host, type, &names); i < count; i++)
            consider(best, base, names[i]);
    }
    rs_failure_set("%s has no metric '%.*s'; the nearest are", chip, LONGEST_NAME, word);
    for (size_t i = 0; i < NEAR_MATCHES && best[i].name; i++)
        rs_failure_set("%s%s %s%s", rs_failure(), i ? "," : "", exists ? base : "", best[i].name);
    return RS_FAILED;
}

/* Takes over the name. */
static rs_status add_name(rs_metric_list *metrics, char *name) {
    bool is_new = true;
    RS_VECTOR_EACH (known, metrics)
        is_new &= strcmp(*known, name) != 0;
    rs_status status = !is_new ? RS_OK
                       : metrics->count < RS_MOST_METRICS
                           ? rs_vector_push(metrics, name)
                           : rs_fail("only the first %d metrics are taken", RS_MOST_METRICS);
    if (!is_new || status != RS_OK)
        free(name);
    return status;
}

static const struct rs_preset *find_preset(const char *word) {
    const struct rs_preset *preset = rs_presets;
    while (preset->name && strcmp(preset->name, word) != 0)
        preset++;
    return preset->name ? preset : NULL;
}

/* What a preset names and the chip lacks is passed over. */
static rs_status resolve(CUpti_Profiler_Host_Object *host, const char *chip, const char *words,
                         bool in_preset, rs_metric_list *metrics) {
    char *text = strdup(words), *rest = NULL;
    if (!text)
        return rs_fail_memory();
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    rs_status status = RS_OK;
    for (char *word = strtok_r(text, SEPARATORS, &rest); word;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        const struct rs_preset *preset = find_preset(word);
        char *name = NULL;
        for (char *choices = word; !preset && !name && choices;)
            name = complete(host, strsep(&choices, "|"));
        rs_status result = preset      ? resolve(host, chip, preset->metrics, true, metrics)
                           : name      ? add_name(metrics, name)
                           : in_preset ? RS_OK
                                       : suggest(host, chip, word);
        status = result == RS_OK ? status : result;
    }
    free(text);
    return status;
}

rs_status rs_metrics_resolve(const char *chip, const char *words, rs_metric_list *metrics) {
    CUpti_Profiler_Host_Object *host = rs_chip_open(chip, CUPTI_PROFILER_TYPE_RANGE_PROFILER);
    rs_status status = host ? resolve(host, chip, words, false, metrics) : RS_FAILED;
    rs_chip_close(host);
    return status == RS_OK && !metrics->count ? rs_fail("'%s' names no metric", words) : status;
}

void rs_metric_list_free(rs_metric_list *metrics) {
    RS_VECTOR_EACH (name, metrics)
        free((char *)*name);
    rs_vector_free(metrics);
}
