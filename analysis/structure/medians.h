/* Medians over ranks, which are the same however the ranks are divided among processes. One thread.
 */
#pragma once

#include "analysis/structure/work.h"

/* Up to so many of a family's ranks stand for it; more would add little. */
enum { RS_MOST_SAMPLED = 31 };

struct rs_sample {
    const struct rs_team *team;
    size_t size;
    int64_t rows[RS_MOST_SAMPLED]; /* each one's place in the family's `owns`, or -1 */
};

/* `chosen` is by rank, or NULL for all. It must hold some rank of the family. */
struct rs_sample rs_sample_of(const struct rs_graph *graph, const struct rs_family_work *family,
                              const bool *chosen);

/* Collective. `values` has a row of `count` for each of the family's `owns`. */
void rs_find_medians(const struct rs_sample *sample, const float *values, size_t count,
                     bool takes_upper, float *medians);
