/* Finds the GPUs that take longer over the same kernels and grids. */
#include "analysis/diagnosis/fast_group.h"
#include "analysis/diagnosis/series.h"
#include "analysis/support/thresholds.h"

#include <math.h>

struct speeds {
    struct rs_search *search;
    struct rs_family_work *family;
    struct rs_fast_group group;
    struct rs_series series; /* the time that a rank would take for the fast ranks' sizes */
    float *rates;            /* by cell: the fast ranks' time for a unit of size */
};

/* Whether a rank counts as fast in a stretch. Once the series has its medians, it must be so there.
 */
static bool is_fast_at(const struct speeds *speeds, size_t row, size_t place) {
    const struct rs_series *series = &speeds->series;
    if (series->medians)
        return rs_row_of(series, row)[place] <=
               (1 + RS_LEAST_KERNEL_EXCESS) * series->medians[place];
    return speeds->group
        .is_fast[speeds->search->graph->own.items[speeds->family->owns.items[row]].rank];
}

/* Collective. Returns the fast group's mean time in each cell. */
static float *find_rates(struct speeds *speeds) {
    const struct rs_search *search = speeds->search;
    const struct rs_family_work *family = speeds->family;
    struct sums {
        RS_SUMMED(time_ns, size);
    } *sums = RS_NEW(struct sums, family->cell_count);
    for (size_t row = 0; row < family->owns.count; row++) {
        size_t own = family->owns.items[row];
        for (size_t i = 0; i < speeds->series.count; i++) {
            if (!is_fast_at(speeds, row, i))
                continue;
            RS_EACH_CELL (cell, category, rs_stretch_at(&speeds->series, i),
                          search->work->sorts[RS_KERNELS]) {
                sums[cell].time_ns += rs_whole(search->work->own[own].times_ns[cell]);
                sums[cell].size += rs_whole(rs_scaled_size(&speeds->group, own, cell, category));
            }
        }
    }
    RS_TEAM_SUM(search->graph->team, sums, family->cell_count);
    size_t fast = 0;
    for (size_t i = 0; i < family->family->size; i++)
        fast += speeds->group.is_fast[family->family->ranks[i]];
    float *usual_ns = RS_NEW(float, family->cell_count);
    for (size_t cell = 0; cell < family->cell_count; cell++) {
        speeds->rates[cell] =
            (float)((double)sums[cell].time_ns / (double)RS_MAX(sums[cell].size, 1));
        usual_ns[cell] = (float)((double)sums[cell].time_ns / (double)fast);
    }
    free(sums);
    return usual_ns;
}

/* What the fast ranks would take for a rank's cell; its own time where none of them has it. */
static double expected_ns(const struct speeds *speeds, size_t own, size_t cell, size_t category) {
    return speeds->rates[cell] > 0
               ? speeds->rates[cell] * rs_scaled_size(&speeds->group, own, cell, category)
               : speeds->search->work->own[own].times_ns[cell];
}

static void fill_series(const struct speeds *speeds, const float *usual_ns) {
    const struct rs_work *work = speeds->search->work;
    for (size_t row = 0; row < speeds->family->owns.count; row++) {
        size_t own = speeds->family->owns.items[row];
        for (size_t i = 0; i < speeds->series.count; i++) {
            double time_ns = 1, fast_ns = 1, mean_ns = 0;
            RS_EACH_CELL (cell, category, rs_stretch_at(&speeds->series, i),
                          work->sorts[RS_KERNELS]) {
                time_ns += work->own[own].times_ns[cell];
                fast_ns += expected_ns(speeds, own, cell, category);
                mean_ns += usual_ns[cell];
            }
            rs_row_of(&speeds->series, row)[i] = (float)(time_ns / fast_ns * mean_ns);
        }
    }
}

/* One rank's kernels, by category. */
struct comparison {
    double own_ns[RS_MOST_CATEGORIES], fast_ns[RS_MOST_CATEGORIES];
    double all_own_ns, all_fast_ns, all_usual_ns;
};

/* All of each step with an excess counts. A spell of slowness need not end with a step, so what the
 * neighbouring ones take beyond the fast time is added. */
