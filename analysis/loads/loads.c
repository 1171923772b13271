/* Chooses the categories, and totals the nodes into them. */
#include "analysis/loads/loads.h"

#include "analysis/support/exchange.h"
#include "analysis/support/progress.h"
#include "analysis/support/thresholds.h"

enum {
    MOST_HOST_PLACES = 5,
    MOST_KERNELS = RS_MOST_CATEGORIES - RS_FIRST_HOST_LOAD - MOST_HOST_PLACES - 2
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
        if (node->step && (node->kind == RS_NODE_KERNEL || rs_is_host(node->kind)))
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

static void choose_categories(struct rs_graph *graph, const bool *pinned, struct rs_loads *loads) {
    weight_list weights = weigh_labels(graph, pinned);
    RS_TEAM_JOIN(graph->team, &weights);
    rs_vector_sort(&weights, by_falling_weight);
    struct weight chosen[RS_MOST_CATEGORIES] = {{0}};
    if (graph->team->rank == 0)
        choose(&weights, true, chosen, choose(&weights, false, chosen, RS_FIRST_HOST_LOAD));
    rs_vector_free(&weights);
    RS_TEAM_SUM(graph->team, chosen, RS_MOST_CATEGORIES);
    for (size_t i = RS_MOST_CATEGORIES; i-- > RS_FIRST_HOST_LOAD;) {
        loads->names[i] =
            (struct rs_category_name){(int32_t)chosen[i].name, (int32_t)chosen[i].site};
        loads->first_kernel = chosen[i].is_kernel ? i : loads->first_kernel;
        loads->categories = RS_MAX(loads->categories, chosen[i].is_kernel ? i + 1 : 0);
    }
    RS_VECTOR_EACH (activity, &graph->activities) {
        activity->category[RS_PART_HOST] = (uint8_t)(loads->first_kernel - 1);
        activity->category[RS_PART_OWN] = (uint8_t)(loads->categories - 1);
        uint64_t key = graph->labels.items[graph->activities.items[activity->counts_for].label];
        for (size_t i = RS_FIRST_HOST_LOAD; i < loads->categories; i++)
            if ((uint64_t)chosen[i].key == key)
                activity->category[chosen[i].is_kernel ? RS_PART_OWN : RS_PART_HOST] = (uint8_t)i;
    }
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
        if (node->kind == RS_NODE_KERNEL && node->step) {
            RS_PUSH(&busy, rs_node_span(node));
            sum_ns += (double)rs_span_length(rs_node_span(node));
        }
    }
    rs_spans_merge(&busy);
    double share = (double)rs_spans_within(&busy, RS_ALL_TIME) / RS_MAX(sum_ns, 1);
    rs_vector_free(&busy);
    return share;
}

static void add_node(const struct rs_graph *graph, const struct rs_node *node, double kernel_share,
                     double *cell, int64_t *network_ns) {
    double time_ns = (double)rs_span_length(rs_node_span(node));
    if (node->kind == RS_NODE_KERNEL) {
        double own_ns = rs_kernel_own_ns(graph, node);
        cell[rs_activity_of(graph, node)->category[RS_PART_OWN]] += kernel_share * own_ns;
        cell[RS_LOAD_BLOCKS] += node->amount;
        cell[RS_LOAD_TRANSFERS] += node->flags & RS_NODE_PAGING ? RS_MAX(time_ns - own_ns, 0) : 0;
        return;
    }
    if (node->flags & RS_NODE_MAIN) {
        cell[rs_host_category(graph, node)] += node->amount;
        bool is_outside = !rs_is_mpi(node->kind) && node->kind != RS_NODE_FINISH;
        cell[RS_LOAD_OUTSIDE_MPI] += is_outside ? time_ns : 0;
        /* The code before the first step's first call may reach back into the start-up. */
        const struct rs_node *before = rs_node_of(graph, node->previous);
        cell[RS_LOAD_OUTSIDE_MPI] +=
            before->step ? (double)(node->at[RS_START] - before->at[RS_END]) : node->amount;
    }
    if (node->kind == RS_NODE_COPY || node->kind == RS_NODE_ALLOCATION)
        rs_activity_of(graph, node)->transfers_ns += rs_span_length(rs_node_span(node));
    /* A copy's call lasts beside the copy, and a migration inside what it interrupts. */
    bool is_message = rs_shows_network(graph, node);
    if (!is_message && node->kind != RS_NODE_ALLOCATION &&
        (node->kind != RS_NODE_COPY || (node->flags & RS_NODE_PAGING)))
        return;
    uint32_t end = rs_point(rs_node_number(graph, node), RS_END);
    int64_t own_ns = node->at[RS_END] - rs_binding_of(graph, end, RS_ALL_EDGES).ready_ns;
    if (is_message) {
        cell[RS_LOAD_NETWORK] += rs_slowness_ns(graph, node, own_ns);
        *network_ns += own_ns;
    } else {
        cell[RS_LOAD_TRANSFERS] += (double)own_ns;
    }
}

