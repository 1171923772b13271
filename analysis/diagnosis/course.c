/* When a case's excess comes: in which steps and phase, and whether it stays on its ranks. */
#include "analysis/diagnosis/cases.h"
#include "analysis/support/thresholds.h"
#include "base/statistics.h"

#include <math.h>

enum { MOST_PHASES = UINT8_MAX + 1 };

/* Ranks are late side by side, so in each group of steps only the largest excess counts. The lists
 * are by a stretch's step, and so begin and end with what lies outside the steps. */
struct course {
    size_t count;
    int64_t *peaks_ns;
    struct holder {
        int64_t peak_ns, rank, stretch; /* of this process's ranks */
    } * holders;
    int64_t sum_ns, steady_ns;          /* of the peaks: all, and those in the steps */
    int64_t most_ns;                    /* of one rank, in all */
    int64_t phases_ns[MOST_PHASES + 1]; /* summed over the ranks; the last is the total */
};

static void add_transfers(const struct rs_search *search, size_t own, double *excess_ns) {
    const struct rs_graph *graph = search->graph;
    RS_EACH_NODE (node, graph, &graph->own.items[own])
        if (node->stretch && rs_shows_network(graph, node))
            excess_ns[node->stretch - 1] +=
                (double)rs_slowness_ns(graph, &search->remedies, node, rs_own_time_ns(graph, node));
}

static void add_own_gpus(const struct rs_search *search, size_t own, double *excess_ns) {
    RS_EACH_NODE (node, search->graph, &search->graph->own.items[own])
        if (node->stretch && node->kind == RS_NODE_KERNEL)
            excess_ns[node->stretch - 1] +=
                rs_kernel_own_ns(search->graph, node) *
                (1 - rs_factor_among_gpus(&search->remedies, node, RS_FIX_CUT_GPUS));
}

/* By stretch: what the fixes take off the rank's time. The caller frees it. */
static double *find_excess(const struct rs_search *search, size_t own, uint32_t fixes) {
    const struct rs_own_work *cells = &search->work->own[own];
    double *excess_ns = RS_NEW(double, cells->family->count);
    if (fixes == RS_FIX_NETWORK || fixes == RS_FIX_CUT_GPUS) {
        (fixes == RS_FIX_NETWORK ? add_transfers : add_own_gpus)(search, own, excess_ns);
        return excess_ns;
    }
    for (size_t i = 0; i < cells->family->count; i++) {
        const struct rs_stretch *stretch = &cells->family->stretches[i];
        RS_EACH_CELL (cell, category, stretch, UINT32_MAX) {
            struct rs_factors factors =
                rs_factors_of(search->graph, &search->remedies, own, stretch, (int)category, NULL);
            double factor = rs_factor_under(&factors, fixes);
            /* A slower GPU's times have been multiplied already. */
            excess_ns[i] += cells->times_ns[cell] * (1 - factor) /
                            (fixes == RS_FIX_SPEED && factor > 0 ? factor : 1);
        }
    }
    return excess_ns;
}

static void add_rank(const struct rs_search *search, size_t own, uint32_t fixes,
                     struct course *course) {
    const struct rs_family_work *family = search->work->own[own].family;
    bool has_phases = family == &search->work->families[search->roles->largest];
    double *excess_ns = find_excess(search, own, fixes);
    int64_t all_ns = 0, sum_ns = 0;
    for (size_t i = 0, largest = 0; i < family->count; i++) {
        const struct rs_stretch *stretch = &family->stretches[i];
        int64_t own_ns = RS_MAX(rs_whole(excess_ns[i]), 0);
        largest = !sum_ns || excess_ns[i] > excess_ns[largest] ? i : largest;
        sum_ns = rs_add_saturating(sum_ns, own_ns);
        all_ns = rs_add_saturating(all_ns, own_ns);
        course->phases_ns[stretch->phase] += has_phases ? own_ns : 0;
        if (sum_ns > course->holders[stretch->step].peak_ns)
            course->holders[stretch->step] =
                (struct holder){sum_ns, search->graph->own.items[own].rank, (int64_t)largest};
        sum_ns = i + 1 < family->count && stretch[1].step == stretch->step ? sum_ns : 0;
    }
    course->phases_ns[MOST_PHASES] += all_ns;
    course->most_ns = RS_MAX(course->most_ns, all_ns);
    free(excess_ns);
}