static struct comparison compare(const struct speeds *speeds, size_t own, const float *excess) {
    const struct rs_series *series = &speeds->series;
    const struct rs_work *work = speeds->search->work;
    bool *is_active = RS_NEW(bool, speeds->search->steps->group_count + 4);
    for (size_t i = 0; i < series->count; i++)
        is_active[rs_stretch_at(series, i)->step + 1] |= excess[i] > 0;
    struct comparison sums = {.all_own_ns = 0};
    for (size_t i = 0; i < series->count; i++) {
        const bool *near = &is_active[rs_stretch_at(series, i)->step];
        if (!near[0] && !near[1] && !near[2])
            continue;
        RS_EACH_CELL (cell, category, rs_stretch_at(series, i), work->sorts[RS_KERNELS]) {
            double fast_ns = speeds->rates[cell] > 0 ? expected_ns(speeds, own, cell, category) : 0;
            double own_ns = fast_ns > 0 ? work->own[own].times_ns[cell] : 0;
            if (!near[1]) {
                own_ns -= fast_ns;
                fast_ns = 0;
            }
            sums.own_ns[category] += own_ns;
            sums.fast_ns[category] += fast_ns;
            sums.all_own_ns += own_ns;
            sums.all_fast_ns += fast_ns;
        }
        sums.all_usual_ns += near[1] ? series->medians[i] : 0;
    }
    free(is_active);
    return sums;
}

/* All kernels of weight are slower, though a throttled GPU hardly slows those that wait for memory.
 * One kernel alone can tell that only with NVML's help. A stage of one rank may have other work in
 * the same kernels, so there all must be slower alike. */
static bool is_slower(const struct speeds *speeds, const struct comparison *sums,
                      struct rs_suspect *suspect) {
    const struct rs_search *search = speeds->search;
    const struct rs_family *family = speeds->family->family;
    double slowdown = sums->all_own_ns / sums->all_fast_ns - 1;
    int slower = 0, unmoved = 0, unlike = 0;
    for (size_t i = search->work->first_kernel; i < search->work->categories; i++) {
        if (sums->fast_ns[i] <= RS_WEIGHTY_KERNEL * sums->all_fast_ns)
            continue;
        double share = (sums->own_ns[i] / sums->fast_ns[i] - 1) / slowdown;
        *(share > RS_NO_SLOWDOWN && share * slowdown > RS_CHANCE_SLOWDOWN ? &slower : &unmoved) +=
            1;
        unlike += share < RS_LEAST_LIKE_SLOWDOWN || share > RS_MOST_LIKE_SLOWDOWN;
    }
    suspect->detail = unlike ? RS_UNEQUALLY_SLOWER : RS_PLAIN;
    if (!(slowdown > 0))
        return false;
    if (rs_has_low_clock(search->health, suspect->gpu))
        return true;
    /* Other grids need not take time in proportion. */
    bool has_other_grids =
        !family->stages && unlike && fabs(sums->all_fast_ns / sums->all_usual_ns - 1) > slowdown;
    return slower >= 2 && !unmoved && !has_other_grids &&
           !(unlike && (size_t)family->stages == family->size);
}

/* Sets the factors, and applies them to the times. */
static void speed_up(const struct speeds *speeds, size_t own, const float *excess,
                     struct rs_suspect *suspect) {
    struct rs_search *search = speeds->search;
    float *factors = rs_factors_at(&search->remedies, own, &search->remedies.own[own].speed);
    float *times_ns = search->work->own[own].times_ns;
    struct rs_total *totals = rs_totals_of(search->work, search->graph->own.items[own].rank);
    uint32_t kernels = search->work->sorts[RS_KERNELS];
    double all_ns = 0, saved_ns = 0;
    for (size_t i = 0; i < speeds->series.count; i++) {
        const struct rs_stretch *stretch = rs_stretch_at(&speeds->series, i);
        double new_ns[RS_MOST_CATEGORIES], gaps_ns[RS_MOST_CATEGORIES], sum_ns = 0;
        if (excess[i] <= 0)
            continue;
        RS_EACH_CELL (cell, category, stretch, kernels) {
            sum_ns += new_ns[category] = times_ns[cell];
            gaps_ns[category] = times_ns[cell] - expected_ns(speeds, own, cell, category);
        }
        double cut_ns = sum_ns * excess[i] / (speeds->series.medians[i] + excess[i]);
        rs_share_out(stretch->categories & kernels, -cut_ns, gaps_ns, new_ns);
        RS_EACH_CELL (cell, category, stretch, kernels) {
            factors[cell] = times_ns[cell] > 0 ? (float)(new_ns[category] / times_ns[cell]) : 1;
            totals[category].time_ns -= rs_whole(times_ns[cell] - new_ns[category]);
            times_ns[cell] = (float)new_ns[category];
        }
        all_ns += sum_ns;
        saved_ns += cut_ns;
    }
    suspect->excess_ns = rs_whole(saved_ns);
    suspect->own = rs_whole(all_ns);
    suspect->typical = rs_whole(all_ns - saved_ns);
}

