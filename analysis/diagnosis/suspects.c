/* A false alarm costs the user a day, so a rank is a suspect only for an excess that is clear of
 * the noise, and that it does not make up for elsewhere. */
#include "analysis/diagnosis/suspects.h"

#include "analysis/support/exchange.h"
#include "analysis/support/thresholds.h"

#include <math.h>

struct search {
    const struct rs_diagnosis_input *input;
    struct rs_loads *loads;
    size_t own;
    double *excess; /* by category and group, of the current rank */
};

static double *excess_of(const struct search *search, size_t category) {
    return search->excess + category * search->loads->groups;
}

static double typical_of(const struct search *search, size_t group, size_t category) {
    return search->loads->typical[rs_cell(search->loads, 0, group) + category];
}

/* Categories from `first` to before `end`. */
struct range {
    size_t first, end;
};

static double sum_in_group(const struct search *search, struct range range, size_t group) {
    double sum = 0;
    for (size_t category = range.first; category < range.end; category++)
        sum += excess_of(search, category)[group];
    return sum;
}

/* Ranks may run other kernels, or reach other calls, and still have as much to do. */
static void limit_to(const struct search *search, struct range range, size_t total) {
    rs_find_excess(search->loads, search->own, total, 0, excess_of(search, total));
    for (size_t group = 0; group < search->loads->groups; group++) {
        double sum = sum_in_group(search, range, group),
               limit = RS_MAX(excess_of(search, total)[group], 0);
        /* A spike may be clear in its own category, and only likely in the noisier total. */
        double measured = search->loads->cells[rs_cell(search->loads, search->own, group) + total] -
                          typical_of(search, group, total);
        if (measured > sum / 2 && measured > 2 * search->loads->noise[total])
            continue;
        for (size_t category = range.first; limit < RS_MADE_UP_FOR * sum && category < range.end;
             category++)
            excess_of(search, category)[group] *= limit / sum;
    }
}

/* Returns whether there is any. */
static bool find_excess(const struct search *search, struct range range, double least) {
    double sum = 0;
    for (size_t category = range.first; category < range.end; category++)
        rs_find_excess(search->loads, search->own, category, least, excess_of(search, category));
    for (size_t group = 0; group < search->loads->groups; group++)
        sum += sum_in_group(search, range, group);
    return sum > 0;
}

/* Of one category, over the active groups: those in which the rank has an excess. */
struct comparison {
    double own, typical, groups;
};

static struct comparison compare(const struct search *search, const bool *active, size_t category,
                                 size_t reach) {
    struct comparison sums = {0};
    for (size_t group = 0; group < search->loads->groups; group++) {
        if (active[group] || active[group - RS_MIN(group, reach)] ||
            active[RS_MIN(group + reach, search->loads->groups - 1)]) {
            sums.own += search->loads->cells[rs_cell(search->loads, search->own, group) + category];
            sums.typical += typical_of(search, group, category);
            sums.groups++;
        }
    }
    return sums;
}

/* All kernels of weight are slower by about one factor, with equal grids. One kernel alone can tell
 * that only with NVML's help. A spell of slowness need not end with a step, so the neighbouring
 * steps count too. */
static bool is_slower_gpu(const struct search *search, const bool *active, bool timed,
                          struct rs_suspect *suspect) {
    const struct rs_loads *loads = search->loads;
    struct comparison all = compare(search, active, RS_LOAD_KERNELS, 1),
                      blocks = compare(search, active, RS_LOAD_BLOCKS, 0);
    double slowdown = all.own / all.typical - 1;
    int alike = 0, unlike = 0;
    for (size_t category = loads->first_kernel; category < loads->categories; category++) {
        struct comparison one = compare(search, active, category, 1);
        if (RS_MAX(one.own, one.typical) <= RS_WEIGHTY_KERNEL * all.typical)
            continue;
        double excess = one.own - one.typical,
               noise = 2 * loads->noise[category] * sqrt(one.groups);
        bool is_alike = excess + noise >= RS_LEAST_LIKE_SLOWDOWN * slowdown * one.typical &&
                        excess - noise <= RS_MOST_LIKE_SLOWDOWN * slowdown * one.typical;
        *(is_alike ? &alike : &unlike) += 1;
        suspect->others_equal |= excess < RS_NO_SLOWDOWN * slowdown * one.typical;
    }
    suspect->more_blocks = blocks.own > RS_EQUAL_COUNTS * blocks.typical;
    const struct rs_diagnosis_input *input = search->input;
    bool has_low_clock = suspect->gpu >= 0 && input->health->gpus[suspect->gpu].samples &&
                         rs_mean_clock_mhz(&input->health->gpus[suspect->gpu]) <
                             RS_LOW_CLOCK * input->health->usual_clocks_mhz[suspect->gpu];
    return timed && !suspect->more_blocks && !unlike && all.typical > 0 && slowdown > 0 &&
           alike + has_low_clock >= 2;
}

