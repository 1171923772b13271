#include "analysis/diagnosis/fast_group.h"

#include "analysis/support/thresholds.h"
#include "base/statistics.h"

#include <math.h>

/* In the family's heaviest kind of stretch. It is a median, so that a spell of slowness does not
 * take a rank out of the fast group. */
static double slowness_of(const struct rs_fast_group *group, size_t own,
                          const struct rs_stretch_kind *kind) {
    enum { MOST_SAMPLES = 63 };
    const struct rs_work *work = group->search->work;
    double values[MOST_SAMPLES];
    size_t count = RS_MIN(kind->count, MOST_SAMPLES);
    for (size_t i = 0; i < count; i++) {
        const struct rs_stretch *stretch =
            &group->family->stretches[group->family->order[kind->first + i * kind->count / count]];
        double time_ns = 1, size = 1;
        RS_EACH_CELL (cell, category, stretch, work->sorts[RS_KERNELS]) {
            time_ns += work->own[own].times_ns[cell];
            size += rs_scaled_size(group, own, cell, category);
        }
        values[i] = time_ns / size;
    }
    return rs_spread_of(values, count).median;
}

/* Collective. */
static void find_slowness(const struct rs_fast_group *group) {
    const struct rs_graph *graph = group->search->graph;
    const struct rs_family_work *family = group->family;
    const struct rs_stretch_kind *heaviest = NULL;
    RS_VECTOR_EACH (kind, &family->kinds)
        if (kind->count &&
            (family->stretches[family->order[kind->first]].categories &
             group->search->work->sorts[RS_KERNELS]) &&
            (!heaviest || (kind->is_rare == heaviest->is_rare ? kind->usual_ns > heaviest->usual_ns
                                                              : heaviest->is_rare)))
            heaviest = kind;
    union rs_real *all = RS_NEW(union rs_real, graph->rank_count);
    RS_VECTOR_EACH (own, &family->owns)
        all[graph->own.items[*own].rank].value = heaviest ? slowness_of(group, *own, heaviest) : 1;
    rs_team_sum(graph->team, &all->bits, graph->rank_count);
    for (size_t i = 0; i < family->family->size; i++)
        group->slowness[family->family->ranks[i]] = all[family->family->ranks[i]].value;
    free(all);
}

/* Marks those of a role, or with -1 of the family, that are about as fast as the fastest few. */
static void mark_fast(const struct rs_fast_group *group, int32_t role) {
    const struct rs_family *family = group->family->family;
    const int32_t *role_of = group->search->roles->role_of;
    double *values = RS_NEW(double, family->size);
    size_t count = 0;
    for (const int32_t *rank = family->ranks; rank < family->ranks + family->size; rank++)
        if (role < 0 || role_of[*rank] == role)
            values[count++] = group->slowness[*rank];
    double limit = RS_FAST_GROUP * rs_select(values, count, (count - 1) / RS_RANKS_PER_FASTEST);
    for (const int32_t *rank = family->ranks; rank < family->ranks + family->size; rank++)
        if (role < 0 || role_of[*rank] == role)
            group->is_fast[*rank] = !(group->slowness[*rank] > limit);
    free(values);
}

/* A whole stage that takes longer over equal grids has more to do in them, unless its clocks are
 * low. So each stage of several ranks is measured by its own fast ones. */
static void scale_stage(const struct rs_fast_group *group, int32_t role) {
    const struct rs_search *search = group->search;
    const struct rs_family *family = group->family->family;
    const struct rs_work *work = search->work;
    double times_ns[RS_MOST_CATEGORIES] = {0}, sizes[RS_MOST_CATEGORIES] = {0};
    mark_fast(group, role);
    for (const int32_t *rank = family->ranks; rank < family->ranks + family->size; rank++) {
        if (search->roles->role_of[*rank] != role || !group->is_fast[*rank] ||
            rs_has_low_clock(search->health, group->gpus[*rank].number))
            continue;
        for (size_t i = work->first_kernel; i < work->categories; i++) {
            times_ns[i] += (double)rs_totals_of(work, *rank)[i].time_ns;
            sizes[i] += (double)rs_totals_of(work, *rank)[i].size;
        }
    }
    for (size_t i = work->first_kernel; i < work->categories; i++)
        group->scales[(size_t)role * work->categories + i] =
            sizes[i] > 0 ? times_ns[i] / sizes[i] : 0;
}

