/* Sums up NVML's samples of each GPU. */
#include "analysis/report/report.h"
#include "analysis/support/exchange.h"
#include "analysis/trace/scanner.h"
#include "base/statistics.h"

const struct rs_named rs_throttle_names[RS_THROTTLES] = {
    [RS_THROTTLE_HEAT] = {"thermal", "heat"},
    [RS_THROTTLE_POWER] = {"power", "its power limit"},
    [RS_THROTTLE_HARDWARE] = {"hardware", "a hardware slowdown"},
    [RS_THROTTLE_SETTING] = {"clock_setting", "a clock setting"}};

static void add_sample(struct rs_gpu_health *health, const struct rs_scanner *samples) {
    enum { IDLE = 0x1 };
    static const int64_t bits[RS_THROTTLES] = {[RS_THROTTLE_HEAT] = 0x20 | 0x40,
                                               [RS_THROTTLE_POWER] = 0x4 | 0x80,
                                               [RS_THROTTLE_HARDWARE] = 0x8,
                                               [RS_THROTTLE_SETTING] = 0x2};
    int64_t reasons = RS_MAX(rs_scanner_get(samples, rs_gpu_samples_throttle_reasons), 0);
    if ((reasons & IDLE) || rs_scanner_get(samples, rs_gpu_samples_sm_clock) <= 0)
        return;
    health->samples++;
    health->clock_mhz += rs_scanner_get(samples, rs_gpu_samples_sm_clock);
    int64_t temperature_c = rs_scanner_get(samples, rs_gpu_samples_temperature);
    health->temperatures += temperature_c >= 0;
    health->temperature_c += RS_MAX(temperature_c, 0);
    for (size_t i = 0; i < RS_THROTTLES; i++)
        health->throttled[i] += (reasons & bits[i]) != 0;
}

/* Of an even count it is the higher median, so that one slow GPU of two stands out. */
static void find_usual_clocks(struct rs_report *report) {
    const int64_t *models = RS_JOB(report->trace, gpus, model);
    const struct rs_gpu_health *health = report->health;
    double *usual = report->usual_clocks_mhz = RS_NEW(double, report->gpu_count);
    double *clocks = RS_NEW(double, report->gpu_count);
    for (size_t first = 0; first < report->gpu_count; first++) {
        if (usual[first] > 0 || !health[first].samples)
            continue;
        size_t count = 0;
        for (size_t gpu = first; gpu < report->gpu_count; gpu++)
            if (models[gpu] == models[first] && health[gpu].samples)
                clocks[count++] = rs_mean_clock_mhz(&health[gpu]);
        double median = rs_select(clocks, count, count / 2);
        for (size_t gpu = 0; gpu < report->gpu_count; gpu++)
            usual[gpu] = models[gpu] == models[first] ? median : usual[gpu];
    }
    free(clocks);
}

rs_status rs_report_health(struct rs_report *report) {
    const struct rs_team *team = report->team;
    size_t processes = report->trace->process_count;
    int64_t start_ns = report->steps.groups[0].start_ns;
    rs_status status = RS_OK;
    report->health = RS_NEW(struct rs_gpu_health, report->gpu_count);
    struct rs_scanner samples =
        rs_scanner_of(report->trace, rs_table_gpu_samples, RS_ALL_BITS, &status);
    for (size_t process = rs_team_first(team, team->rank, processes);
         process < rs_team_first(team, team->rank + 1, processes); process++) {
        RS_SCAN (&samples, process) {
            int64_t gpu = rs_scanner_get(&samples, rs_gpu_samples_gpu);
            int64_t time_ns = rs_scanner_get(&samples, RS_COLUMN_START);
            if (gpu >= 0 && time_ns >= start_ns && time_ns <= report->graph.run.end)
                add_sample(&report->health[gpu], &samples);
        }
    }
    rs_scanner_free(&samples);
    RS_TEAM_SUM(team, report->health, report->gpu_count);
    find_usual_clocks(report);
    return rs_team_agree(team, status);
}
