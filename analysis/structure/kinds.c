/* Finds the stretches that are one place in the program. They lie between the same anchors, hold
 * the same kernels, and take a typical rank a like time: one function of the program's may end
 * several. */
#include "analysis/structure/medians.h"
#include "analysis/support/thresholds.h"
#include "base/hash.h"

#include <math.h>

enum { MOST_KINDS = 4096 };

/* Collective. Returns a typical rank's work in each stretch. */
static float *weigh(const struct rs_graph *graph, const struct rs_work *work,
                    struct rs_family_work *family) {
    size_t count = family->count;
    float *values = RS_NEW(float, family->owns.count *count), *usual_ns = RS_NEW(float, count);
    int64_t *most_ns = RS_NEW(int64_t, count);
    for (size_t row = 0; row < family->owns.count; row++) {
        const float *times_ns = work->own[family->owns.items[row]].times_ns;
        for (size_t i = 0; i < count; i++) {
            double sum_ns = rs_sum_cells(times_ns, &family->stretches[i], UINT32_MAX);
            values[row * count + i] = (float)sum_ns;
            most_ns[i] = RS_MAX(most_ns[i], rs_whole(sum_ns));
        }
    }
    rs_team_reduce(graph->team, most_ns, (int)count, MPI_MAX);
    for (size_t i = 0; i < count; i++) {
        double mean_ns = rs_sum_cells(family->means_ns, &family->stretches[i], UINT32_MAX);
        family->stretches[i].imbalance_ns = (float)RS_MAX((double)most_ns[i] - mean_ns, 0);
    }
    struct rs_sample sample = rs_sample_of(graph, family, NULL);
    rs_find_medians(&sample, values, count, false, usual_ns);
    free(most_ns);
    free(values);
    return usual_ns;
}

/* A time counts as a known one's if it is within a factor of that. So a series of like times is not
 * split by a fixed edge. */
static uint16_t find_kind(struct rs_family_work *family, struct rs_map *numbers, uint64_t place,
                          double time_ns) {
    /* The map has 32 bits for the first one's microseconds. */
    time_ns = fmin(fmax(time_ns, RS_LEAST_TOLD_STRETCH_NS), (double)INT32_MAX * RS_US);
    for (uint64_t key = place >> 1 | UINT64_C(1) << 62;; key++) {
        if (family->kinds.count == MOST_KINDS)
            return (uint16_t)(place % MOST_KINDS);
        union rs_word *known = rs_map_at(numbers, key);
        if (!known->number) {
            RS_PUSH(&family->kinds, (struct rs_stretch_kind){0});
            *known = (union rs_word){
                .halves = {(int32_t)family->kinds.count, (int32_t)(time_ns / RS_US)}};
        }
        double first_ns = (double)known->halves[1] * RS_US;
        if (time_ns < RS_LIKE_STRETCHES * first_ns + RS_US &&
            first_ns < RS_LIKE_STRETCHES * time_ns)
            return (uint16_t)(known->halves[0] - 1);
    }
}

/* A loop's first turn comes after another anchor than the rest do. `places` is by kind, and leaves
 * out that anchor. */
static void join_first_turns(struct rs_family_work *family, const uint64_t *places,
                             const float *usual_ns) {
    struct rs_stretch_kind *kinds = family->kinds.items;
    for (size_t i = 0; i < family->count; i++) {
        struct rs_stretch *stretch = &family->stretches[i];
        struct rs_stretch_kind *own = &kinds[stretch->kind];
        for (size_t other = 0; stretch->categories && own->count < RS_LEAST_STEADY_STEPS &&
                               other < family->kinds.count;
             other++) {
            double other_ns = kinds[other].usual_ns / (double)RS_MAX(kinds[other].count, 1);
            if (places[other] != places[stretch->kind] ||
                kinds[other].count < RS_LEAST_STEADY_STEPS ||
                fabs(usual_ns[i] - other_ns) >
                    RS_LIKE_FIRST_TURN * other_ns + RS_LEAST_TOLD_STRETCH_NS)
                continue;
            own->count--;
            own->usual_ns -= usual_ns[i];
            kinds[other].count++;
            kinds[other].usual_ns += usual_ns[i];
            stretch->kind = (uint16_t)other;
            break;
        }
    }
}

void rs_find_kinds(const struct rs_graph *graph, const struct rs_work *work, bool has_steps,
                   struct rs_family_work *family) {
    float *usual_ns = weigh(graph, work, family);
    struct rs_map numbers = {0};
    uint32_t told = work->sorts[RS_KERNELS] | work->sorts[RS_FILES];
    uint64_t *places = RS_NEW(uint64_t, MOST_KINDS);
    double all_ns = 0;
    for (size_t i = 0, before = 0; i < family->count; i++) {
        struct rs_stretch *stretch = &family->stretches[i];
        if (stretch->categories) {
            uint64_t place = rs_hash_combine(stretch->anchor, stretch->categories & told);
            stretch->kind =
                find_kind(family, &numbers, rs_hash_combine(place, before), usual_ns[i]);
            places[stretch->kind] = place;
            family->kinds.items[stretch->kind].count++;
            family->kinds.items[stretch->kind].usual_ns += usual_ns[i];
            all_ns += usual_ns[i];
        }
        before = stretch->anchor ? stretch->anchor : before;
    }
    join_first_turns(family, places, usual_ns);
    free(places);
    double repeated_ns = 0;
    RS_VECTOR_EACH (kind, &family->kinds)
        repeated_ns += kind->count < RS_LEAST_STEADY_STEPS ? 0 : kind->usual_ns;
    /* Beside a GPU's work, the host's is mostly start-up. */
    bool has_loop = repeated_ns > RS_LEAST_PHASE * all_ns || family->family->has_gpu;
    size_t first = 0;
    RS_VECTOR_EACH (kind, &family->kinds) {
        bool is_main = has_loop ? 2 * kind->usual_ns >= all_ns && !(has_steps && kind->count == 1)
                                : kind->usual_ns >= RS_LEAST_MAIN_WORK * all_ns;
        kind->is_rare = kind->count < RS_LEAST_STEADY_STEPS && !is_main;
        kind->first = first;
        first += kind->count;
        kind->count = 0;
    }
    family->order = RS_NEW(uint32_t, first);
    for (size_t i = 0; i < family->count; i++) {
        if (family->stretches[i].categories) {
            struct rs_stretch_kind *kind = &family->kinds.items[family->stretches[i].kind];
            family->order[kind->first + kind->count++] = (uint32_t)i;
        }
    }
    rs_map_free(&numbers);
    free(usual_ns);
}