static struct course course_of(const struct rs_search *search, const struct rs_case *one) {
    const struct rs_graph *graph = search->graph;
    size_t count = search->steps->group_count + 2;
    struct course course = {count, RS_NEW(int64_t, count), RS_NEW(struct holder, count),
                            .sum_ns = 0};
    uint32_t *fixes = RS_NEW(uint32_t, graph->own.count);
    rs_add_fixes(search, one, one->finding.remedy, fixes);
    for (size_t own = 0; own < graph->own.count; own++)
        if (fixes[own])
            add_rank(search, own, fixes[own], &course);
    free(fixes);
    for (size_t i = 0; i < count; i++)
        course.peaks_ns[i] = course.holders[i].peak_ns;
    rs_team_reduce(graph->team, course.peaks_ns, (int)count, MPI_MAX);
    rs_team_reduce(graph->team, &course.most_ns, 1, MPI_MAX);
    rs_team_sum(graph->team, course.phases_ns, MOST_PHASES + 1);
    for (size_t i = 0; i < count; i++) {
        course.sum_ns = rs_add_saturating(course.sum_ns, course.peaks_ns[i]);
        course.steady_ns =
            rs_add_saturating(course.steady_ns, i && i + 1 < count ? course.peaks_ns[i] : 0);
    }
    return course;
}

static void free_course(struct course *course) {
    free(course->peaks_ns);
    free(course->holders);
}

/* Weighted by size, so that steps with none, or with noise, count little. */
static double usual_peak_ns(const struct course *course) {
    double weighted = 0;
    for (size_t i = 1; i + 1 < course->count; i++)
        weighted += (double)course->peaks_ns[i] * (double)course->peaks_ns[i];
    return weighted / (double)RS_MAX(course->steady_ns, 1);
}

/* Of those near the usual size, the one nearest to the middle of the course. */
static size_t find_usual_group(const int64_t *peaks_ns, double usual_ns, size_t first,
                               size_t last) {
    size_t best = first;
    double least = INFINITY;
    for (size_t group = first; group <= last; group++) {
        double off_centre =
            fabs(2 * (double)group - (double)(first + last)) / (double)(last - first + 1);
        double distance = fabs((double)peaks_ns[group] - usual_ns) + 0.05 * usual_ns * off_centre;
        best = distance < least ? group : best;
        least = RS_MIN(least, distance);
    }
    return best;
}

/* The distance between the steps with an excess, if nearly all have the same. */
static int64_t find_period(const struct rs_tally *distances, size_t active) {
    return active >= RS_LEAST_STEPS && 4 * distances->most >= 3 * (active - 1) &&
                   distances->commonest > 1
               ? distances->commonest
               : 0;
}

/* A kernel cannot be late in a step that does not run it. */
static size_t count_chances(const struct rs_search *search, const struct rs_finding *finding,
                            size_t first, size_t last) {
    const struct rs_work *work = search->work;
    const struct rs_suspect *worst = finding->suspects.items;
    size_t category = work->first_kernel, chances = 0, counted = 0;
    if (finding->cause != RS_MORE_WORK)
        return last - first + 1;
    while (category + 1 < work->categories && work->names[category].name != worst->name)
        category++;
    const struct rs_family_work *family = &work->families[search->roles->family_of[worst->rank]];
    for (size_t i = 0; i < family->count; i++) {
        size_t step = family->stretches[i].step;
        if (step > RS_MAX(first, counted) && step <= last + 1 &&
            (family->stretches[i].categories >> category & 1)) {
            chances++;
            counted = step;
        }
    }
    return chances;
}

static void find_steps(const struct rs_search *search, const struct course *course,
                       struct rs_finding *finding) {
    const struct rs_steps *steps = search->steps;
    const int64_t *peaks_ns = course->peaks_ns + 1;
    double usual_ns = usual_peak_ns(course);
    size_t first = 0, last = 0, active = 0;
    struct rs_tally distances = {0};
    for (size_t group = 0; group < steps->group_count; group++) {
        if ((double)peaks_ns[group] < RS_LEAST_BESIDE_WORST * usual_ns)
            continue;
        if (active)
            rs_require(rs_tally_add(&distances, (int64_t)(group - last)));
        first = active++ ? first : group;
        last = group;
    }
    finding->peak_ns = rs_whole(usual_ns) / steps->per_group;
    finding->usual_group = find_usual_group(peaks_ns, usual_ns, first, last);
    finding->first_step = rs_first_step_of(steps, first);
    finding->last_step = RS_MIN(rs_first_step_of(steps, last + 1), steps->first + steps->count) - 1;
    finding->steps =
        RS_MIN((int64_t)active * steps->per_group, finding->last_step - finding->first_step + 1);
    finding->period = steps->per_group == 1 ? find_period(&distances, active) : 0;
    rs_map_free(&distances.counts);
    /* What follows the last step may be its checkpoint. */
    finding->steps += finding->period && steps->group_count - last == (size_t)finding->period &&
                      (double)peaks_ns[steps->group_count] >= RS_LEAST_BESIDE_WORST * usual_ns;
    if (2 * active <= count_chances(search, finding, first, last) + (finding->period > 0) ||
        (active < RS_LEAST_STEPS && steps->group_count > 2 * active))
        finding->pattern = RS_SPIKES;
    else if ((double)course->most_ns < RS_DOMINANT_SHARE * (double)course->sum_ns)
        finding->pattern = RS_MOVING;
}

