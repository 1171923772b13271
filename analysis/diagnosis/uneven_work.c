/* Finds the ranks that have more to do than their family, and works out how to take that away. A
 * false alarm costs the user a day, so an excess must be clear of the noise, and not be made up for
 * by other work in the same stretch. */
#include "analysis/diagnosis/comparison.h"
#include "analysis/diagnosis/writers.h"
#include "analysis/support/thresholds.h"

#include <string.h>

static const struct rs_stretch_kind *kind_of(const struct rs_comparison *c,
                                             const struct rs_stretch *stretch) {
    return &c->family->kinds.items[stretch->kind];
}

/* By category, or NULL if it has none there. */
static const double *allowances_of(const struct rs_comparison *c, size_t row,
                                   const struct rs_stretch *stretch) {
    if (!c->allowances || (kind_of(c, stretch)->is_rare &&
                           !(stretch->categories & c->search->work->sorts[RS_KERNELS])))
        return NULL;
    return c->allowances + (size_t)c->search->roles->role_of[rs_rank_at(c, row)->rank] *
                               c->search->work->categories;
}

/* Collective. */
static void fill_series(const struct rs_comparison *c, struct rs_series *series,
                        uint32_t categories, bool of_sizes) {
    for (size_t row = 0; row < c->family->owns.count; row++) {
        const struct rs_own_work *own = &c->search->work->own[c->family->owns.items[row]];
        const float *cells = of_sizes ? own->sizes : own->times_ns;
        for (size_t i = 0; i < series->count; i++) {
            const double *allowances = allowances_of(c, row, rs_stretch_at(series, i));
            double sum = 0;
            RS_EACH_CELL (cell, category, rs_stretch_at(series, i), categories)
                sum += cells[cell] -
                       (allowances ? allowances[category] * c->family->means_ns[cell] : 0);
            rs_row_of(series, row)[i] = (float)sum;
        }
    }
    struct rs_sample sample = rs_sample_of(c->search->graph, c->family, NULL);
    rs_series_summarise(series, &sample);
}

float *rs_means_of_rows(const struct rs_comparison *c, const struct rs_series *series,
                        const float *rows) {
    struct sums {
        RS_SUMMED(sum_ns, ranks);
    } *sums = RS_NEW(struct sums, series->count);
    for (size_t row = 0; row < c->family->owns.count; row++) {
        for (size_t i = 0; i < series->count; i++) {
            bool takes = rs_row_of(series, row)[i] > 0;
            sums[i].sum_ns += takes ? rs_whole(rows[row * series->count + i]) : 0;
            sums[i].ranks += takes;
        }
    }
    RS_TEAM_SUM(c->search->graph->team, sums, series->count);
    float *means_ns = RS_NEW(float, series->count);
    for (size_t i = 0; i < series->count; i++)
        means_ns[i] = (float)((double)sums[i].sum_ns / (double)RS_MAX(sums[i].ranks, 1));
    free(sums);
    return means_ns;
}

/* Collective. */
static struct rs_measure measure_of(const struct rs_comparison *c, uint32_t categories,
                                    bool only_clear) {
    struct rs_measure measure = {.series = rs_series_of(c->family, categories)};
    size_t count = measure.series.count;
    fill_series(c, &measure.series, categories, false);
    measure.deviations = RS_NEW(float, c->family->owns.count *count);
    for (size_t row = 0; row < c->family->owns.count; row++)
        rs_find_deviations(&measure.series, row, only_clear, measure.deviations + row * count);
    measure.norms_ns = rs_means_of_rows(c, &measure.series, measure.deviations);
    for (size_t i = 0; i < count; i++)
        measure.norms_ns[i] = measure.series.medians[i] + RS_MIN(measure.norms_ns[i], 0);
    return measure;
}

static void free_measure(struct rs_measure *measure) {
    rs_series_free(&measure->series);
    free(measure->deviations);
    free(measure->norms_ns);
}

