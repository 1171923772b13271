/* Sums up NVML's samples of each GPU. One thread. */
#pragma once

#include "analysis/support/phrases.h"
#include "store/read/reader.h"
#include "team/team.h"

enum rs_throttle {
    RS_THROTTLE_HEAT,
    RS_THROTTLE_POWER,
    RS_THROTTLE_HARDWARE,
    RS_THROTTLE_SETTING,
    RS_THROTTLES
};
extern const struct rs_named rs_throttle_names[RS_THROTTLES];

/* Sums over NVML's samples in the steady part of the run, but for those of an idle GPU. */
struct rs_gpu_health {
    RS_SUMMED(samples, clock_mhz, throttled[RS_THROTTLES], temperatures,
              temperature_c /* of the samples that have one */
    );
};

/* It must have samples. */
static inline double rs_mean_clock_mhz(const struct rs_gpu_health *health) {
    return (double)health->clock_mhz / (double)health->samples;
}

/* Both are by GPU. */
struct rs_health {
    struct rs_gpu_health *gpus;
    double *usual_clocks_mhz; /* the median over the fast GPUs of its model; 0 if none is sampled */
};

/* Collective. Free it after a failure too. */
rs_status rs_health_read(const struct rs_trace *trace, const struct rs_team *team,
                         struct rs_span time, struct rs_health *health);
void rs_health_free(struct rs_health *health);
