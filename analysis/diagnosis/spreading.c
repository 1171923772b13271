/* Works out how a family's work would be spread evenly, and finds the work that moves. */
#include "analysis/diagnosis/comparison.h"
#include "analysis/support/thresholds.h"

/* Collective. By kind, the ranks that have a clear excess in nearly every stretch. */
static int64_t *count_steady_leaders(const struct rs_comparison *c) {
    const struct rs_series *series = &c->one.series;
    int64_t *leaders = RS_NEW(int64_t, c->family->kinds.count);
    for (size_t row = 0; row < c->family->owns.count; row++) {
        for (size_t i = 0; i < c->family->kinds.count; i++) {
            size_t ahead = 0, count = series->starts[i + 1] - series->starts[i];
            for (size_t at = series->starts[i]; at < series->starts[i + 1]; at++)
                ahead += c->one.deviations[row * series->count + at] > 0 &&
                         rs_row_of(series, row)[at] > series->medians[at];
            leaders[i] += (double)ahead >= RS_LEAST_STEADY_LEAD * (double)count;
        }
    }
    rs_team_sum(c->search->graph->team, leaders, c->family->kinds.count);
    return leaders;
}

/* Takes each stretch's own excess, in place of the level that the rank keeps. */
static void follow_excess(const struct rs_comparison *c, size_t kind) {
    const struct rs_series *series = &c->one.series;
    for (size_t row = 0; row < c->family->owns.count; row++) {
        float *deviations = c->one.deviations + row * series->count;
        for (size_t at = series->starts[kind]; at < series->starts[kind + 1]; at++)
            if (deviations[at] > 0)
                deviations[at] = RS_MAX(rs_row_of(series, row)[at] - series->medians[at], 0);
    }
}

/* Work is uneven anew in each step where it scatters far more than times do by chance. Grids that
 * scatter show that at a smaller size. But where one half of the ranks always has more, what
 * scatters is their excess, as in a solver whose steps differ in length. */
void rs_find_moving(const struct rs_comparison *c) {
    const struct rs_series *series = &c->one.series;
    double all_ns = 0, moving_ns = 0;
    int64_t *leaders = count_steady_leaders(c);
    for (size_t i = 0; c->sort <= RS_HOST_CODE && i < c->family->kinds.count; i++) {
        const struct rs_stretch_kind *kind = &c->family->kinds.items[i];
        double noise = series->noise[i], usual_ns = 0;
        for (size_t at = series->starts[i]; at < series->starts[i + 1]; at++)
            usual_ns +=
                rs_sum_cells(c->family->means_ns, rs_stretch_at(series, at), c->categories) /
                (double)(series->starts[i + 1] - series->starts[i]);
        double least = c->sort == RS_HOST_CODE ? RS_LEAST_MOVING_HOST_CODE
                       : c->sizes.values && c->sizes.noise[i] > noise / 2 ? RS_LEAST_MOVING_GRIDS
                                                                          : RS_LEAST_MOVING_KERNELS;
        c->is_moving[i] = series->starts[i + 1] - series->starts[i] >= RS_LEAST_STEADY_STEPS &&
                          noise > least * RS_MAX(usual_ns, kind->usual_ns / (double)kind->count);
        if (c->is_moving[i] && 2 * (size_t)leaders[i] >= c->family->family->size) {
            c->is_moving[i] = false;
            follow_excess(c, i);
        }
        all_ns += usual_ns * (double)(series->starts[i + 1] - series->starts[i]);
        moving_ns +=
            c->is_moving[i] ? usual_ns * (double)(series->starts[i + 1] - series->starts[i]) : 0;
    }
    free(leaders);
    /* Then an unusual length, or the first step, is no kind of its own. */
    for (size_t i = 0;
         c->sort == RS_KERNELS && 2 * moving_ns > all_ns && i < c->family->kinds.count; i++)
        c->is_moving[i] = true;
    for (size_t at = 0; at < series->count; at++)
        if (c->is_moving[rs_stretch_at(series, at)->kind])
            c->marks[series->stretches[at]] |= (uint16_t)(RS_MARK_MOVING << c->sort);
}