static double above_norm(const struct rs_measure *measure, size_t row, size_t place) {
    return (double)measure->series.medians[place] - measure->norms_ns[place] +
           measure->deviations[row * measure->series.count + place];
}

/* Whether the deviation there is one that the rank keeps, and not that stretch's own. */
static bool is_level(const struct rs_measure *measure, size_t row, size_t place) {
    const float *deviations = measure->deviations + row * measure->series.count;
    return (place > 0 && deviations[place - 1] == deviations[place]) ||
           (place + 1 < measure->series.count && deviations[place + 1] == deviations[place]);
}

/* A spike may be clear in its own sort of work, and only likely in the noisier total. */
static double limit_to_total(const struct rs_comparison *c, size_t row, size_t stretch,
                             double excess_ns) {
    size_t place = c->places[stretch];
    double measured_ns = (double)rs_row_of(&c->all.series, row)[place] - c->all.norms_ns[place];
    if (measured_ns > excess_ns / 2 &&
        measured_ns > 2 * c->all.series.noise[c->family->stretches[stretch].kind])
        return excess_ns;
    double limit_ns = above_norm(&c->all, row, place);
    return limit_ns < RS_MADE_UP_FOR * excess_ns ? RS_MAX(limit_ns, 0) : excess_ns;
}

static double excess_at(const struct rs_comparison *c, size_t row, size_t place) {
    const struct rs_stretch *stretch = rs_stretch_at(&c->one.series, place);
    double excess_ns = above_norm(&c->one, row, place), least = c->least;
    if (excess_ns <= least * c->one.norms_ns[place] || excess_ns <= 0)
        return 0;
    if (kind_of(c, stretch)->is_rare)
        least = c->sort == RS_KERNELS ? RS_LEAST_OTHER_EXCESS : RS_LEAST_RARE_EXCESS;
    else if (c->sort == RS_KERNELS &&
             rs_is_shared(c->search->graph, rs_main_gpu(c->search->graph, rs_rank_at(c, row))))
        least = RS_LEAST_OTHER_EXCESS;
    /* Lengths have a long tail. */
    if (c->is_moving[stretch->kind] && !is_level(&c->one, row, place) &&
        (kind_of(c, stretch)->is_rare ||
         c->one.deviations[row * c->one.series.count + place] <
             RS_OUTLIER_OF_MOVING * c->one.series.noise[stretch->kind]))
        return 0;
    if (excess_ns > least * c->one.norms_ns[place] && c->sort < RS_FILES && c->places)
        excess_ns = limit_to_total(c, row, c->one.series.stretches[place], excess_ns);
    return excess_ns > least * c->one.norms_ns[place] ? excess_ns : 0;
}

void rs_set_factors(const struct rs_comparison *c, size_t row, size_t place, double change_ns,
                    const float *before, float **factors) {
    size_t own = c->family->owns.items[row];
    const struct rs_stretch *stretch = rs_stretch_at(&c->one.series, place);
    const float *times_ns = c->search->work->own[own].times_ns;
    const double *allowances = allowances_of(c, row, stretch);
    double old_ns[RS_MOST_CATEGORIES], new_ns[RS_MOST_CATEGORIES], gaps_ns[RS_MOST_CATEGORIES];
    RS_EACH_CELL (cell, category, stretch, c->categories) {
        old_ns[category] = new_ns[category] = times_ns[cell] * (before ? before[cell] : 1.0);
        gaps_ns[category] = old_ns[category] - c->family->means_ns[cell] *
                                                   (1 + (allowances ? allowances[category] : 0));
    }
    rs_share_out(stretch->categories & c->categories, change_ns, gaps_ns, new_ns);
    float *cells = rs_factors_at(&c->search->remedies, own, factors);
    RS_EACH_CELL (cell, category, stretch, c->categories)
        cells[cell] = old_ns[category] > 0 ? (float)(new_ns[category] / old_ns[category]) : 1;
}

