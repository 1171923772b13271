#include "analysis/diagnosis/series.h"

#include "analysis/support/thresholds.h"
#include "base/statistics.h"

#include <math.h>

enum { MOST_LEVELS = 8, LEAST_FOR_LEVEL = 16, MOST_SAMPLES = 63 };

struct rs_series rs_series_of(const struct rs_family_work *family, uint32_t categories) {
    struct rs_series series = {family, 0, RS_NEW(uint32_t, family->count),
                               RS_NEW(size_t, family->kinds.count + 1), .values = NULL};
    for (size_t i = 0; i < family->kinds.count; i++) {
        const struct rs_stretch_kind *kind = &family->kinds.items[i];
        for (size_t at = kind->first; at < kind->first + kind->count; at++)
            if (family->stretches[family->order[at]].categories & categories)
                series.stretches[series.count++] = family->order[at];
        series.starts[i + 1] = series.count;
    }
    series.values = RS_NEW(float, family->owns.count *series.count);
    return series;
}

void rs_series_free(struct rs_series *series) {
    free(series->stretches);
    free(series->starts);
    free(series->values);
    free(series->medians);
    free(series->noise);
    free(series->runs);
    free(series->usual);
}

/* One kind's part of a row, and of what it is compared with. */
struct part {
    const float *values, *centres;
    size_t count;
};

static double distance_at(struct part part, size_t place) {
    return (double)part.values[place] - part.centres[place];
}

/* From the changes between stretches that are `lag` apart, which a level does not show in. */
static double noise_at(struct part part, size_t lag) {
    size_t count = RS_MIN(part.count - lag, MOST_SAMPLES);
    double changes[MOST_SAMPLES];
    for (size_t i = 0; i < count; i++) {
        size_t place = i * (part.count - lag) / count;
        changes[i] = fabs(distance_at(part, place + lag) - distance_at(part, place));
    }
    /* The lower quartile, since a straggler that moves makes many of the changes large. It is 0.45
     * standard deviations of one stretch. */
    return rs_select(changes, count, count / 4) / 0.45;
}

/* Stretches may take turns at different work, which is no noise. */
static double noise_of(struct part part, size_t lag) {
    enum { LONGEST_CYCLE = 4, LEAST_CYCLES = 6, CLEARLY_LESS = 8 };
    double least = noise_at(part, lag);
    for (size_t cycle = 2;
         least > 0 && cycle <= RS_MIN(part.count / lag / LEAST_CYCLES, LONGEST_CYCLE); cycle++) {
        double other = noise_at(part, cycle * lag);
        least = CLEARLY_LESS * other < least ? other : least;
    }
    return least;
}

/* Of what comes too seldom for that, the ranks' distances from each other must tell. */
static double scatter_of(struct part part) {
    double sum = 0;
    for (size_t i = 0; i < part.count; i++)
        sum += fabs(distance_at(part, i));
    return sum / (double)part.count;
}

/* Collective. Of a few ranks, each is too often the median itself to show its noise beside that. */
static float *find_means(const struct rs_series *series, const struct rs_sample *sample) {
    int64_t *sums = RS_NEW(int64_t, series->count);
    for (size_t place = 0; place < sample->size; place++)
        for (size_t i = 0; sample->rows[place] >= 0 && i < series->count; i++)
            sums[i] += rs_whole(rs_row_of(series, (size_t)sample->rows[place])[i]);
    rs_team_sum(sample->team, sums, series->count);
    float *means = RS_NEW(float, series->count);
    for (size_t i = 0; i < series->count; i++)
        means[i] = (float)((double)sums[i] / (double)sample->size);
    free(sums);
    return means;
}

/* How many stretches of the kind a step has; 1 if there are too few steps to compare. */
static size_t count_per_step(const struct rs_series *series, size_t kind) {
    size_t steps = 0, first = series->starts[kind], end = series->starts[kind + 1];
    for (size_t i = first; i < end; i++)
        steps += i == first || rs_stretch_at(series, i)->step != rs_stretch_at(series, i - 1)->step;
    return steps < RS_LEAST_STEADY_STEPS ? 1 : (end - first + steps - 1) / steps;
}

void rs_series_summarise(struct rs_series *series, const struct rs_sample *sample) {
    enum { FEW_RANKS = 3 };
    const struct rs_family_work *family = series->family;
    size_t kinds = family->kinds.count;
    series->medians = RS_NEW(float, series->count);
    rs_find_medians(sample, series->values, series->count, false, series->medians);
    float *means =
        sample->size > 1 && sample->size <= FEW_RANKS ? find_means(series, sample) : NULL;
    double widening = means ? sqrt((double)sample->size / (double)(sample->size - 1)) : 1;
    series->runs = RS_NEW(size_t, kinds);
    for (size_t kind = 0; kind < kinds; kind++)
        series->runs[kind] = count_per_step(series, kind);
    /* For each kind, from one stretch to the next and from one step to the next. */
    float *noise = RS_NEW(float, family->owns.count * 2 * kinds),
          *medians = RS_NEW(float, 2 * kinds);
    for (size_t place = 0; place < sample->size; place++) {
        size_t row = (size_t)sample->rows[place];
        for (size_t kind = 0; sample->rows[place] >= 0 && kind < kinds; kind++) {
            size_t first = series->starts[kind];
            struct part part = {rs_row_of(series, row) + first, series->medians + first,
                                series->starts[kind + 1] - first};
            float *own = &noise[2 * (row * kinds + kind)];
            if (part.count >= RS_LEAST_STEADY_STEPS) {
                part.centres = means ? means + first : part.centres;
                own[0] = (float)(widening * noise_of(part, 1));
                own[1] = series->runs[kind] > 1
                             ? (float)(widening * noise_of(part, series->runs[kind]))
                             : 0;
            } else if (part.count && family->kinds.items[kind].is_rare && sample->size > 2) {
                own[0] = (float)scatter_of(part);
            }
        }
    }
    rs_find_medians(sample, noise, 2 * kinds, true, medians);
    series->noise = RS_NEW(double, kinds);
    series->usual = RS_NEW(double, kinds);
    for (size_t kind = 0; kind < kinds; kind++) {
        bool lasts = medians[2 * kind + 1] > RS_LASTING_NOISE * medians[2 * kind];
        series->noise[kind] = medians[2 * kind + lasts];
        series->runs[kind] = lasts ? series->runs[kind] : 1;
        for (size_t i = series->starts[kind]; i < series->starts[kind + 1]; i++)
            series->usual[kind] +=
                series->medians[i] / (double)(series->starts[kind + 1] - series->starts[kind]);
    }
    free(medians);
    free(noise);
    free(means);
}

