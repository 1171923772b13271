/* The statistics that tell a rank's excess from noise. Medians are used throughout, since the
 * stragglers are among the data. One thread. */
#pragma once

#include "analysis/structure/medians.h"

/* One figure for each of a family's ranks, in the stretches that have some categories. */
struct rs_series {
    const struct rs_family_work *family;
    size_t count;
    uint32_t *stretches; /* by kind, and then in time */
    size_t *starts;      /* where each kind's begin, and where the last's end */
    float *values;       /* a row for each of the family's `owns`, which the caller fills */

    float *medians; /* over the ranks */
    double *noise;  /* by kind: a value's standard deviation, outliers aside */
    size_t *runs;   /* by kind: how many stretches in a row share their noise, as a batch's do */
    double *usual;  /* by kind: the mean of the medians */
};

struct rs_series rs_series_of(const struct rs_family_work *family, uint32_t categories);
void rs_series_free(struct rs_series *series);

/* Collective. Fills in the last four lists, from the sample's ranks. */
void rs_series_summarise(struct rs_series *series, const struct rs_sample *sample);

/* How far a row lies from the medians, without the noise. That is the level that it keeps in one
 * kind of stretch, or its own distance where that stands out from the level. What chance could
 * explain becomes 0 if `only_clear`. */
void rs_find_deviations(const struct rs_series *series, size_t row, bool only_clear,
                        float *deviations);

static inline float *rs_row_of(const struct rs_series *series, size_t row) {
    return series->values + row * series->count;
}

static inline const struct rs_stretch *rs_stretch_at(const struct rs_series *series, size_t place) {
    return &series->family->stretches[series->stretches[place]];
}

/* The share of a norm that an excess must reach on this family. `shares` is by rank: each one's
 * total over the typical one's. Among thousands of healthy ranks, some lie far out. */
double rs_least_excess(const struct rs_family *family, const double *shares, double least);

/* Shares a change of time out among a stretch's categories: first to those whose `gaps_ns` from the
 * usual point the other way. All lists are by category; `times_ns` gets the new ones. */
void rs_share_out(uint32_t categories, double change_ns, const double *gaps_ns, double *times_ns);
