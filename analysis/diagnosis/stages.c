/* Finds the roles that have more to do than the others: the stages of a pipeline, or families such
 * as particle and mesh ranks. The remedy moves work among them, so a role that has little by design
 * stays out of it. */
#include "analysis/diagnosis/cases.h"
#include "analysis/support/thresholds.h"

/* A stage, or a family that has none. */
struct unit {
    RS_SUMMED(time_ns, ranks, categories_ns[RS_MOST_CATEGORIES]);
};

static size_t unit_of(const struct rs_roles *roles, int32_t rank) {
    const struct rs_family *family = rs_family_of(roles, rank);
    return (size_t)roles->role_of[family->stages ? rank : family->ranks[0]];
}

/* Its kernels, or without any its host code, less what is its own trouble. */
static void add_load(const struct rs_search *search, size_t own, uint32_t fixes,
                     struct unit *unit) {
    const struct rs_own_work *cells = &search->work->own[own];
    const struct rs_family_work *family = cells->family;
    uint32_t categories = search->work->sorts[family->family->has_gpu ? RS_KERNELS : RS_HOST_CODE];
    double sums_ns[RS_MOST_CATEGORIES] = {0};
    for (const struct rs_stretch *stretch = family->stretches;
         stretch < family->stretches + family->count; stretch++) {
        bool is_step = rs_is_in_steps(search->steps, stretch);
        if (!stretch->categories ||
            (family->kinds.items[stretch->kind].is_rare && !(is_step && family->family->has_gpu)))
            continue;
        RS_EACH_CELL (cell, category, stretch, categories) {
            struct rs_factors factors = fixes ? rs_factors_of(search->graph, &search->remedies, own,
                                                              stretch, (int)category, NULL)
                                              : (struct rs_factors){.changes = false};
            sums_ns[category] += cells->times_ns[cell] * rs_factor_under(&factors, fixes);
        }
    }
    for (size_t i = 0; i < RS_MOST_CATEGORIES; i++) {
        unit->categories_ns[i] += rs_whole(sums_ns[i]);
        unit->time_ns += rs_whole(sums_ns[i]);
    }
    unit->ranks++;
}

/* Collective. By role. */
static struct unit *find_units(const struct rs_search *search) {
    const struct rs_graph *graph = search->graph;
    struct unit *units = RS_NEW(struct unit, search->roles->all.count);
    uint32_t *fixes = RS_NEW(uint32_t, graph->own.count);
    RS_VECTOR_EACH (one, &search->cases)
        if (one->finding.remedy == RS_REMOVE && one->finding.cause != RS_SLOWER_GPU)
            rs_add_fixes(search, one, RS_REMOVE, fixes);
    for (size_t own = 0; own < graph->own.count; own++) {
        const struct rs_family *family = rs_family_of(search->roles, graph->own.items[own].rank);
        if (!family || family->is_on_demand)
            continue;
        add_load(search, own, fixes[own],
                 &units[unit_of(search->roles, graph->own.items[own].rank)]);
    }
    free(fixes);
    RS_TEAM_SUM(graph->team, units, search->roles->all.count);
    return units;
}

static double mean_of(struct unit unit) {
    return (double)unit.time_ns / (double)RS_MAX(unit.ranks, 1);
}

static const struct rs_family *family_of(const struct rs_roles *roles, size_t role) {
    return &roles->families.items[roles->all.items[role].family];
}

/* Empties the units that take no part, and returns the sum of the rest, with the categories that
 * all of those have. */