static void find_level(struct part part, double noise, size_t run, double far, bool only_clear,
                       float *deviations) {
    double samples[MOST_SAMPLES];
    size_t count = RS_MIN(part.count, MOST_SAMPLES);
    for (size_t i = 0; i < count; i++)
        samples[i] = distance_at(part, i * part.count / count);
    double level = rs_select(samples, count, (count - 1) / 2);
    bool is_clear = fabs(level) > RS_CLEAR_LEVEL_DEVIATIONS * noise /
                                      sqrt((double)RS_MIN(count, RS_MAX(part.count / run, 1)));
    float kept = is_clear || !only_clear ? (float)level : 0;
    for (size_t i = 0; i < part.count; i++) {
        double own = distance_at(part, i);
        deviations[i] = fabs(own - level) <= far * noise         ? kept
                        : fabs(own) > far * noise || !only_clear ? (float)own
                                                                 : 0;
    }
}

void rs_find_deviations(const struct rs_series *series, size_t row, bool only_clear,
                        float *deviations) {
    const float *values = rs_row_of(series, row);
    /* Among more values, chance reaches further. */
    double far = RS_MAX(RS_OUTLIER_DEVIATIONS,
                        sqrt(2 * log(RS_RUNS_PER_CHANCE_OUTLIER *
                                     (double)(series->family->family->size * series->count + 1))));
    for (size_t kind = 0; kind < series->family->kinds.count; kind++) {
        size_t start = series->starts[kind], count = series->starts[kind + 1] - start;
        double noise = series->noise[kind];
        for (size_t i = start; count < RS_LEAST_STEADY_STEPS && i < start + count; i++) {
            float own = values[i] - series->medians[i];
            deviations[i] = fabsf(own) > RS_CLEAR_LEVEL_DEVIATIONS * noise || !only_clear ? own : 0;
        }
        size_t levels =
            RS_MAX(RS_MIN(count / series->runs[kind] / LEAST_FOR_LEVEL, MOST_LEVELS), 1);
        for (size_t level = 0; count >= RS_LEAST_STEADY_STEPS && level < levels; level++) {
            size_t first = start + level * count / levels,
                   end = start + (level + 1) * count / levels;
            find_level((struct part){values + first, series->medians + first, end - first}, noise,
                       series->runs[kind], far, only_clear, deviations + first);
        }
    }
}

double rs_least_excess(const struct rs_family *family, const double *shares, double least) {
    enum { LEAST_RANKS = 8 };
    if (family->size < LEAST_RANKS)
        return least;
    double *values = RS_NEW(double, family->size);
    for (size_t i = 0; i < family->size; i++)
        values[i] = shares[family->ranks[i]];
    double median = rs_spread_of(values, family->size).median;
    for (size_t i = 0; i < family->size; i++)
        values[i] = fabs(values[i] - median);
    double deviation = rs_spread_of(values, family->size).median / 0.6745 / RS_MAX(median, 1e-9);
    free(values);
    return RS_MAX(least, RS_HEALTHY_DEVIATIONS * RS_MIN(deviation, RS_MOST_HEALTHY_DEVIATION));
}

void rs_share_out(uint32_t categories, double change_ns, const double *gaps_ns, double *times_ns) {
    if (!(categories & (categories - 1))) {
        double *only_ns = &times_ns[__builtin_ctz(categories | UINT32_C(1) << 31)];
        *only_ns = *only_ns > 0 ? RS_MAX(*only_ns + change_ns, 0) : 0;
        return;
    }
    /* What one category cannot give up goes to the others in a second round. */
    for (int round = 0; round < 2 && change_ns != 0; round++) {
        double weights[RS_MOST_CATEGORIES], sum = 0, done_ns = 0;
        for (uint32_t left = categories; left; left &= left - 1) {
            int i = __builtin_ctz(left);
            double gap_ns =
                (change_ns < 0 ? gaps_ns[i] : -gaps_ns[i]) - RS_CHANCE_GAP * times_ns[i];
            sum += weights[i] =
                times_ns[i] > 0 ? RS_MAX(gap_ns, 0) * !round + times_ns[i] / 1000 : 0;
        }
        for (uint32_t left = sum > 0 ? categories : 0; left; left &= left - 1) {
            int i = __builtin_ctz(left);
            double part_ns = RS_MAX(change_ns * weights[i] / sum, -times_ns[i]);
            times_ns[i] += part_ns;
            done_ns += part_ns;
        }
        change_ns = fabs(change_ns - done_ns) > 1 ? change_ns - done_ns : 0;
    }
}