/* Sets the factors too. */
static void total_excess(const struct search *search, struct range range,
                         struct rs_suspect *suspect) {
    double most = 0, sum = 0;
    for (size_t category = range.first; category < range.end; category++) {
        double total = 0;
        for (size_t group = 0; group < search->loads->groups; group++) {
            double excess = excess_of(search, category)[group],
                   typical = typical_of(search, group, category);
            size_t cell = rs_cell(search->loads, search->own, group) + category;
            if (excess <= 0)
                continue;
            /* By the ratio, so that the rank keeps its noise; but no more than is asked for. */
            double expected = RS_MAX(typical + excess, RS_MADE_UP_FOR * search->loads->cells[cell]);
            search->loads->factors[cell] = (float)(1 - excess / expected);
            total += excess;
        }
        suspect->categories |= (int64_t)(total > 0) << category;
        suspect->category = total > most ? (int64_t)category : suspect->category;
        most = RS_MAX(most, total);
        sum += total;
    }
    suspect->excess_ns = rs_whole(sum);
}

static void examine(const struct search *search, enum rs_excess_kind kind, bool timed,
                    struct rs_suspect *suspect) {
    const struct rs_loads *loads = search->loads;
    bool is_shared = rs_is_shared(search->input->graph, (int32_t)suspect->gpu);
    const struct {
        enum rs_cause cause;
        struct range range;
        size_t total;
        double least;
    } kinds[RS_EXCESS_KINDS] = {
        [RS_IN_KERNELS] = {RS_MORE_WORK,
                           {loads->first_kernel, loads->categories},
                           RS_LOAD_KERNELS,
                           is_shared ? RS_LEAST_OTHER_EXCESS : RS_LEAST_KERNEL_EXCESS},
        [RS_IN_HOST_CODE] = {RS_HOST_WORK,
                             {RS_FIRST_HOST_LOAD, loads->first_kernel},
                             RS_LOAD_HOST,
                             RS_LEAST_OTHER_EXCESS},
        [RS_IN_TRANSFERS] = {RS_TRANSFERS,
                             {RS_LOAD_TRANSFERS, RS_LOAD_TRANSFERS + 1},
                             RS_LOAD_TRANSFERS,
                             RS_LEAST_OTHER_EXCESS},
        [RS_IN_NETWORK] = {RS_NETWORK,
                           {RS_LOAD_NETWORK, RS_LOAD_NETWORK + 1},
                           RS_LOAD_NETWORK,
                           RS_LEAST_OTHER_EXCESS}};
    struct range range = kinds[kind].range;
    size_t shown = kinds[kind].total;
    if (!find_excess(search, range, kinds[kind].least))
        return;
    if (shown != range.first)
        limit_to(search, range, shown);
    if (kind != RS_IN_NETWORK)
        limit_to(search, range, RS_LOAD_WORK);
    bool *active = RS_NEW(bool, loads->groups);
    for (size_t group = 0; group < loads->groups; group++)
        active[group] = sum_in_group(search, range, group) > 0;
    suspect->cause = kinds[kind].cause;
    if (kind == RS_IN_KERNELS && is_slower_gpu(search, active, timed, suspect))
        suspect->cause = RS_SLOWER_GPU;
    total_excess(search, range, suspect);
    struct comparison evidence = compare(
        search, active, suspect->cause == RS_MORE_WORK ? (size_t)suspect->category : shown, 0);
    suspect->own_ns = rs_whole(evidence.own);
    suspect->typical_ns = rs_whole(evidence.typical);
    free(active);
}

static void examine_rank(const struct search *search, const struct rs_suspects *suspects) {
    const struct rs_graph *graph = search->input->graph;
    const struct rs_own_rank *own = &graph->own.items[search->own];
    const struct rs_activity *heaviest = NULL;
    int64_t kernels_ns = 0;
    bool timed = true;
    RS_EACH_ACTIVITY (activity, graph, own) {
        if (activity->kind == RS_NODE_KERNEL) {
            heaviest = heaviest && heaviest->time_ns >= activity->time_ns ? heaviest : activity;
            kernels_ns += activity->time_ns;
            timed &= activity->timed;
        }
    }
    int32_t gpu = heaviest ? heaviest->gpu : -1;
    for (enum rs_excess_kind kind = 0; kind < RS_EXCESS_KINDS; kind++) {
        struct rs_suspect *suspect = &suspects->all[(size_t)own->rank * RS_EXCESS_KINDS + kind];
        bool is_on_gpu = kind == RS_IN_KERNELS || kind == RS_IN_SHARING;
        *suspect = (struct rs_suspect){.rank = own->rank, .gpu = is_on_gpu ? gpu : -1};
        if (kind == RS_IN_SHARING && gpu >= 0 && suspects->crowding[gpu] != 1) {
            suspect->cause = RS_SHARED_GPU;
            suspect->excess_ns = kernels_ns;
        } else if (kind != RS_IN_SHARING && (kind != RS_IN_NETWORK || graph->clock_known)) {
            examine(search, kind, timed, suspect);
        }
    }
}

struct rs_suspects rs_find_suspects(const struct rs_diagnosis_input *input) {
    const struct rs_graph *graph = input->graph;
    struct rs_suspects suspects = {
        .all = RS_NEW(struct rs_suspect, graph->rank_count * RS_EXCESS_KINDS)};
    rs_find_crowding(input, &suspects);
    struct search search = {input, input->loads, 0,
                            RS_NEW(double, input->loads->groups * input->loads->categories)};
    for (; search.own < graph->own.count && graph->compared_count > 1; search.own++)
        if (graph->ranks[graph->own.items[search.own].rank].compared)
            examine_rank(&search, &suspects);
    free(search.excess);
    RS_TEAM_SUM(input->graph->team, suspects.all, graph->rank_count * RS_EXCESS_KINDS);
    return suspects;
}
