/* What each rank had to do, stretch by stretch. A stretch is the work between two synchronisations
 * that all ranks of a family pass in the same order, so one number means the same place in the
 * program on each. It has a cell for each category of work that any of them does there. One thread.
 */
#pragma once

#include "analysis/structure/steps.h"

/* The job's main pieces of host code and its main kernels follow these, each with a last category
 * for the rest. A set of categories fits into 32 bits. */
enum {
    RS_CATEGORY_TRANSFERS,
    RS_CATEGORY_FILES,
    RS_CATEGORY_LOCKED, /* host code while the rank holds a window's lock */
    RS_FIRST_HOST_CATEGORY,
    RS_MOST_CATEGORIES = 32
};

/* Ranks are compared in each of these sets of categories. */
enum rs_sort { RS_KERNELS, RS_HOST_CODE, RS_TRANSFER, RS_FILES, RS_LOCKED, RS_SORTS };

struct rs_stretch {
    uint32_t categories, first_cell;
    uint16_t step;      /* as in a node, but one more than the last group after the steps */
    uint16_t anchor;    /* what ends it, from 1; 0 for a step's end */
    uint16_t kind;      /* the same for stretches that are one place in different steps */
    uint8_t phase;      /* in the largest family */
    float imbalance_ns; /* the most work of any rank, less the mean */
};

struct rs_stretch_kind {
    size_t first, count; /* in `order` */
    double usual_ns;     /* all their work on a typical rank */
    bool is_rare;        /* too few to show what is chance; but not the job's main work */
};

/* A call or a communication kernel. */
struct rs_anchor {
    RS_SUMMED(key, name, site);
};

/* The same in every process, but for `owns`. */
struct rs_family_work {
    const struct rs_family *family;
    RS_VECTOR(uint32_t) owns; /* its ranks among this process's */
    RS_VECTOR(struct rs_anchor) anchors;

    struct rs_stretch *stretches;
    size_t count, cell_count;
    float *means_ns; /* by cell */
    RS_VECTOR(struct rs_stretch_kind) kinds;
    uint32_t *order; /* the stretches that have cells, by kind and then in time */
};

struct rs_own_work {
    const struct rs_family_work *family; /* NULL if it is not compared */
    /* By cell. The size of kernels is the time that their grids take on a mean GPU, and that of
     * file access its bytes. */
    float *times_ns, *sizes;
};

struct rs_work {
    size_t categories, first_kernel;
    /* The kernel, or the call that the host code comes before. The name is -1 for the rest. */
    struct rs_category_name {
        int32_t name, site;
    } names[RS_MOST_CATEGORIES];
    uint32_t sorts[RS_SORTS]; /* the categories of each */

    struct rs_family_work *families;
    size_t family_count;
    struct rs_own_work *own;
    size_t own_count;
    /* By rank and category, over the whole run. */
    struct rs_total {
        RS_SUMMED(count, time_ns, size);
    } * totals;
};

/* Collective. Kernels whose names are `pinned` (by string number; may be NULL) come first. It gives
 * each node its stretch, and each call of a main thread its amount of host code. */
void rs_find_work(struct rs_graph *graph, const struct rs_roles *roles,
                  const struct rs_steps *steps, const bool *pinned, struct rs_work *work);
void rs_work_free_sizes(struct rs_work *work); /* which no replay needs */
void rs_work_free(struct rs_work *work);

/* Collective. By cell: the mean of the family's times. The caller frees it. */
float *rs_find_mean_cells(const struct rs_graph *graph, const struct rs_work *work,
                          const struct rs_family_work *family);

/* The parts of rs_find_work(), in this order; all but the first are collective. */
void rs_measure_host_code(const struct rs_graph *graph, const struct rs_own_rank *own);
void rs_choose_categories(struct rs_graph *graph, const bool *pinned, struct rs_work *work);
void rs_find_stretches(const struct rs_graph *graph, const struct rs_steps *steps,
                       struct rs_family_work *family);
void rs_find_kinds(const struct rs_graph *graph, const struct rs_work *work, bool has_steps,
                   struct rs_family_work *family);

/* Without a newer instruction set, the compiler's own would be a call. */
static inline uint32_t rs_count_bits(uint32_t bits) {
    bits -= bits >> 1 & 0x55555555;
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

static inline bool rs_is_in_steps(const struct rs_steps *steps, const struct rs_stretch *stretch) {
    return stretch->step && stretch->step <= steps->group_count;
}

static inline size_t rs_cell_of(const struct rs_stretch *stretch, int category) {
    return stretch->first_cell +
           rs_count_bits(stretch->categories & ((UINT32_C(1) << category) - 1));
}

// NOLINTBEGIN(bugprone-macro-parentheses): the first two arguments are declared here
/* The stretch's cells in a set of categories, which must have no gaps. */
#define RS_EACH_CELL(cell, category, stretch, set) \
    for (uint32_t left_ = (stretch)->categories & (set), \
                  category = (uint32_t)__builtin_ctz(left_ | UINT32_C(1) << 31), \
                  cell = (uint32_t)rs_cell_of(stretch, (int)category); \
         left_; left_ &= left_ - 1, category = (uint32_t)__builtin_ctz(left_ | UINT32_C(1) << 31), \
                  cell++)
// NOLINTEND(bugprone-macro-parentheses)

static inline double rs_sum_cells(const float *cells, const struct rs_stretch *stretch,
                                  uint32_t categories) {
    double sum = 0;
    RS_EACH_CELL (cell, category, stretch, categories)
        sum += cells[cell];
    return sum;
}

static inline struct rs_total *rs_totals_of(const struct rs_work *work, int32_t rank) {
    return &work->totals[(size_t)rank * work->categories];
}

/* From the last thing that it waited for to its end. */
static inline int64_t rs_own_time_ns(const struct rs_graph *graph, const struct rs_node *node) {
    uint32_t end = rs_point(rs_node_number(graph, node), RS_END);
    return node->at[RS_END] - rs_binding_of(graph, end, RS_ALL_EDGES).ready_ns;
}

/* Of the host code before a call. */
static inline int rs_host_category(const struct rs_graph *graph, const struct rs_node *call) {
    return call->flags & RS_NODE_PAGING ? RS_CATEGORY_TRANSFERS
           : call->traffic.holds_lock   ? RS_CATEGORY_LOCKED
                                        : rs_activity_of(graph, call)->category[RS_PART_HOST];
}

static inline bool rs_is_file_access(const struct rs_graph *graph, const struct rs_node *node) {
    return node->kind == RS_NODE_OTHER_MPI && (node->flags & RS_NODE_MAIN) &&
           rs_activity_of(graph, node)->is_file_access;
}

/* A file access that is an anchor has a stretch to itself, after that of the code before it. */
static inline const struct rs_stretch *rs_file_stretch(const struct rs_family_work *family,
                                                       const struct rs_stretch *before,
                                                       const struct rs_activity *call) {
    bool is_anchor = before->anchor && before + 1 < family->stretches + family->count &&
                     family->anchors.items[before->anchor - 1].name == call->name &&
                     family->anchors.items[before->anchor - 1].site == call->site &&
                     before[1].anchor == before->anchor;
    return before + is_anchor;
}