/* One rank's excess in some stretches, by category. */
struct tally {
    double own_ns[RS_MOST_CATEGORIES], cut_ns[RS_MOST_CATEGORIES];
    double size, usual_size;
};

static struct rs_suspect suspect_of(const struct rs_comparison *c, size_t row,
                                    const struct tally *tally) {
    const struct rs_work *work = c->search->work;
    double own_ns = 0, cut_ns = 0;
    size_t most = 0;
    for (size_t i = 0; i < work->categories; i++) {
        own_ns += tally->own_ns[i];
        cut_ns += tally->cut_ns[i];
        most = tally->cut_ns[i] > tally->cut_ns[most] ? i : most;
    }
    struct rs_suspect suspect = {
        rs_whole(cut_ns),
        .gpu = -1,
        .detail = c->sort == RS_LOCKED ? RS_HOLDS_LOCK : RS_PLAIN,
        .own = rs_whole(own_ns),
        .typical = rs_whole(own_ns - cut_ns),
        .name = most < RS_FIRST_HOST_CATEGORY ? -1 : work->names[most].name,
        .site = most < RS_FIRST_HOST_CATEGORY ? -1 : work->names[most].site};
    if (c->sort != RS_KERNELS || cut_ns <= 0)
        return suspect;
    suspect.gpu = rs_main_gpu(c->search->graph, rs_rank_at(c, row));
    suspect.group = tally->cut_ns[most] >= RS_NEARLY_ALL * cut_ns ? (int64_t)most : 0;
    suspect.own = rs_whole(tally->own_ns[most]);
    suspect.typical = rs_whole(tally->own_ns[most] - tally->cut_ns[most]);
    const struct rs_total *totals = rs_totals_of(work, rs_rank_at(c, row)->rank);
    double all_ns = 0;
    for (size_t i = work->first_kernel; i < work->categories; i++)
        all_ns += (double)totals[i].time_ns;
    for (size_t i = work->first_kernel; i < work->categories; i++)
        if ((double)totals[i].time_ns > RS_WEIGHTY_KERNEL * all_ns &&
            tally->cut_ns[i] < RS_NO_SLOWDOWN * cut_ns * (double)totals[i].time_ns / all_ns)
            suspect.detail = RS_OTHERS_EQUAL;
    if (tally->size - tally->usual_size > cut_ns / 2)
        suspect.detail = RS_MORE_BLOCKS;
    return suspect;
}

/* Where the ranks' steps may be out of line, a heavy step of all looks like an excess in one step
 * and a lack in another. */
static bool is_out_of_line(const struct rs_comparison *c, size_t row) {
    double excess_ns = 0, net_ns = 0;
    for (size_t i = 0; c->search->steps->may_be_offset && i < c->one.series.count; i++) {
        excess_ns += excess_at(c, row, i);
        net_ns += (double)rs_row_of(&c->one.series, row)[i] - c->one.series.medians[i];
    }
    return net_ns < RS_MADE_UP_FOR * excess_ns;
}