/* What a rank has beyond the median that spreading can take from it. Chance stays as it was. */
static float movable_ns(const struct rs_comparison *c, size_t row, size_t place, double excess_ns) {
    const struct rs_series *series = &c->one.series;
    size_t kind = rs_stretch_at(series, place)->kind;
    if (!c->is_moving[kind]) {
        bool is_chance = c->family->kinds.items[kind].is_rare &&
                         !(c->marks[series->stretches[place]] >> c->sort & RS_MARK_UNEVEN);
        return is_chance ? 0 : c->one.deviations[row * series->count + place];
    }
    if (c->sizes.values && excess_ns <= 0 &&
        c->sizes.noise[kind] > RS_MOSTLY_GRIDS * series->noise[kind])
        return (rs_row_of(&c->sizes, row)[place] / RS_MAX(c->sizes.medians[place], 1) - 1) *
               series->medians[place];
    return (float)(rs_row_of(series, row)[place] - series->medians[place] - excess_ns);
}

void rs_keep_cut_work(const struct rs_comparison *c, const float *excess_ns) {
    const struct rs_series *series = &c->one.series;
    float *cut_ns = rs_means_of_rows(c, series, excess_ns);
    for (size_t i = 0; i < series->count; i++) {
        const struct rs_stretch *stretch = rs_stretch_at(series, i);
        double mean_ns = rs_sum_cells(c->family->means_ns, stretch, c->categories);
        if (c->is_moving[stretch->kind] && cut_ns[i] > 0 && mean_ns > cut_ns[i])
            rs_drag_of(&c->search->remedies, c->family, c->sort)[series->stretches[i]] *=
                (float)(mean_ns / (mean_ns - cut_ns[i]));
    }
    free(cut_ns);
}

/* A piece of host code is known by the call after it. That does not tell which of a light rank's
 * pieces runs beside the excess, and work added to one before a send would hold the job up. But if
 * the busiest rank hardly ever waits, the others take on work in time that they would spend
 * waiting.
 */
static bool fills_waiting(const struct rs_comparison *c) {
    const struct rs_family_work *family = c->family;
    if (family->family->has_gpu || family->family->stages)
        return false;
    double busiest_ns = 0;
    for (const struct rs_stretch *stretch = family->stretches;
         stretch < family->stretches + family->count; stretch++)
        if (rs_is_in_steps(c->search->steps, stretch))
            busiest_ns +=
                rs_sum_cells(family->means_ns, stretch, UINT32_MAX) + stretch->imbalance_ns;
    return busiest_ns >= RS_LEAST_BUSY_SHARE * (double)c->search->steps->steady_ns;
}

void rs_spread_work(const struct rs_comparison *c, float *excess_ns) {
    const struct rs_series *series = &c->one.series;
    for (size_t row = 0; row < c->family->owns.count; row++)
        for (size_t i = 0; i < series->count; i++)
            excess_ns[row * series->count + i] =
                movable_ns(c, row, i, excess_ns[row * series->count + i]);
    float *means_ns = rs_means_of_rows(c, series, excess_ns);
    bool is_free = fills_waiting(c);
    for (size_t row = 0; row < c->family->owns.count; row++) {
        struct rs_own_remedies *factors = &c->search->remedies.own[c->family->owns.items[row]];
        double moved_ns = 0;
        for (size_t i = 0; i < series->count; i++) {
            size_t kind = rs_stretch_at(series, i)->kind;
            double change_ns = (double)means_ns[i] - excess_ns[row * series->count + i];
            if (change_ns < 0 ||
                (change_ns > 0 &&
                 !(is_free && rs_is_in_steps(c->search->steps, rs_stretch_at(series, i)))))
                rs_set_factors(c, row, i, change_ns, c->is_moving[kind] ? factors->cut : NULL,
                               &factors->even);
            moved_ns += c->is_moving[kind] ? RS_MAX(-change_ns, 0) : 0;
        }
        if (moved_ns > 0)
            c->suspects[RS_FIRST_MOVING + c->sort][rs_rank_at(c, row)->rank] =
                (struct rs_suspect){rs_whole(moved_ns),
                                    .gpu = -1,
                                    .remedy = RS_SPREAD,
                                    .detail = c->sort == RS_HOST_CODE ? RS_IN_HOST_CODE
                                              : c->sizes.values       ? RS_MORE_BLOCKS
                                                                      : RS_PLAIN,
                                    .name = -1,
                                    .site = -1};
    }
    free(means_ns);
}