static void examine_ranks(const struct speeds *speeds, struct rs_suspect *suspects) {
    const struct rs_graph *graph = speeds->search->graph;
    const struct rs_series *series = &speeds->series;
    double usual_least =
        rs_least_excess(speeds->family->family, speeds->group.slowness, RS_LEAST_KERNEL_EXCESS);
    float *excess = RS_NEW(float, series->count);
    for (size_t row = 0; row < speeds->family->owns.count; row++) {
        size_t own = speeds->family->owns.items[row];
        int32_t rank = graph->own.items[own].rank;
        struct rs_suspect suspect = {
            .gpu = speeds->group.gpus[rank].number, .name = -1, .site = -1};
        double least =
            rs_is_shared(graph, (int32_t)suspect.gpu) ? RS_LEAST_OTHER_EXCESS : usual_least;
        bool has_any = false;
        rs_find_deviations(series, row, true, excess);
        for (size_t i = 0; i < series->count; i++) {
            excess[i] = excess[i] > least * series->medians[i] ? excess[i] : 0;
            has_any |= excess[i] > 0;
        }
        if (!has_any || !speeds->group.gpus[rank].is_timed)
            continue;
        struct comparison sums = compare(speeds, own, excess);
        if (is_slower(speeds, &sums, &suspect)) {
            speed_up(speeds, own, excess, &suspect);
            suspects[rank] = suspect;
        }
    }
    free(excess);
}

/* Collective. The means become those of the new times. */
static void update_means(struct rs_search *search, struct rs_family_work *family) {
    uint32_t kernels = search->work->sorts[RS_KERNELS];
    float *was_ns = family->means_ns, *drag = rs_drag_of(&search->remedies, family, RS_KERNELS);
    family->means_ns = rs_find_mean_cells(search->graph, search->work, family);
    for (size_t i = 0; i < family->count; i++)
        drag[i] = (float)((1 + rs_sum_cells(was_ns, &family->stretches[i], kernels)) /
                          (1 + rs_sum_cells(family->means_ns, &family->stretches[i], kernels)));
    free(was_ns);
}

/* Collective. */
static void examine_family(struct speeds *speeds, struct rs_suspect *suspects) {
    const struct rs_search *search = speeds->search;
    rs_find_fast_group(&speeds->group, speeds->family);
    speeds->series = rs_series_of(speeds->family, search->work->sorts[RS_KERNELS]);
    speeds->rates = RS_NEW(float, speeds->family->cell_count);
    float *usual_ns = find_rates(speeds);
    fill_series(speeds, usual_ns);
    free(usual_ns);
    struct rs_sample sample = rs_sample_of(search->graph, speeds->family, speeds->group.is_fast);
    rs_series_summarise(&speeds->series, &sample);
    free(find_rates(speeds));
    examine_ranks(speeds, suspects);
    rs_series_free(&speeds->series);
    free(speeds->rates);
    int64_t slow = 0;
    RS_VECTOR_EACH (own, &speeds->family->owns)
        slow += search->remedies.own[*own].speed != NULL;
    rs_team_sum(search->graph->team, &slow, 1);
    if (slow)
        update_means(speeds->search, speeds->family);
}

/* Collective. Each process has changed only its own ranks'. */
static void share_totals(const struct rs_search *search) {
    const struct rs_graph *graph = search->graph;
    for (int32_t rank = 0; (size_t)rank < graph->rank_count; rank++)
        for (size_t i = 0;
             graph->ranks[rank].owner != graph->team->rank && i < search->work->categories; i++)
            rs_totals_of(search->work, rank)[i] = (struct rs_total){0};
    RS_TEAM_SUM(graph->team, search->work->totals, graph->rank_count * search->work->categories);
}

void rs_find_slow_gpus(struct rs_search *search) {
    const struct rs_graph *graph = search->graph;
    struct speeds speeds = {search, .group = rs_fast_group_of(search)};
    struct rs_suspect *suspects = RS_NEW(struct rs_suspect, graph->rank_count);
    for (size_t i = 0; i < search->work->family_count; i++) {
        speeds.family = &search->work->families[i];
        if (speeds.family->family->has_gpu && rs_is_comparable(speeds.family->family))
            examine_family(&speeds, suspects);
    }
    share_totals(search);
    rs_add_cases(search, suspects,
                 (struct rs_case){.finding.cause = RS_SLOWER_GPU, .fixes = {RS_FIX_SPEED}});
    rs_fast_group_free(&speeds.group);
}
