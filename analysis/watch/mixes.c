#include "analysis/watch/mixes.h"

#include "analysis/support/thresholds.h"

#include <math.h>

void rs_mix_add(struct rs_mix *mix, const struct rs_sums *added, float kept) {
    for (int kind = 0; kind < RS_CALL_KINDS; kind++)
        mix->calls[kind] = kept * mix->calls[kind] + (float)added->calls[kind];
    mix->all_calls = kept * mix->all_calls + (float)rs_sums_calls(added);
    mix->launches = kept * mix->launches + (float)added->launches;
    mix->bytes = kept * mix->bytes + (float)added->message_bytes;
    mix->seconds = kept * mix->seconds + (float)added->time_ns / 1e9F;
}

static bool are_within(double factor, double a, double b) {
    return a <= factor * b && b <= factor * a;
}

static bool have_like_kinds(const struct rs_mix *a, const struct rs_mix *b) {
    float distance = 0;
    for (int kind = 0; kind < RS_CALL_KINDS; kind++)
        distance += fabsf(a->calls[kind] * b->all_calls - b->calls[kind] * a->all_calls);
    return distance <= RS_LIKE_MIX * a->all_calls * b->all_calls;
}

bool rs_mixes_are_one_role(const struct rs_mix *a, const struct rs_mix *b) {
    return a->groups == b->groups &&
           are_within(RS_LIKE_CALLS, a->all_calls * b->seconds, b->all_calls * a->seconds) &&
           are_within(RS_LIKE_LAUNCHES, a->launches * b->seconds, b->launches * a->seconds) &&
           have_like_kinds(a, b);
}

/* Whether partners answer each other. Handing out input or collecting results is no loop. */
static bool is_two_way(const struct rs_mix *mix) {
    const float *calls = mix->calls;
    float one_way = fabsf(calls[RS_CALLS_FROM_ROOT] - calls[RS_CALLS_TO_ROOT]);
    return one_way + calls[RS_CALLS_ON_FILES] < RS_NEARLY_ALL * mix->all_calls;
}

/* A slowdown changes the rates, so only their proportions count here. */
static bool are_one_phase(const struct rs_mix *a, const struct rs_mix *b) {
    return are_within(RS_LIKE_BYTES, a->bytes * b->all_calls, b->bytes * a->all_calls) &&
           are_within(RS_LIKE_BYTES, a->launches * b->all_calls, b->launches * a->all_calls) &&
           have_like_kinds(a, b);
}

bool rs_watched_phases_add(struct rs_watched_phases *phases, const struct rs_sums *all,
                           double seconds) {
    struct rs_mix sample = {.all_calls = 0};
    rs_mix_add(&sample, all, 0);
    size_t own = 0, shortest = 0, longest = 0;
    bool is_known = false;
    for (size_t i = 0; i < RS_MOST_WATCHED_PHASES; i++) {
        if (phases->seconds[i] > (is_known ? phases->seconds[own] : 0) &&
            are_one_phase(&phases->mixes[i], &sample)) {
            own = i;
            is_known = true;
        }
        shortest = phases->seconds[i] < phases->seconds[shortest] ? i : shortest;
        longest = phases->seconds[i] > phases->seconds[longest] ? i : longest;
    }
    phases->latest = own = is_known ? own : shortest;
    phases->seconds[own] = (is_known ? phases->seconds[own] : 0) + seconds;
    rs_mix_add(&phases->mixes[own], all, is_known ? 1 - 1.0F / RS_BASELINE_SAMPLES : 0);
    return phases->seconds[own] >= RS_MAIN_PHASE * phases->seconds[longest] && is_two_way(&sample);
}
