/* Chooses the kernels and the pieces of host code that are compared by name. */
#include "analysis/structure/work.h"
#include "analysis/support/exchange.h"
#include "analysis/support/thresholds.h"

enum {
    MOST_HOST_PLACES = 5,
    MOST_KERNELS = RS_MOST_CATEGORIES - RS_FIRST_HOST_CATEGORY - MOST_HOST_PLACES - 2
};

/* A label's greatest time on any rank. */
struct weight {
    RS_SUMMED(key, pinned, time_ns, name, site, is_kernel);
};
typedef RS_VECTOR(struct weight) weight_list;

static int by_falling_weight(const struct weight *a, const struct weight *b) {
    return a->pinned != b->pinned     ? RS_COMPARE(b->pinned, a->pinned)
           : a->time_ns != b->time_ns ? RS_COMPARE(b->time_ns, a->time_ns)
                                      : RS_COMPARE((uint64_t)a->key, (uint64_t)b->key);
}

static weight_list weigh_labels(const struct rs_graph *graph, const bool *pinned) {
    double *times_ns = RS_NEW(double, graph->activities.count);
    RS_VECTOR_EACH (node, &graph->nodes)
        if (!(node->flags & RS_NODE_OUTSIDE) &&
            (node->kind == RS_NODE_KERNEL || (node->step && rs_is_host(node->kind))))
            times_ns[rs_activity_of(graph, node)->counts_for] +=
                node->kind == RS_NODE_KERNEL ? rs_kernel_own_ns(graph, node) : node->amount;
    weight_list weights = {RS_NEW(struct weight, graph->labels.count), graph->labels.count,
                           graph->labels.count};
    RS_VECTOR_EACH (activity, &graph->activities) {
        int64_t time_ns = rs_whole(times_ns[activity - graph->activities.items]);
        bool is_kernel = activity->kind == RS_NODE_KERNEL;
        if (time_ns > weights.items[activity->label].time_ns)
            weights.items[activity->label] =
                (struct weight){(int64_t)graph->labels.items[activity->label],
                                is_kernel && pinned && pinned[activity->name],
                                time_ns,
                                activity->name,
                                activity->site,
                                .is_kernel = is_kernel};
    }
    free(times_ns);
    return weights;
}

/* Appends the heaviest to `chosen`, and an empty one for the rest. */
static size_t choose(const weight_list *weights, bool kernels, struct weight *chosen,
                     size_t count) {
    size_t first = count;
    int64_t heaviest_ns = 0;
    RS_VECTOR_EACH (weight, weights)
        heaviest_ns = RS_MAX(heaviest_ns, weight->time_ns);
    RS_VECTOR_EACH (weight, weights) {
        bool is_new = weight->is_kernel == kernels &&
                      count - first < (kernels ? MOST_KERNELS : MOST_HOST_PLACES) &&
                      (weight->pinned ||
                       (double)weight->time_ns > RS_LEAST_CATEGORY_WEIGHT * (double)heaviest_ns);
        for (size_t i = first; i < count; i++)
            is_new &= chosen[i].key != weight->key;
        if (is_new)
            chosen[count++] = *weight;
    }
    chosen[count] = (struct weight){.name = -1, .site = -1, .is_kernel = kernels};
    return count + 1;
}

void rs_choose_categories(struct rs_graph *graph, const bool *pinned, struct rs_work *work) {
    weight_list weights = weigh_labels(graph, pinned);
    RS_TEAM_JOIN(graph->team, &weights);
    rs_vector_sort(&weights, by_falling_weight);
    struct weight chosen[RS_MOST_CATEGORIES] = {{0}};
    if (graph->team->rank == 0)
        choose(&weights, true, chosen, choose(&weights, false, chosen, RS_FIRST_HOST_CATEGORY));
    rs_vector_free(&weights);
    RS_TEAM_SUM(graph->team, chosen, RS_MOST_CATEGORIES);
    for (size_t i = RS_MOST_CATEGORIES; i-- > RS_FIRST_HOST_CATEGORY;) {
        work->names[i] =
            (struct rs_category_name){(int32_t)chosen[i].name, (int32_t)chosen[i].site};
        work->first_kernel = chosen[i].is_kernel ? i : work->first_kernel;
        work->categories = RS_MAX(work->categories, chosen[i].is_kernel ? i + 1 : 0);
    }
    work->sorts[RS_KERNELS] = UINT32_MAX << work->first_kernel;
    work->sorts[RS_HOST_CODE] = (UINT32_MAX << RS_FIRST_HOST_CATEGORY) - work->sorts[RS_KERNELS];
    work->sorts[RS_TRANSFER] = 1 << RS_CATEGORY_TRANSFERS;
    work->sorts[RS_FILES] = 1 << RS_CATEGORY_FILES;
    work->sorts[RS_LOCKED] = 1 << RS_CATEGORY_LOCKED;
    RS_VECTOR_EACH (activity, &graph->activities) {
        activity->category[RS_PART_HOST] = (uint8_t)(work->first_kernel - 1);
        activity->category[RS_PART_OWN] = (uint8_t)(work->categories - 1);
        uint64_t key = graph->labels.items[graph->activities.items[activity->counts_for].label];
        for (size_t i = RS_FIRST_HOST_CATEGORY; i < work->categories; i++)
            if ((uint64_t)chosen[i].key == key)
                activity->category[chosen[i].is_kernel ? RS_PART_OWN : RS_PART_HOST] = (uint8_t)i;
    }
}
