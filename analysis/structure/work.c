/* Totals the nodes into their cells. */
#include "analysis/structure/work.h"

#include "analysis/support/progress.h"

enum { GRID_SIZES = 128 };

/* All launches in the job of one category with about one grid. */
struct shape {
    RS_SUMMED(time_ns, blocks);
};

struct filling {
    const struct rs_graph *graph;
    struct rs_work *work;
    struct shape shapes[RS_MOST_CATEGORIES][GRID_SIZES];
};

static struct shape *shape_of(struct filling *filling, const struct rs_node *kernel) {
    unsigned size = rs_size_code(rs_whole(kernel->amount));
    return &filling->shapes[rs_activity_of(filling->graph, kernel)->category[RS_PART_OWN]]
                           [RS_MIN(size, GRID_SIZES - 1)];
}

/* A copy's call lasts beside the copy, and a migration inside what it interrupts. */
static bool moves_data(const struct rs_node *node) {
    return node->kind == RS_NODE_ALLOCATION ||
           (node->kind == RS_NODE_COPY && !(node->flags & RS_NODE_PAGING));
}

/* `categories` is by stretch. */
static void note_node(struct filling *filling, const struct rs_family_work *family,
                      const struct rs_node *node, size_t stretch, int64_t *categories) {
    const struct rs_graph *graph = filling->graph;
    if (node->kind == RS_NODE_KERNEL) {
        categories[stretch] |= INT64_C(1) << rs_activity_of(graph, node)->category[RS_PART_OWN];
        struct shape *shape = shape_of(filling, node);
        shape->time_ns += rs_whole(rs_kernel_own_ns(graph, node));
        shape->blocks += rs_whole(node->amount);
    }
    if (node->flags & RS_NODE_MAIN)
        categories[stretch] |= INT64_C(1) << rs_host_category(graph, node);
    if (moves_data(node) || (node->kind == RS_NODE_KERNEL && (node->flags & RS_NODE_PAGING)))
        categories[stretch] |= 1 << RS_CATEGORY_TRANSFERS;
    if (rs_is_file_access(graph, node))
        categories[rs_file_stretch(family, &family->stretches[stretch],
                                   rs_activity_of(graph, node)) -
                   family->stretches] |= 1 << RS_CATEGORY_FILES;
}

/* Collective. */
static void lay_out_cells(struct filling *filling, struct rs_family_work *family) {
    const struct rs_graph *graph = filling->graph;
    int64_t *categories = RS_NEW(int64_t, family->count);
    RS_VECTOR_EACH (own, &family->owns) {
        RS_EACH_NODE (node, graph, &graph->own.items[*own]) {
            uint32_t stretch = node->stretch;
            if (stretch)
                note_node(filling, family, node, stretch - 1, categories);
        }
    }
    rs_team_reduce(graph->team, categories, (int)family->count, MPI_BOR);
    for (size_t i = 0; i < family->count; i++) {
        rs_require(family->cell_count >> 31 ? RS_FAILED : RS_OK);
        family->stretches[i].categories = (uint32_t)categories[i];
        family->stretches[i].first_cell = (uint32_t)family->cell_count;
        family->cell_count += rs_count_bits(family->stretches[i].categories);
    }
    free(categories);
}

/* A rank's GPUs work side by side, so their kernels count only as long as they take together. */
static double find_kernel_share(const struct rs_graph *graph, const struct rs_own_rank *own) {
    int32_t gpu = -1;
    bool several = false;
    RS_EACH_ACTIVITY (activity, graph, own) {
        several |= activity->kind == RS_NODE_KERNEL && gpu >= 0 && activity->gpu != gpu;
        gpu = activity->kind == RS_NODE_KERNEL ? activity->gpu : gpu;
    }
    if (!several)
        return 1;
    rs_spans busy = {0};
    double sum_ns = 0;
    RS_EACH_NODE (node, graph, own) {
        if (node->kind == RS_NODE_KERNEL && !(node->flags & RS_NODE_OUTSIDE)) {
            RS_PUSH(&busy, rs_node_span(node));
            sum_ns += (double)rs_span_length(rs_node_span(node));
        }
    }
    rs_spans_merge(&busy);
    double share = (double)rs_spans_within(&busy, RS_ALL_TIME) / RS_MAX(sum_ns, 1);
    rs_vector_free(&busy);
    return share;
}

struct row {
    struct rs_own_work *own;
    struct rs_total *totals;
    double kernel_share;
};

static void add(struct row row, const struct rs_stretch *stretch, int category, double time_ns,
                double size) {
    size_t cell = rs_cell_of(stretch, category);
    row.own->times_ns[cell] += (float)time_ns;
    if (size > 0)
        row.own->sizes[cell] += (float)size;
    row.totals[category].count++;
}