/* Sets the rank's factors for a cut, and makes it a suspect. */
static void cut_excess(const struct rs_comparison *c, size_t row, float *excess_ns) {
    size_t own = c->family->owns.items[row];
    const struct rs_own_work *cells = &c->search->work->own[own];
    float **cut = &c->search->remedies.own[own].cut;
    struct tally tallies[2] = {{.size = 0}}; /* the second is for rare host code */
    if (is_out_of_line(c, row))
        return;
    for (size_t i = 0; i < c->one.series.count; i++) {
        if ((excess_ns[i] = (float)excess_at(c, row, i)) <= 0)
            continue;
        const struct rs_stretch *stretch = rs_stretch_at(&c->one.series, i);
        struct tally *tally = &tallies[c->sort == RS_HOST_CODE && kind_of(c, stretch)->is_rare];
        rs_set_factors(c, row, i, -excess_ns[i], NULL, cut);
        RS_EACH_CELL (cell, category, stretch, c->categories) {
            tally->own_ns[category] += cells->times_ns[cell];
            tally->cut_ns[category] += cells->times_ns[cell] * (1 - (double)(*cut)[cell]);
        }
        tally->size += c->sizes.values ? rs_row_of(&c->sizes, row)[i] : 0;
        tally->usual_size += c->sizes.values ? c->sizes.medians[i] : 0;
    }
    /* A rank's rare host code goes with the rest, or that with it, whichever has more excess. */
    struct rs_suspect often = suspect_of(c, row, &tallies[0]),
                      rare = suspect_of(c, row, &tallies[1]);
    bool is_rare = rare.excess_ns > often.excess_ns;
    c->suspects[is_rare ? RS_RARE_HOST_CODE : c->sort][rs_rank_at(c, row)->rank] =
        is_rare ? rare : often;
}

/* Of the ranks in one stretch. */
struct extremes {
    RS_SUMMED(above_ns, below_ns);
};

/* Host code that ranks have only now and then, in a place where they are otherwise even. */
static bool is_passing(const struct rs_comparison *c, const struct extremes *extremes,
                       size_t kind) {
    size_t first = c->one.series.starts[kind], end = c->one.series.starts[kind + 1], uneven = 0;
    double mean_ns = 0;
    for (size_t i = first; i < end; i++)
        mean_ns += (double)extremes[i].above_ns / (double)(end - first);
    for (size_t i = first; i < end; i++)
        uneven += (double)extremes[i].above_ns > RS_LEAST_BESIDE_WORST * mean_ns;
    return c->sort == RS_HOST_CODE &&
           (double)uneven < RS_MOST_PASSING_SHARE * (double)(end - first);
}

/* Collective. Marks the stretches with an excess. It is taken away where a few ranks stand out from
 * an even rest. Beside GPU work, host code and transfers are no share of the job that another rank
 * could take over, so there half of the ranks are still few. The same holds for host code that
 * comes only now and then. */
static enum rs_remedy choose_remedy(const struct rs_comparison *c, const float *excess_ns) {
    const struct rs_series *series = &c->one.series;
    struct extremes *extremes = RS_NEW(struct extremes, series->count);
    int64_t *late = RS_NEW(int64_t, series->count);
    for (size_t at = 0; at < c->family->owns.count * series->count; at++) {
        struct extremes *own = &extremes[at % series->count];
        own->above_ns = RS_MAX(own->above_ns, rs_whole(excess_ns[at]));
        own->below_ns = RS_MAX(own->below_ns, rs_whole(-c->one.deviations[at]));
    }
    rs_team_reduce(c->search->graph->team, (void *)extremes, (int)(2 * series->count), MPI_MAX);
    for (size_t at = 0; at < c->family->owns.count * series->count; at++)
        late[at % series->count] +=
            excess_ns[at] > RS_LEAST_BESIDE_WORST * (double)extremes[at % series->count].above_ns;
    rs_team_sum(c->search->graph->team, late, series->count);
    bool is_beside =
        c->sort > RS_HOST_CODE || (c->sort == RS_HOST_CODE && c->family->family->has_gpu);
    bool is_overhead = false;
    double votes_ns[2] = {0};
    for (size_t i = 0; i < series->count; i++) {
        size_t kind = rs_stretch_at(series, i)->kind;
        if (i == series->starts[kind])
            is_overhead = is_beside || is_passing(c, extremes, kind);
        c->marks[series->stretches[i]] |=
            (uint16_t)((late[i] && c->sort != RS_FILES) * RS_MARK_UNEVEN << c->sort);
        bool are_few = 2 * (size_t)late[i] < c->family->family->size + is_overhead;
        bool is_even = is_overhead || 2 * extremes[i].below_ns < extremes[i].above_ns;
        if (c->sort != RS_HOST_CODE || !kind_of(c, rs_stretch_at(series, i))->is_rare)
            votes_ns[are_few && is_even ? RS_REMOVE : RS_SPREAD] += (double)extremes[i].above_ns;
    }
    free(late);
    free(extremes);
    bool can_spread =
        c->sort < RS_FILES && !(c->sort == RS_KERNELS && rs_shares_gpus(c->search->graph));
    return votes_ns[RS_SPREAD] > votes_ns[RS_REMOVE] && can_spread ? RS_SPREAD : RS_REMOVE;
}

