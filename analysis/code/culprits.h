/* Picks from a profile the functions and the range that hold its excess. One thread. */
#pragma once

#include "analysis/code/profile.h"

struct rs_culprit {
    int32_t rank;
    int32_t frame;  /* of that function's, the one with most of the excess */
    int32_t caller; /* the frame by which a user knows the way there, or -1 */
    int32_t callee; /* the library's function that has most of it, or -1 */
    struct rs_code_time time;
};
typedef RS_VECTOR(struct rs_culprit) rs_culprits;

/* Adds up to `most`, the largest first. */
void rs_find_culprits(const struct rs_trace *trace, const struct rs_function_facts *functions,
                      const struct rs_profile *profile, int32_t rank, size_t most,
                      rs_culprits *culprits);

/* The stem of the range, or -1. `unwanted` is that of the steps, or -1. */
int32_t rs_find_culprit_range(const struct rs_trace *trace, const struct rs_profile *profile,
                              int32_t unwanted);