static void fill_cells(const struct rs_graph *graph, struct rs_loads *loads) {
    size_t width = loads->categories, size = loads->groups * width;
    loads->cells = RS_NEW(float, graph->own.count *size);
    loads->factors = RS_NEW(float, graph->own.count *size);
    double *sums = RS_NEW(double, size);
    for (size_t own = 0; own < graph->own.count; own++) {
        double kernel_share = find_kernel_share(graph, &graph->own.items[own]);
        RS_EACH_NODE (node, graph, &graph->own.items[own])
            if (node->step)
                add_node(graph, node, kernel_share, sums + (node->step - 1U) * width,
                         &loads->network_ns);
        for (double *cell = sums; cell < sums + size; cell += width) {
            for (size_t i = RS_FIRST_HOST_LOAD; i < width; i++)
                cell[i < loads->first_kernel ? RS_LOAD_HOST : RS_LOAD_KERNELS] += cell[i];
            cell[RS_LOAD_WORK] =
                cell[RS_LOAD_HOST] + cell[RS_LOAD_KERNELS] + cell[RS_LOAD_TRANSFERS];
        }
        for (size_t i = 0; i < size; i++) {
            loads->cells[own * size + i] = (float)sums[i];
            loads->factors[own * size + i] = 1;
            sums[i] = 0;
        }
    }
    free(sums);
    rs_team_sum(graph->team, &loads->network_ns, 1);
    loads->network_ns /= (int64_t)RS_MAX(graph->compared_count, 1);
}

static void find_slowest(const struct rs_graph *graph, const struct rs_loads *loads,
                         struct rs_steps *steps) {
    int64_t *most_ns = RS_NEW(int64_t, loads->groups), *ranks = RS_NEW(int64_t, loads->groups);
    for (size_t group = 0; group < loads->groups; group++) {
        for (size_t own = 0; own < graph->own.count; own++) {
            int64_t work_ns = rs_whole(loads->cells[rs_cell(loads, own, group) + RS_LOAD_WORK]);
            ranks[group] = work_ns > most_ns[group] ? graph->own.items[own].rank : ranks[group];
            most_ns[group] = RS_MAX(most_ns[group], work_ns);
        }
        steps->groups[group].imbalance_ns = most_ns[group];
    }
    rs_team_reduce(graph->team, most_ns, (int)loads->groups, MPI_MAX);
    for (size_t group = 0; group < loads->groups; group++)
        ranks[group] =
            steps->groups[group].imbalance_ns == most_ns[group] ? ranks[group] : INT64_MAX;
    rs_team_reduce(graph->team, ranks, (int)loads->groups, MPI_MIN);
    for (size_t group = 0; group < loads->groups; group++) {
        steps->groups[group].slowest_rank = ranks[group];
        steps->groups[group].imbalance_ns =
            most_ns[group] - rs_whole(loads->mean[rs_cell(loads, 0, group) + RS_LOAD_WORK]);
    }
    free(ranks);
    free(most_ns);
}

void rs_find_loads(struct rs_graph *graph, struct rs_steps *steps, const bool *pinned,
                   struct rs_loads *loads) {
    rs_progress("comparing the ranks", 0, 0);
    *loads = (struct rs_loads){.groups = steps->group_count};
    choose_categories(graph, pinned, loads);
    fill_cells(graph, loads);
    rs_find_typical_loads(graph, loads);
    find_slowest(graph, loads, steps);
}

void rs_loads_free(struct rs_loads *loads) {
    free(loads->cells);
    free(loads->factors);
    free(loads->mean);
    free(loads->typical);
}