/* Over the whole run: the most that any rank has, and whether the ranks' kernels differ in size. It
 * sets the least excess too. */
static double survey(struct rs_comparison *c, bool *sizes_differ) {
    const struct rs_family *family = c->family->family;
    const struct rs_work *work = c->search->work;
    double *totals_ns = RS_NEW(double, c->search->graph->rank_count), most_ns = 0;
    for (const int32_t *rank = family->ranks; rank < family->ranks + family->size; rank++) {
        for (size_t i = 0; i < work->categories; i++) {
            if (!(c->categories >> i & 1))
                continue;
            totals_ns[*rank] += (double)rs_totals_of(work, *rank)[i].time_ns;
            *sizes_differ |=
                rs_totals_of(work, *rank)[i].size != rs_totals_of(work, family->ranks[0])[i].size;
        }
        most_ns = RS_MAX(most_ns, totals_ns[*rank]);
    }
    c->least = c->sort == RS_KERNELS ? rs_least_excess(family, totals_ns, RS_LEAST_KERNEL_EXCESS)
                                     : RS_LEAST_OTHER_EXCESS;
    free(totals_ns);
    return most_ns;
}

/* Collective. */
static void compare_sort(struct rs_comparison *c, enum rs_sort sort) {
    bool sizes_differ = false;
    c->sort = sort;
    c->categories = c->search->work->sorts[sort];
    if (survey(c, &sizes_differ) <= RS_LEAST_SHARE_OF_RUN * (double)c->search->graph->reported_ns)
        return;
    if (sort == RS_FILES)
        rs_find_heavy_writers(c->search, c->family, c->suspects[RS_HEAVY_WRITERS]);
    /* Work under a lock would still have to be done outside it. */
    c->one = measure_of(
        c, c->categories | (sort == RS_HOST_CODE ? c->search->work->sorts[RS_LOCKED] : 0), true);
    if (sort == RS_FILES) {
        rs_allow_for_collectives(c->search, &c->one.series, c->one.deviations);
        /* A rank that writes less does not make the others slow. */
        memcpy(c->one.norms_ns, c->one.series.medians, c->one.series.count * sizeof(float));
    }
    c->sizes = (struct rs_series){0};
    if (sort == RS_KERNELS && sizes_differ) {
        c->sizes = rs_series_of(c->family, c->categories);
        fill_series(c, &c->sizes, c->categories, true);
    }
    c->is_moving = RS_NEW(bool, c->family->kinds.count);
    rs_find_moving(c);
    size_t count = c->one.series.count;
    float *excess_ns = RS_NEW(float, c->family->owns.count *count);
    for (size_t row = 0; row < c->family->owns.count; row++)
        cut_excess(c, row, excess_ns + row * count);
    enum rs_remedy remedy = choose_remedy(c, excess_ns);
    for (size_t row = 0; remedy == RS_SPREAD && row < c->family->owns.count; row++) {
        c->suspects[sort][rs_rank_at(c, row)->rank].remedy = RS_SPREAD;
        c->suspects[sort][rs_rank_at(c, row)->rank].group = 0;
    }
    if (sort <= RS_HOST_CODE)
        rs_keep_cut_work(c, excess_ns);
    if (sort < RS_FILES)
        rs_spread_work(c, excess_ns);
    free(excess_ns);
    free(c->is_moving);
    rs_series_free(&c->sizes);
    free_measure(&c->one);
}

