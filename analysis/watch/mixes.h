/* Tells roles and phases apart by the calls that are made. One thread. */
#pragma once

#include "format/watch.h"

#include <stddef.h>

/* Counts over a time, in which old samples fade. */
struct rs_mix {
    float calls[RS_CALL_KINDS], all_calls, launches, bytes, seconds;
    uint64_t groups;
};

/* The earlier counts are multiplied by `kept`. */
void rs_mix_add(struct rs_mix *mix, const struct rs_sums *added, float kept);

bool rs_mixes_are_one_role(const struct rs_mix *a, const struct rs_mix *b);

enum { RS_MOST_WATCHED_PHASES = 16 };

struct rs_watched_phases {
    struct rs_mix mixes[RS_MOST_WATCHED_PHASES];
    double seconds[RS_MOST_WATCHED_PHASES];
    size_t latest;
};

/* Adds a sample of all ranks, and returns whether it belongs to a main phase. */
bool rs_watched_phases_add(struct rs_watched_phases *phases, const struct rs_sums *all,
                           double seconds);
