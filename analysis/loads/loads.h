/* What each rank had to do in each group of steps, by category, beside what the typical rank had
 * to. One thread. */
#pragma once

#include "analysis/structure/steps.h"

/* The job's main pieces of host code and its main kernels follow these, each with a last category
 * for the rest. A set of categories fits into 32 bits. */
enum rs_category {
    RS_LOAD_WORK, /* the sum of host code, kernels and transfers */
    RS_LOAD_HOST,
    RS_LOAD_KERNELS,
    RS_LOAD_OUTSIDE_MPI,
    RS_LOAD_BLOCKS, /* of all kernels; the only one that is no time */
    RS_LOAD_TRANSFERS,
    RS_LOAD_NETWORK, /* what slow MPI calls take beyond the usual, so typically 0 */
    RS_FIRST_HOST_LOAD,
    RS_MOST_CATEGORIES = 32
};

struct rs_loads {
    size_t groups, categories, first_kernel;
    /* The kernel, or the call that the host code comes before. The name is -1 for the rest. */
    struct rs_category_name {
        int32_t name, site;
    } names[RS_MOST_CATEGORIES];

    float *cells;   /* by own rank, group and category */
    float *factors; /* likewise: what a replay multiplies those times by; 1 at first */
    /* By group and category, over the compared ranks. Typical is the median, or the mean if that is
     * lower, as it is where most ranks are the slow ones. */
    double *mean, *typical;
    int64_t network_ns;               /* all MPI's and NCCL's own time, as a mean over the ranks */
    double noise[RS_MOST_CATEGORIES]; /* a cell's standard deviation, outliers aside */
};

/* Collective. Kernels whose names are `pinned` (by string number; may be NULL) come first. */
void rs_find_loads(struct rs_graph *graph, struct rs_steps *steps, const bool *pinned,
                   struct rs_loads *loads);
void rs_loads_free(struct rs_loads *loads);

/* Where the categories of a rank and group begin. */
static inline size_t rs_cell(const struct rs_loads *loads, size_t own, size_t group) {
    return (own * loads->groups + group) * loads->categories;
}

/* What the factors take off those categories, a bit for each. */
static inline double rs_excess_ns(const struct rs_loads *loads, size_t own, size_t group,
                                  int64_t categories) {
    size_t cell = rs_cell(loads, own, group);
    double excess_ns = 0;
    for (size_t i = 0; i < loads->categories; i++)
        if (categories >> i & 1)
            excess_ns += (double)loads->cells[cell + i] * (1 - loads->factors[cell + i]);
    return excess_ns;
}

/* Of the host code before a call. */
static inline int rs_host_category(const struct rs_graph *graph, const struct rs_node *call) {
    return call->flags & RS_NODE_PAGING ? RS_LOAD_TRANSFERS
                                        : rs_activity_of(graph, call)->category[RS_PART_HOST];
}

static inline bool rs_is_transfer(const struct rs_node *node) {
    return node->kind == RS_NODE_COPY || node->kind == RS_NODE_COPY_CALL ||
           node->kind == RS_NODE_ALLOCATION;
}

/* The part of a call's own time that is in the category of the network. */
static inline double rs_slowness_ns(const struct rs_graph *graph, const struct rs_node *call,
                                    int64_t own_ns) {
    const struct rs_activity *activity = rs_activity_of(graph, call);
    bool counts =
        activity->is_slow && (call->flags & (RS_NODE_MAIN | RS_NODE_UNMATCHED)) == RS_NODE_MAIN;
    return counts ? (double)RS_MAX(own_ns - activity->exposed_ns, 0) : 0;
}

/* excess.c. A rank's excess over the typical one in each group, without the noise: the level that
 * it keeps over a stretch of steps, or the step's own excess where that stands out from the level.
 * With a `least` share of the typical load above 0, what chance could explain becomes 0. */
void rs_find_excess(const struct rs_loads *loads, size_t own, size_t category, double least,
                    double *excess);
/* Collective. */
void rs_find_typical_loads(const struct rs_graph *graph, struct rs_loads *loads);
