/* What kept one rank from reaching a point sooner: where the host was blocked, that is the GPU work
 * behind it. Waiting for other ranks is left out. One thread. */
#pragma once

#include "analysis/graph/graph.h"

/* Times by activity or label, and part. It remembers which slots are in use. */
struct rs_slot_times {
    int64_t *times_ns;
    RS_VECTOR(size_t) used;
};

static inline void rs_slot_times_add(struct rs_slot_times *times, size_t number, enum rs_part part,
                                     int64_t time_ns) {
    size_t slot = number * RS_PARTS + part;
    if (time_ns <= 0)
        return;
    if (!times->times_ns[slot])
        RS_PUSH(&times->used, slot);
    times->times_ns[slot] += time_ns;
}

static inline void rs_slot_times_clear(struct rs_slot_times *times) {
    RS_VECTOR_EACH (slot, &times->used)
        times->times_ns[*slot] = 0;
    times->used.count = 0;
}

/* A stretch of a walk, and the slot that it counts for. */
struct rs_leg {
    struct rs_span time;
    size_t slot;
};

struct rs_walk {
    struct rs_slot_times times; /* by activity */
    bool keeps_legs;
    RS_VECTOR(struct rs_leg) legs; /* of the last walk */
};

/* Adds to the walk's times, and returns the number of legs. */
size_t rs_walk_back(const struct rs_graph *graph, uint32_t point, int64_t since_ns,
                    size_t most_legs, struct rs_walk *walk);