/* Collective. `step` is a stretch's. */
static void find_holder(const struct rs_graph *graph, const struct course *course, size_t step,
                        struct rs_finding *finding) {
    const struct holder *holder = &course->holders[step];
    int64_t least = holder->peak_ns && holder->peak_ns == course->peaks_ns[step]
                        ? holder->rank << 32 | holder->stretch
                        : INT64_MAX;
    rs_team_reduce(graph->team, &least, 1, MPI_MIN);
    if (least == INT64_MAX)
        return;
    finding->usual_rank = (int32_t)(least >> 32);
    finding->usual_stretch = finding->steps ? 0 : (size_t)(uint32_t)least + 1;
}

/* Where the trouble moves, a rank that has it in one step is named like the others. */
static bool drop_minor_suspects(const struct course *course, struct rs_finding *finding) {
    double worst_ns = (double)finding->suspects.items[0].excess_ns;
    double measure_ns = (double)course->most_ns >= RS_DOMINANT_SHARE * (double)course->sum_ns
                            ? worst_ns
                            : RS_MIN(usual_peak_ns(course), worst_ns);
    size_t count = finding->suspects.count;
    while ((double)RS_LAST(&finding->suspects)->excess_ns < RS_LEAST_BESIDE_WORST * measure_ns)
        finding->suspects.count--;
    return finding->suspects.count < count;
}

void rs_find_course(const struct rs_search *search, struct rs_case *one) {
    struct rs_finding *finding = &one->finding;
    if (!one->fixes[finding->remedy == RS_SPREAD] || finding->cause == RS_STAGE ||
        finding->cause == RS_SHARED_CORE) {
        one->peak_ns = one->bound_ns = search->graph->reported_ns;
        finding->pattern = finding->remedy == RS_REORDER ? RS_SPIKES : RS_STEADY;
        return;
    }
    struct course course = course_of(search, one);
    if (drop_minor_suspects(&course, finding) && finding->remedy == RS_REMOVE) {
        free_course(&course);
        course = course_of(search, one);
    }
    one->peak_ns = course.sum_ns;
    one->bound_ns = course.phases_ns[MOST_PHASES];
    if ((double)course.steady_ns >= RS_LEAST_BESIDE_WORST * (double)course.sum_ns) {
        find_steps(search, &course, finding);
        find_holder(search->graph, &course, finding->usual_group + 1, finding);
    } else {
        bool is_after = course.peaks_ns[course.count - 1] > course.peaks_ns[0];
        finding->first_step = finding->last_step =
            is_after ? finding->last_step : finding->first_step;
        finding->usual_group = is_after ? course.count - 3 : 0;
        finding->steps = 0;
        finding->pattern = RS_SPIKES;
        find_holder(search->graph, &course, is_after ? course.count - 1 : 0, finding);
    }
    bool is_work = finding->cause == RS_MORE_WORK || finding->cause == RS_HOST_WORK;
    if (is_work && finding->pattern == RS_MOVING && finding->remedy == RS_SPREAD) {
        RS_VECTOR_EACH (suspect, &finding->suspects)
            suspect->detail = finding->cause == RS_HOST_WORK ? RS_IN_HOST_CODE : suspect->detail;
        finding->cause = RS_MOVING_WORK;
        one->fixes[RS_REMOVE] = 0;
    }
    if (finding->cause == RS_MOVING_WORK)
        finding->pattern = RS_MOVING;
    for (int phase = 0; phase < MOST_PHASES; phase++)
        if ((double)course.phases_ns[phase] > RS_NEARLY_ALL * (double)course.phases_ns[MOST_PHASES])
            finding->phase = phase;
    free_course(&course);
}