static struct unit keep_takers(const struct rs_roles *roles, struct unit *units) {
    bool has_gpu = roles->families.items[roles->largest].has_gpu;
    double most_ns = 0;
    for (size_t i = 0; i < roles->all.count; i++)
        if (family_of(roles, i)->has_gpu == has_gpu)
            most_ns = RS_MAX(most_ns, mean_of(units[i]));
    struct unit all = {0};
    for (size_t i = 0; i < roles->all.count; i++) {
        const struct rs_family *family = family_of(roles, i);
        if (family->has_gpu != has_gpu || family->is_master || units[i].time_ns <= 0 ||
            (!family->stages && mean_of(units[i]) < RS_LEAST_SHARE_OF_STAGE * most_ns))
            units[i] = (struct unit){0};
        all.time_ns += units[i].time_ns;
        all.ranks += units[i].ranks;
    }
    for (size_t category = 0; category < RS_MOST_CATEGORIES; category++) {
        bool is_common = true;
        for (size_t i = 0; i < roles->all.count; i++) {
            is_common &= !units[i].ranks || units[i].categories_ns[category] > 0;
            all.categories_ns[category] += units[i].categories_ns[category];
        }
        all.categories_ns[category] *= is_common;
    }
    return all;
}

/* Each gets the mean of the work that all have. What only some have stays, and is made up for. */
static void spread_unit(const struct unit *own, const struct unit *all, float *factors) {
    double common_ns = 0, fixed_ns = 0;
    for (size_t i = 0; i < RS_MOST_CATEGORIES; i++) {
        common_ns += (double)all->categories_ns[i] / (double)all->ranks;
        fixed_ns += all->categories_ns[i] ? 0 : (double)own->categories_ns[i] / (double)own->ranks;
    }
    bool has_common = common_ns > mean_of(*all) / 2 && fixed_ns < mean_of(*all);
    for (size_t i = 0; i < RS_MOST_CATEGORIES; i++) {
        if (!has_common && own->categories_ns[i])
            factors[i] = (float)(mean_of(*all) / mean_of(*own));
        else if (has_common && all->categories_ns[i])
            factors[i] = (float)((double)all->categories_ns[i] / (double)all->ranks *
                                 (mean_of(*all) - fixed_ns) / common_ns /
                                 ((double)own->categories_ns[i] / (double)own->ranks));
    }
}

void rs_find_heavy_stages(struct rs_search *search) {
    const struct rs_graph *graph = search->graph;
    const struct rs_roles *roles = search->roles;
    if (roles->all.count < 2)
        return;
    struct unit *units = find_units(search), all = keep_takers(roles, units), light = {0};
    double mean_ns = mean_of(all), most_ns = 0;
    for (size_t i = 0; i < roles->all.count; i++)
        most_ns = RS_MAX(most_ns, mean_of(units[i]));
    /* Of many roles, some always lie a little above the mean. */
    double heavy_ns = (mean_ns + most_ns) / 2;
    for (size_t i = 0; i < roles->all.count; i++) {
        light.time_ns += mean_of(units[i]) <= heavy_ns ? units[i].time_ns : 0;
        light.ranks += mean_of(units[i]) <= heavy_ns ? units[i].ranks : 0;
    }
    bool is_uneven = most_ns > (1 + RS_LEAST_OTHER_EXCESS) * mean_of(light) && light.ranks;
    struct rs_suspect *suspects = RS_NEW(struct rs_suspect, graph->rank_count);
    for (size_t own = 0; own < graph->own.count; own++) {
        int32_t rank = graph->own.items[own].rank;
        double own_ns = graph->ranks[rank].compared ? mean_of(units[unit_of(roles, rank)]) : 0;
        if (own_ns > 0)
            spread_unit(&units[unit_of(roles, rank)], &all, search->remedies.own[own].stage_even);
        if (!is_uneven || own_ns <= heavy_ns)
            continue;
        search->remedies.own[own].stage_cut = (float)(mean_of(light) / own_ns);
        suspects[rank] = (struct rs_suspect){
            rs_whole(own_ns - mean_ns),
            .gpu = -1,
            .remedy = rs_shares_gpus(graph) ? RS_REMOVE : RS_SPREAD,
            .detail = rs_family_of(roles, rank)->has_gpu ? RS_PLAIN : RS_IN_HOST_CODE,
            .own = rs_whole(own_ns),
            .typical = rs_whole(mean_of(light)),
            .name = -1,
            .site = -1};
    }
    rs_add_cases(search, suspects,
                 (struct rs_case){.finding.cause = RS_STAGE,
                                  .fixes = {RS_FIX_CUT_STAGE, RS_FIX_STAGE},
                                  .reaches_all = true});
    free(units);
}