/* Without `all_sorts`, it looks at the kernels alone. */
static void compare_families(struct rs_comparison *c, bool all_sorts) {
    const struct rs_work *work = c->search->work;
    for (size_t i = 0; i < RS_SUSPECT_LISTS; i++)
        c->suspects[i] = RS_NEW(struct rs_suspect, c->search->graph->rank_count);
    for (size_t i = 0; i < work->family_count; i++) {
        c->family = &work->families[i];
        c->marks = c->search->remedies.families[i].marks;
        if (!rs_is_comparable(c->family->family))
            continue;
        uint32_t present = 0;
        for (size_t at = 0; at < c->family->count; at++)
            present |= c->family->stretches[at].categories;
        bool is_mixed = all_sorts && (present & ~work->sorts[RS_HOST_CODE]);
        c->all =
            is_mixed ? measure_of(c, UINT32_MAX, false) : (struct rs_measure){.norms_ns = NULL};
        c->places = is_mixed ? RS_NEW(uint32_t, c->family->count) : NULL;
        for (uint32_t place = 0; place < c->all.series.count; place++)
            c->places[c->all.series.stretches[place]] = place;
        for (enum rs_sort sort = 0; sort < (all_sorts ? RS_SORTS : RS_KERNELS + 1); sort++)
            compare_sort(c, sort);
        free(c->places);
        free_measure(&c->all);
    }
}

void rs_even_out_kernels(struct rs_search *search) {
    struct rs_comparison c = {.search = search};
    compare_families(&c, false);
    for (size_t i = 0; i < RS_SUSPECT_LISTS; i++)
        free(c.suspects[i]);
}

void rs_find_uneven_work(struct rs_search *search) {
    static const struct rs_case patterns[RS_SUSPECT_LISTS] = {
        [RS_KERNELS] = {.finding.cause = RS_MORE_WORK,
                        .fixes = {RS_FIX_CUT << RS_KERNELS, RS_FIX_SPREAD << RS_KERNELS}},
        [RS_HOST_CODE] = {.finding.cause = RS_HOST_WORK,
                          .fixes = {RS_FIX_CUT << RS_HOST_CODE | RS_FIX_CUT_RARE,
                                    RS_FIX_SPREAD << RS_HOST_CODE}},
        [RS_TRANSFER] = {.finding.cause = RS_TRANSFERS,
                         .fixes = {RS_FIX_CUT << RS_TRANSFER, RS_FIX_SPREAD << RS_TRANSFER}},
        [RS_FILES] = {.finding.cause = RS_IO, .fixes = {RS_FIX_CUT << RS_FILES}},
        [RS_LOCKED] = {.finding.cause = RS_HOST_WORK, .fixes = {RS_FIX_CUT << RS_LOCKED}},
        [RS_RARE_HOST_CODE] = {.finding.cause = RS_HOST_WORK, .fixes = {RS_FIX_CUT_RARE}},
        [RS_HEAVY_WRITERS] = {.finding.cause = RS_IO,
                              .fixes = {RS_FIX_CUT << RS_FILES},
                              .reaches_family = true},
        [RS_FIRST_MOVING + RS_KERNELS] = {.finding.cause = RS_MOVING_WORK,
                                          .fixes = {0, RS_FIX_LEVEL << RS_KERNELS}},
        [RS_FIRST_MOVING + RS_HOST_CODE] = {.finding.cause = RS_MOVING_WORK,
                                            .fixes = {0, RS_FIX_LEVEL << RS_HOST_CODE}}};
    double *allowances = rs_find_allowances(search);
    struct rs_comparison c = {.search = search, .allowances = allowances};
    compare_families(&c, true);
    free(allowances);
    for (size_t i = 0; i < RS_SUSPECT_LISTS; i++)
        rs_add_cases(search, c.suspects[i], patterns[i]);
}
