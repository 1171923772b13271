/* A run's loop of steps, and whether a step means the same in two runs. It outlives the trace. One
 * thread. */
#pragma once

#include "analysis/structure/steps.h"

struct rs_loop {
    int64_t steps; /* 0 without any */
    /* The part that is compared. */
    int64_t kept_steps;
    size_t first_group, end_group;
    struct rs_span time;
    /* Hashes of what marks the steps: the range or the function, and that with its site. */
    uint64_t mark, marking_site;
    struct rs_map calls; /* of all ranks, by such hashes */
    double rank_steps;   /* in which they were made */
};

/* Collective. */
struct rs_loop rs_loop_of(const struct rs_graph *graph, const struct rs_steps *steps);
void rs_loop_free(struct rs_loop *loop);

bool rs_is_same_loop(const struct rs_loop *a, const struct rs_loop *b);

/* Whether that group's steps are far shorter than the mean. */
bool rs_is_short_step(const struct rs_steps *steps, size_t group);

static inline int64_t rs_steps_in(const struct rs_steps *steps, size_t group) {
    return RS_MIN(steps->per_group, steps->first + steps->count - rs_first_step_of(steps, group));
}
