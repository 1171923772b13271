/* The function with the most excess is always main(). So each is rated by its excess, times the
 * share of its own time that this is. A helper that all code calls, or a caller that does much
 * else, then ranks below the function that makes the difference. */
#include "analysis/code/culprits.h"

#include "analysis/support/thresholds.h"

#include <math.h>

struct search {
    const struct rs_function_facts *facts;
    const int64_t *callers;
    size_t count;
    bool *is_taken;                 /* by an earlier culprit */
    struct rs_code_time *below;     /* by frame, with its callees */
    struct rs_code_time *functions; /* by a function's first frame */
    int32_t *heaviest;              /* likewise; from 1 */
};

static double rating_of(const struct rs_code_time *time) {
    double excess_ns = (double)rs_code_excess_ns(time);
    return excess_ns > 0 ? excess_ns * excess_ns / (double)RS_MAX(time->whole_ns, time->late_ns)
                         : 0;
}

static bool is_recursion(const struct search *search, size_t frame) {
    for (int64_t above = search->callers[frame]; above >= 0; above = search->callers[above])
        if (search->facts[above].function == search->facts[frame].function)
            return true;
    return false;
}

static void sum_up(struct search *search, const struct rs_profile *profile) {
    for (size_t i = 0; i < search->count; i++) {
        search->below[i] = search->is_taken[i] ? (struct rs_code_time){0} : profile->frames[i];
        search->functions[i] = (struct rs_code_time){0};
        search->heaviest[i] = 0;
    }
    for (size_t i = search->count; i-- > 0;) {
        if (search->callers[i] >= 0)
            rs_code_time_add(&search->below[search->callers[i]], &search->below[i]);
        if ((!search->below[i].whole_ns && !search->below[i].peers_ns) || is_recursion(search, i))
            continue;
        int32_t function = search->facts[i].function, *heaviest = &search->heaviest[function];
        rs_code_time_add(&search->functions[function], &search->below[i]);
        if (!*heaviest || rs_code_excess_ns(&search->below[i]) >=
                              rs_code_excess_ns(&search->below[*heaviest - 1]))
            *heaviest = (int32_t)i + 1;
    }
}

static bool stands_out(const struct rs_profile *profile, const struct rs_code_time *time) {
    double sample_ns = (double)profile->total.late_ns / (double)profile->samples,
           excess_ns = (double)rs_code_excess_ns(time);
    double deviation_ns =
        sqrt(sample_ns *
             ((double)time->late_ns + (double)time->peers_ns / (double)RS_MAX(profile->peers, 1)));
    bool is_all =
        (double)time->late_ns > RS_NEARLY_ALL * (double)profile->total.late_ns; /* which is exact */
    return excess_ns >= RS_LEAST_CULPRIT_SHARE * (double)rs_code_excess_ns(&profile->total) &&
           (is_all || excess_ns >= RS_CULPRIT_DEVIATIONS * deviation_ns);
}

/* Not a helper that has other callers too, which the peers' time in it shows. */
static bool is_as_good(const struct rs_code_time *time, const struct rs_code_time *best) {
    return rating_of(time) >= RS_LIKE_RATING * rating_of(best) &&
           (double)(time->peers_ns - best->peers_ns) <=
               RS_MOST_SHARED_OF_EXCESS * (double)rs_code_excess_ns(best);
}

/* Among the best, the innermost of the program's own; or else the outermost of a library's. */
static int32_t choose(const struct search *search, const struct rs_profile *profile) {
    const struct rs_code_time *best = NULL;
    for (const struct rs_code_time *time = search->functions;
         time < search->functions + search->count; time++)
        if (stands_out(profile, time) && rating_of(time) > (best ? rating_of(best) : 0))
            best = time;
    int32_t chosen = -1;
    for (size_t i = 0; i < search->count && best; i++) {
        if (!stands_out(profile, &search->functions[i]) || !is_as_good(&search->functions[i], best))
            continue;
        const struct rs_function_facts *own = &search->facts[search->heaviest[i] - 1],
                                       *other = &search->facts[RS_MAX(chosen, 0)];
        if (chosen < 0 || (own->is_library != other->is_library ? other->is_library
                           : own->is_library                    ? own->depth < other->depth
                                                                : own->depth > other->depth))
            chosen = search->heaviest[i] - 1;
    }
    return chosen;
}

