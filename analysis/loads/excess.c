/* The statistics that tell a rank's excess from noise. Medians are used throughout, since the
 * stragglers are among the data. */
#include "analysis/loads/loads.h"
#include "analysis/support/exchange.h"
#include "analysis/support/thresholds.h"
#include "base/hash.h"
#include "base/statistics.h"

#include <math.h>

enum {
    MOST_SAMPLED_RANKS = 255, /* for a median; more would add little */
    CELLS_AT_ONCE = 512,
    MOST_STRETCHES = 8,
    LEAST_STRETCH = 16
};

/* By own rank: its place in the sample, or -1. There is one from each run of compared ranks, but at
 * no fixed stride, which could fall in with the job's layout. */
static int *sample_ranks(const struct rs_graph *graph, size_t samples) {
    int *places = RS_NEW(int, graph->own.count);
    for (size_t own = 0; own < graph->own.count; own++)
        places[own] = -1;
    for (size_t rank = 0, passed = 0, place = 0; place < samples; rank++) {
        size_t first = place * graph->compared_count / samples;
        size_t length = (place + 1) * graph->compared_count / samples - first;
        if (!graph->ranks[rank].compared || passed++ != first + rs_hash_combine(0, place) % length)
            continue;
        if (graph->ranks[rank].owner == graph->team->rank)
            places[graph->ranks[rank].own] = (int)place;
        place++;
    }
    return places;
}

static void find_means(const struct rs_graph *graph, struct rs_loads *loads, size_t size) {
    int64_t *sums = RS_NEW(int64_t, size);
    for (size_t own = 0; own < graph->own.count; own++)
        for (size_t i = 0; i < size; i++)
            sums[i] += rs_whole(loads->cells[own * size + i]);
    rs_team_sum(graph->team, sums, size);
    for (size_t i = 0; i < size && graph->compared_count; i++)
        loads->mean[i] = (double)sums[i] / (double)graph->compared_count;
    free(sums);
}

/* Collective. `values` has `size` for each own rank; `medians` gets as many. */
static void find_medians(const struct rs_graph *graph, const float *values, size_t size,
                         bool upper_median, double *medians) {
    size_t samples = RS_MIN(graph->compared_count, MOST_SAMPLED_RANKS);
    int *places = sample_ranks(graph, samples);
    double column[MOST_SAMPLED_RANKS];
    for (size_t first = 0; samples && first < size; first += CELLS_AT_ONCE) {
        size_t width = RS_MIN(size - first, CELLS_AT_ONCE);
        int64_t *table = RS_NEW(int64_t, width * samples);
        for (size_t own = 0; own < graph->own.count; own++)
            for (size_t i = 0; places[own] >= 0 && i < width; i++)
                table[i * samples + (size_t)places[own]] = rs_whole(values[own * size + first + i]);
        rs_team_sum(graph->team, table, width * samples);
        for (size_t i = 0; i < width; i++) {
            for (size_t place = 0; place < samples; place++)
                column[place] = (double)table[i * samples + place];
            medians[first + i] = rs_select(column, samples, (samples - !upper_median) / 2);
        }
        free(table);
    }
    free(places);
}

static double difference(const struct rs_loads *loads, size_t own, size_t group, size_t category) {
    return loads->cells[rs_cell(loads, own, group) + category] -
           loads->typical[rs_cell(loads, 0, group) + category];
}

/* From the changes between steps that are `lag` apart, which a level does not show in. */
static double noise_at(const struct rs_loads *loads, size_t own, size_t category, size_t lag) {
    enum { MOST_CHANGES = 64 };
    size_t count = RS_MIN(loads->groups - lag, MOST_CHANGES);
    double changes[MOST_CHANGES];
    for (size_t i = 0; i < count; i++) {
        size_t group = i * (loads->groups - lag) / count;
        changes[i] = fabs(difference(loads, own, group + lag, category) -
                          difference(loads, own, group, category));
    }
    /* The lower quartile, since a straggler that moves makes many of the changes large. It is 0.45
     * standard deviations of one step. */
    return rs_select(changes, count, count / 4) / 0.45;
}

/* Steps may take turns at different work, which is no noise. */
static void find_noise(const struct rs_graph *graph, struct rs_loads *loads) {
    enum { LONGEST_CYCLE = 4, LEAST_CYCLES = 6, CLEARLY_LESS = 8 };
    float *noise = RS_NEW(float, graph->own.count * loads->categories);
    for (size_t own = 0; loads->groups > 1 && own < graph->own.count; own++) {
        for (size_t category = 0; category < loads->categories; category++) {
            double least = noise_at(loads, own, category, 1);
            for (size_t lag = 2; lag <= RS_MIN(loads->groups / LEAST_CYCLES, LONGEST_CYCLE);
                 lag++) {
                double other = least > 0 ? noise_at(loads, own, category, lag) : 0;
                least = CLEARLY_LESS * other < least ? other : least;
            }
            noise[own * loads->categories + category] = (float)least;
        }
    }
    find_medians(graph, noise, loads->categories, true, loads->noise);
    free(noise);
}

void rs_find_typical_loads(const struct rs_graph *graph, struct rs_loads *loads) {
    size_t size = loads->groups * loads->categories;
    loads->mean = RS_NEW(double, size);
    loads->typical = RS_NEW(double, size);
    find_means(graph, loads, size);
    find_medians(graph, loads->cells, size, false, loads->typical);
    for (size_t i = 0; i < size; i++)
        loads->typical[i] = i % loads->categories == RS_LOAD_NETWORK
                                ? 0
                                : RS_MIN(loads->typical[i], loads->mean[i]);
    find_noise(graph, loads);
}

void rs_find_excess(const struct rs_loads *loads, size_t own, size_t category, double least,
                    double *excess) {
    size_t stretches = RS_MAX(RS_MIN(loads->groups / LEAST_STRETCH, MOST_STRETCHES), 1);
    double noise = loads->noise[category];
    for (size_t stretch = 0; stretch < stretches; stretch++) {
        size_t first = stretch * loads->groups / stretches;
        size_t count = (stretch + 1) * loads->groups / stretches - first;
        double usual = 0;
        for (size_t group = first; group < first + count; group++) {
            excess[group] = difference(loads, own, group, category);
            usual += loads->typical[rs_cell(loads, 0, group) + category] / (double)count;
        }
        double level = rs_select(excess + first, count, (count - 1) / 2);
        bool is_clear = level > least * usual &&
                        level > RS_CLEAR_LEVEL_DEVIATIONS * noise / sqrt((double)count);
        for (size_t group = first; group < first + count; group++) {
            double own_excess = difference(loads, own, group, category);
            bool stands_out = fabs(own_excess - level) > RS_OUTLIER_DEVIATIONS * noise;
            excess[group] = stands_out ? own_excess : level;
            bool is_spike =
                stands_out && own_excess > RS_OUTLIER_DEVIATIONS * noise &&
                own_excess > least * loads->typical[rs_cell(loads, 0, group) + category];
            if (least > 0 && (excess[group] < 0 || !(is_clear || is_spike)))
                excess[group] = 0;
        }
    }
}
