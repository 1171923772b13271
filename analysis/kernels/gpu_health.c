#include "analysis/kernels/gpu_health.h"

#include "analysis/support/exchange.h"
#include "analysis/support/thresholds.h"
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

/* That of the fast group, since most GPUs may be slow. */
static double *find_usual_clocks(const struct rs_trace *trace, const struct rs_gpu_health *health) {
    const int64_t *models = RS_JOB(trace, gpus, model);
    double *usual = RS_NEW(double, trace->gpu_count);
    double *clocks = RS_NEW(double, trace->gpu_count);
    for (size_t first = 0; first < trace->gpu_count; first++) {
        if (usual[first] > 0 || !health[first].samples)
            continue;
        size_t count = 0;
        for (size_t gpu = first; gpu < trace->gpu_count; gpu++)
            if (models[gpu] == models[first] && health[gpu].samples)
                clocks[count++] = rs_mean_clock_mhz(&health[gpu]);
        double high = rs_select(clocks, count, count - 1 - (count - 1) / RS_RANKS_PER_FASTEST);
        size_t fast = 0;
        for (size_t i = 0; i < count; i++)
            if (clocks[i] * RS_FAST_GROUP >= high)
                clocks[fast++] = clocks[i];
        double median = rs_select(clocks, fast, fast / 2);
        for (size_t gpu = 0; gpu < trace->gpu_count; gpu++)
            usual[gpu] = models[gpu] == models[first] ? median : usual[gpu];
    }
    free(clocks);
    return usual;
}

rs_status rs_health_read(const struct rs_trace *trace, const struct rs_team *team,
                         struct rs_span time, struct rs_health *health) {
    size_t processes = trace->process_count;
    rs_status status = RS_OK;
    health->gpus = RS_NEW(struct rs_gpu_health, trace->gpu_count);
    struct rs_scanner samples = rs_scanner_of(trace, rs_table_gpu_samples, RS_ALL_BITS, &status);
    for (size_t process = rs_team_first(team, team->rank, processes);
         process < rs_team_first(team, team->rank + 1, processes); process++) {
        RS_SCAN (&samples, process) {
            int64_t gpu = rs_scanner_get(&samples, rs_gpu_samples_gpu);
            int64_t time_ns = rs_scanner_get(&samples, RS_COLUMN_START);
            if (gpu >= 0 && time_ns >= time.start && time_ns <= time.end)
                add_sample(&health->gpus[gpu], &samples);
        }
    }
    rs_scanner_free(&samples);
    RS_TEAM_SUM(team, health->gpus, trace->gpu_count);
    health->usual_clocks_mhz = find_usual_clocks(trace, health->gpus);
    return rs_team_agree(team, status);
}

void rs_health_free(struct rs_health *health) {
    free(health->gpus);
    free(health->usual_clocks_mhz);
}