/* For a library's function, the program's that called it. For one that a library calls back, the
 * library's that the program called. */
static int32_t find_caller(const struct search *search, int32_t frame) {
    int64_t entry = -1, above = search->callers[frame];
    for (; above >= 0 && search->facts[above].is_library; above = search->callers[above])
        entry = above;
    return (int32_t)(above >= 0 && entry >= 0 && !search->facts[frame].is_library ? entry : above);
}

static int32_t find_heavy_callee(const struct search *search, int32_t frame, double least_ns) {
    for (size_t i = (size_t)frame + 1; i < search->count; i++)
        if (search->callers[i] == frame && search->facts[i].is_library &&
            (double)rs_code_excess_ns(&search->functions[search->facts[i].function]) >= least_ns)
            return (int32_t)i;
    return -1;
}

/* Native code between two functions of Python's only passes the call on, as NumPy's does. */
static int32_t find_callee(const struct search *search, int32_t frame) {
    if (search->facts[frame].is_library)
        return -1;
    double least_ns = RS_NEARLY_ALL *
                      (double)rs_code_excess_ns(&search->functions[search->facts[frame].function]);
    int32_t callee = find_heavy_callee(search, frame, least_ns), inner = callee;
    while (inner >= 0 && !search->facts[inner].is_python)
        inner = find_heavy_callee(search, inner, least_ns);
    return inner >= 0 ? inner : callee;
}

void rs_find_culprits(const struct rs_trace *trace, const struct rs_function_facts *functions,
                      const struct rs_profile *profile, int32_t rank, size_t most,
                      rs_culprits *culprits) {
    if (profile->samples < RS_LEAST_STACK_SAMPLES || rs_code_excess_ns(&profile->total) <= 0)
        return;
    size_t count = (size_t)trace->row_count[rs_table_frames];
    struct search search = {functions,
                            RS_JOB(trace, frames, caller),
                            count,
                            RS_NEW(bool, count),
                            RS_NEW(struct rs_code_time, count),
                            RS_NEW(struct rs_code_time, count),
                            RS_NEW(int32_t, count)};
    for (double left_ns = (double)rs_code_excess_ns(&profile->total);
         most-- &&
         left_ns >= RS_LEAST_CULPRIT_SHARE * (double)rs_code_excess_ns(&profile->total);) {
        sum_up(&search, profile);
        int32_t frame = choose(&search, profile);
        if (frame < 0)
            break;
        struct rs_code_time time = search.functions[functions[frame].function];
        time.peers_ns = RS_MAX(time.peers_ns, time.late_ns - rs_whole(left_ns));
        RS_PUSH(culprits, (struct rs_culprit){rank, frame, find_caller(&search, frame),
                                              find_callee(&search, frame), time});
        left_ns -= (double)rs_code_excess_ns(&time);
        for (size_t i = 0; i < count; i++)
            search.is_taken[i] |= functions[i].function == functions[frame].function ||
                                  (search.callers[i] >= 0 && search.is_taken[search.callers[i]]);
    }
    free(search.is_taken);
    free(search.below);
    free(search.functions);
    free(search.heaviest);
}

int32_t rs_find_culprit_range(const struct rs_trace *trace, const struct rs_profile *profile,
                              int32_t unwanted) {
    int32_t chosen = -1;
    double least_ns = RS_DOMINANT_SHARE * (double)rs_code_excess_ns(&profile->total), best = 0;
    for (int32_t stem = 0; profile->ranges && (size_t)stem < trace->string_count; stem++) {
        const struct rs_code_time *time = &profile->ranges[stem];
        bool holds_all = time->whole_ns >=
                         profile->total.whole_ns - profile->total.whole_ns / RS_OWN_PER_NOTHING;
        if (stem != unwanted && !holds_all && (double)rs_code_excess_ns(time) >= least_ns &&
            rating_of(time) > best) {
            best = rating_of(time);
            chosen = stem;
        }
    }
    return chosen;
}
