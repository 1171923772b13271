/* The norm for a GPU's speed is the fast group of its family, also where most are slow. One thread.
 */
#pragma once

#include "analysis/diagnosis/cases.h"

struct rs_fast_group {
    const struct rs_search *search;
    const struct rs_family_work *family; /* the current one */
    /* These three are by rank. */
    struct rs_gpu_of_rank {
        RS_SUMMED(number, is_timed);
    } * gpus;
    double *slowness; /* its kernels' time for a unit of size */
    bool *is_fast;
    double *scales; /* by role and category: a factor on the sizes */
};

/* Both are collective. The second fills in the last three lists for one family. */
struct rs_fast_group rs_fast_group_of(const struct rs_search *search);
void rs_find_fast_group(struct rs_fast_group *group, const struct rs_family_work *family);
void rs_fast_group_free(struct rs_fast_group *group);

static inline double rs_scaled_size(const struct rs_fast_group *group, size_t own, size_t cell,
                                    size_t category) {
    const struct rs_search *search = group->search;
    size_t role = (size_t)search->roles->role_of[search->graph->own.items[own].rank];
    return search->work->own[own].sizes[cell] *
           group->scales[role * search->work->categories + category];
}