/* A stage with low clocks is measured by the other stages. */
static void scale_stages(const struct rs_fast_group *group) {
    const struct rs_roles *roles = group->search->roles;
    size_t categories = group->search->work->categories;
    size_t first = 0, count = (size_t)group->family->family->stages;
    while (&roles->families.items[roles->all.items[first].family] != group->family->family)
        first++;
    for (size_t role = first; role < first + count; role++)
        scale_stage(group, (int32_t)role);
    for (size_t i = group->search->work->first_kernel; i < categories; i++) {
        double least = INFINITY, *scales = group->scales + first * categories + i;
        for (size_t stage = 0; stage < count; stage++)
            least =
                scales[stage * categories] > 0 ? RS_MIN(least, scales[stage * categories]) : least;
        for (size_t stage = 0; stage < count; stage++)
            if (scales[stage * categories] <= 0)
                scales[stage * categories] = isinf(least) ? 1 : least;
    }
}

/* The scales come from totals, which hold any spells of slowness. So each stage's fast ranks are
 * brought to a slowness of 1. */
static void level_stages(const struct rs_fast_group *group) {
    const struct rs_search *search = group->search;
    const struct rs_family *family = group->family->family;
    size_t categories = search->work->categories;
    struct mean {
        double sum, count;
    } *means = RS_NEW(struct mean, search->roles->all.count);
    for (const int32_t *rank = family->ranks; rank < family->ranks + family->size; rank++) {
        if (group->is_fast[*rank] && !rs_has_low_clock(search->health, group->gpus[*rank].number)) {
            means[search->roles->role_of[*rank]].sum += group->slowness[*rank];
            means[search->roles->role_of[*rank]].count++;
        }
    }
    for (size_t i = 0; i < search->roles->all.count * categories; i++)
        if (means[i / categories].count > 0)
            group->scales[i] *= means[i / categories].sum / means[i / categories].count;
    free(means);
}

/* Most GPUs are not slow while NVML shows the same clock on all, and they are of one model. */
static void doubt_slow_majority(const struct rs_fast_group *group) {
    const struct rs_search *search = group->search;
    const struct rs_family *family = group->family->family;
    const int64_t *models = RS_JOB(search->graph->trace, gpus, model);
    size_t sound = 0;
    for (const int32_t *rank = family->ranks; rank < family->ranks + family->size; rank++) {
        int64_t gpu = group->gpus[*rank].number, first = group->gpus[family->ranks[0]].number;
        if (gpu < 0 || first < 0 || models[gpu] != models[first])
            return;
        sound += !group->is_fast[*rank] && search->health->gpus[gpu].samples &&
                 !rs_has_low_clock(search->health, gpu);
    }
    for (size_t i = 0; 2 * sound > family->size && i < family->size; i++)
        group->is_fast[family->ranks[i]] = true;
}

void rs_find_fast_group(struct rs_fast_group *group, const struct rs_family_work *family) {
    group->family = family;
    find_slowness(group);
    if (family->family->stages && (size_t)family->family->stages < family->family->size) {
        scale_stages(group);
        find_slowness(group);
        level_stages(group);
        find_slowness(group);
    }
    mark_fast(group, -1);
    doubt_slow_majority(group);
}

struct rs_fast_group rs_fast_group_of(const struct rs_search *search) {
    const struct rs_graph *graph = search->graph;
    size_t scales = search->roles->all.count * search->work->categories;
    struct rs_fast_group group = {search,
                                  NULL,
                                  RS_NEW(struct rs_gpu_of_rank, graph->rank_count),
                                  RS_NEW(double, graph->rank_count),
                                  RS_NEW(bool, graph->rank_count),
                                  RS_NEW(double, scales)};
    for (size_t i = 0; i < scales; i++)
        group.scales[i] = 1;
    RS_VECTOR_EACH (own, &graph->own) {
        group.gpus[own->rank] = (struct rs_gpu_of_rank){rs_main_gpu(graph, own), .is_timed = true};
        RS_EACH_ACTIVITY (kernel, graph, own)
            group.gpus[own->rank].is_timed &= kernel->kind != RS_NODE_KERNEL || kernel->timed;
    }
    RS_TEAM_SUM(graph->team, group.gpus, graph->rank_count);
    return group;
}

void rs_fast_group_free(struct rs_fast_group *group) {
    free(group->gpus);
    free(group->slowness);
    free(group->is_fast);
    free(group->scales);
}