static void add_node(struct filling *filling, struct row row, const struct rs_node *node,
                     const struct rs_stretch *stretch) {
    const struct rs_graph *graph = filling->graph;
    if (node->kind == RS_NODE_KERNEL) {
        double own_ns = rs_kernel_own_ns(graph, node);
        const struct shape *shape = shape_of(filling, node);
        add(row, stretch, rs_activity_of(graph, node)->category[RS_PART_OWN],
            row.kernel_share * own_ns,
            node->amount * (double)shape->time_ns / (double)RS_MAX(shape->blocks, 1));
        if (node->flags & RS_NODE_PAGING)
            add(row, stretch, RS_CATEGORY_TRANSFERS,
                RS_MAX((double)rs_span_length(rs_node_span(node)) - own_ns, 0), 0);
        return;
    }
    if (node->flags & RS_NODE_MAIN)
        add(row, stretch, rs_host_category(graph, node), node->amount, 0);
    if (node->kind == RS_NODE_COPY || node->kind == RS_NODE_ALLOCATION)
        rs_activity_of(graph, node)->transfers_ns +=
            node->step ? rs_span_length(rs_node_span(node)) : 0;
    if (moves_data(node))
        add(row, stretch, RS_CATEGORY_TRANSFERS, (double)rs_own_time_ns(graph, node), 0);
    if (rs_is_file_access(graph, node))
        add(row, rs_file_stretch(row.own->family, stretch, rs_activity_of(graph, node)),
            RS_CATEGORY_FILES, (double)rs_own_time_ns(graph, node),
            rs_size_bytes(node->traffic.size));
}

float *rs_find_mean_cells(const struct rs_graph *graph, const struct rs_work *work,
                          const struct rs_family_work *family) {
    int64_t *sums_ns = RS_NEW(int64_t, family->cell_count);
    RS_VECTOR_EACH (own, &family->owns)
        for (size_t cell = 0; cell < family->cell_count; cell++)
            sums_ns[cell] += rs_whole(work->own[*own].times_ns[cell]);
    rs_team_sum(graph->team, sums_ns, family->cell_count);
    float *means_ns = RS_NEW(float, family->cell_count);
    for (size_t cell = 0; cell < family->cell_count; cell++)
        means_ns[cell] = (float)((double)sums_ns[cell] / (double)family->family->size);
    free(sums_ns);
    return means_ns;
}

/* Collective. */
static void fill_cells(struct filling *filling, struct rs_family_work *family) {
    const struct rs_graph *graph = filling->graph;
    struct rs_work *work = filling->work;
    RS_VECTOR_EACH (number, &family->owns) {
        const struct rs_own_rank *own = &graph->own.items[*number];
        struct row row = {&work->own[*number], rs_totals_of(work, own->rank),
                          find_kernel_share(graph, own)};
        *row.own = (struct rs_own_work){family, RS_NEW(float, family->cell_count),
                                        RS_NEW(float, family->cell_count)};
        RS_EACH_NODE (node, graph, own) {
            uint32_t stretch = node->stretch;
            if (stretch)
                add_node(filling, row, node, &family->stretches[stretch - 1]);
        }
        for (size_t i = 0; i < family->count; i++) {
            RS_EACH_CELL (cell, category, &family->stretches[i], UINT32_MAX) {
                row.totals[category].time_ns += rs_whole(row.own->times_ns[cell]);
                row.totals[category].size += rs_whole(row.own->sizes[cell]);
            }
        }
    }
    family->means_ns = rs_find_mean_cells(graph, work, family);
}

void rs_find_work(struct rs_graph *graph, const struct rs_roles *roles,
                  const struct rs_steps *steps, const bool *pinned, struct rs_work *work) {
    rs_progress("comparing the ranks", 0, 0);
    *work = (struct rs_work){.families = RS_NEW(struct rs_family_work, roles->families.count),
                             .family_count = roles->families.count,
                             .own = RS_NEW(struct rs_own_work, graph->own.count),
                             .own_count = graph->own.count};
    for (uint32_t own = 0; own < graph->own.count; own++) {
        int32_t family = roles->family_of[graph->own.items[own].rank];
        if (family >= 0) {
            RS_PUSH(&work->families[family].owns, own);
            rs_measure_host_code(graph, &graph->own.items[own]);
        }
    }
    rs_choose_categories(graph, pinned, work);
    work->totals = RS_NEW(struct rs_total, graph->rank_count * work->categories);
    struct filling *filling = RS_NEW(struct filling, 1);
    filling->graph = graph;
    filling->work = work;
    for (size_t i = 0; i < work->family_count; i++) {
        work->families[i].family = &roles->families.items[i];
        rs_find_stretches(graph, steps, &work->families[i]);
        lay_out_cells(filling, &work->families[i]);
    }
    RS_TEAM_SUM(graph->team, filling->shapes[0], (size_t)RS_MOST_CATEGORIES * GRID_SIZES);
    for (size_t i = 0; i < work->family_count; i++) {
        fill_cells(filling, &work->families[i]);
        rs_find_kinds(graph, work, steps->source != RS_NO_STEPS, &work->families[i]);
    }
    RS_TEAM_SUM(graph->team, work->totals, graph->rank_count * work->categories);
    free(filling);
}

void rs_work_free_sizes(struct rs_work *work) {
    for (size_t i = 0; i < work->own_count; i++) {
        free(work->own[i].sizes);
        work->own[i].sizes = NULL;
    }
}

void rs_work_free(struct rs_work *work) {
    for (size_t i = 0; i < work->family_count; i++) {
        struct rs_family_work *family = &work->families[i];
        rs_vector_free(&family->owns);
        rs_vector_free(&family->anchors);
        rs_vector_free(&family->kinds);
        free(family->stretches);
        free(family->means_ns);
        free(family->order);
    }
    for (size_t i = 0; i < work->own_count; i++) {
        free(work->own[i].times_ns);
        free(work->own[i].sizes);
    }
    free(work->families);
    free(work->own);
    free(work->totals);
    *work = (struct rs_work){0};
}
