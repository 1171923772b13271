#include "clock/tighten.h"

#include "base/hash.h"
#include "base/map.h"

#include <float.h>

enum { TIME_BUCKETS = 4096, MOST_SWEEPS = 256 };

/* How far a clock's rate may stray from its mean over the run. */
#define LEAST_WANDER 0.05e-6 /* where the search for the estimate begins */
#define USUAL_WANDER 10e-6   /* several times what heat does to a crystal */
#define WILD_WANDER 200e-6   /* assumed too, wherever messages are dense enough to afford it */
#define MOST_WANDER 5000e-6

#define UNBOUNDED DBL_MAX

/* A moment on a domain at which a cause or an effect lies. */
struct node {
    int32_t domain;
    int64_t time_ns;
    size_t end; /* twice its edge's number, plus 1 for an effect */
    double least, greatest, estimate;
};

/* The cause's correction exceeds the effect's by at most `slack_ns`. */
struct edge {
    struct node *ends[2];
    double slack_ns;
};

struct problem {
    const struct rs_clock_fit *fits;
    int32_t reference;
    struct node *nodes; /* by domain and time */
    struct edge *edges;
    size_t edge_count, node_count;
};

static int64_t slack(const struct rs_ordering *ordering) {
    return ordering->effect_ns - ordering->cause_ns;
}

/* Keeps the tightest ordering of each pair of domains in each bucket of time. */
static rs_status thin_out(const rs_orderings *all, rs_orderings *kept) {
    int64_t first = INT64_MAX, last = INT64_MIN;
    RS_VECTOR_EACH (ordering, all) {
        first = RS_MIN(first, ordering->cause_ns);
        last = RS_MAX(last, ordering->cause_ns);
    }
    struct rs_map buckets = {0};
    rs_status status = RS_OK;
    RS_VECTOR_EACH (ordering, all) {
        int64_t place[] = {ordering->cause_domain, ordering->effect_domain,
                           (ordering->cause_ns - first) / ((last - first) / TIME_BUCKETS + 1)};
        int64_t at =
            rs_map_position(&buckets, rs_hash_bytes(0, place, sizeof place) | 1, kept->count);
        if (at < 0 || ((size_t)at >= kept->count && rs_vector_push(kept, *ordering) != RS_OK)) {
            status = RS_FAILED;
            break;
        }
        if (slack(ordering) < slack(&kept->items[at]))
            kept->items[at] = *ordering;
    }
    rs_map_free(&buckets);
    return status;
}

static int by_domain_and_time(const void *left, const void *right) {
    const struct node *a = left, *b = right;
    return a->domain != b->domain ? RS_COMPARE(a->domain, b->domain)
                                  : RS_COMPARE(a->time_ns, b->time_ns);
}

static rs_status pose(const rs_orderings *orderings, struct problem *problem) {
    problem->edge_count = orderings->count;
    problem->node_count = 2 * orderings->count;
    problem->edges = rs_allocate(problem->edge_count, sizeof *problem->edges);
    problem->nodes = rs_allocate(problem->node_count, sizeof *problem->nodes);
    if (!problem->edges || !problem->nodes)
        return RS_FAILED;
    for (size_t i = 0; i < orderings->count; i++) {
        const struct rs_ordering *ordering = &orderings->items[i];
        problem->edges[i].slack_ns = (double)slack(ordering);
        problem->nodes[2 * i] = (struct node){
            .domain = ordering->cause_domain, .time_ns = ordering->cause_ns, .end = 2 * i};
        problem->nodes[2 * i + 1] = (struct node){
            .domain = ordering->effect_domain, .time_ns = ordering->effect_ns, .end = 2 * i + 1};
    }
    qsort(problem->nodes, problem->node_count, sizeof *problem->nodes, by_domain_and_time);
    for (struct node *node = problem->nodes; node < problem->nodes + problem->node_count; node++)
        problem->edges[node->end / 2].ends[node->end % 2] = node;
    return RS_OK;
}

static double rate_limit(const struct problem *problem, int32_t domain, double wander) {
    return domain == problem->reference ? 0 : wander + problem->fits[domain].rate_doubt;
}

/* Applies: the correction of `above` exceeds that of `below` by at most `most`. */
static bool limit(struct node *above, struct node *below, double most) {
    const double noticeable_ns = 0.01;
    bool changed = false;
    if (below->greatest != UNBOUNDED && below->greatest + most < above->greatest - noticeable_ns) {
        above->greatest = below->greatest + most;
        changed = true;
    }
    if (above->least != -UNBOUNDED && above->least - most > below->least + noticeable_ns) {
        below->least = above->least - most;
        changed = true;
    }
    return changed;
}

static bool limit_neighbours(const struct problem *problem, struct node *later, double wander) {
    struct node *earlier = later - 1;
    if (earlier->domain != later->domain)
        return false;
    double most =
        rate_limit(problem, later->domain, wander) * (double)(later->time_ns - earlier->time_ns);
    bool changed = limit(later, earlier, most);
    return limit(earlier, later, most) || changed;
}

/* Finds each node's range. False if no clocks with this little wander explain the orderings. */
static bool solve(const struct problem *problem, double wander) {
    struct node *nodes = problem->nodes;
    for (size_t i = 0; i < problem->node_count; i++) {
        nodes[i].greatest = nodes[i].domain == problem->reference ? 0 : UNBOUNDED;
        nodes[i].least = -nodes[i].greatest;
    }
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        bool changed = false;
        for (const struct edge *edge = problem->edges; edge < problem->edges + problem->edge_count;
             edge++)
            changed |= limit(edge->ends[0], edge->ends[1], edge->slack_ns);
        for (size_t i = 1; i < problem->node_count; i++)
            changed |= limit_neighbours(problem, &nodes[i], wander);
        for (size_t i = problem->node_count; i-- > 1;)
            changed |= limit_neighbours(problem, &nodes[i], wander);
        for (size_t i = 0; i < problem->node_count; i++)
            if (nodes[i].least > nodes[i].greatest + 1)
                return false;
        if (!changed)
            return true;
    }
    return false; /* a contradiction that does not involve the reference */
}

static bool is_bounded(const struct node *node) {
    return node->least != -UNBOUNDED && node->greatest != UNBOUNDED;
}

/* Sets the estimates, and returns the wander that they needed; negative if none would do. */
static double estimate(const struct problem *problem) {
    bool lines_suffice = true;
    for (size_t i = 0; i < problem->edge_count; i++)
        lines_suffice &= problem->edges[i].slack_ns >= 0;
    if (lines_suffice)
        return 0;

    double wander = LEAST_WANDER;
    while (!solve(problem, wander)) {
        wander *= 2;
        if (wander > MOST_WANDER)
            return -1;
    }
    /* With room to spare, the middle of the range keeps clear of every ordering. The middle of
     * two solutions is itself one. */
    wander *= 2;
    solve(problem, wander);
    for (struct node *node = problem->nodes; node < problem->nodes + problem->node_count; node++)
        node->estimate = is_bounded(node) ? (node->least + node->greatest) / 2
                                          : RS_MAX(node->least, RS_MIN(node->greatest, 0));
    return wander;
}

/* The bound from this node to its domain's next, after solve() with the same wander. */
static double error_after(const struct problem *problem, const struct node *node, double wander) {
    bool has_next =
        node + 1 < problem->nodes + problem->node_count && node[1].domain == node->domain;
    const struct node *next = has_next ? node + 1 : node;
    if (!is_bounded(node))
        return UNBOUNDED;
    double here = RS_MAX(node->greatest - node->estimate, node->estimate - node->least);
    double there = RS_MAX(next->greatest - next->estimate, next->estimate - next->least);
    return RS_MAX(here, there) +
           rate_limit(problem, node->domain, wander) * (double)(next->time_ns - node->time_ns) / 2;
}

/* A change of rate that no message contradicts moves a clock by less than a round trip. So the
 * bound under usual wander is raised to that, unless even wild wander proves a lower one. */
static rs_status bound_errors(const struct problem *problem, double needed_wander,
                              rs_corrections *corrections) {
    double usual = RS_MAX(USUAL_WANDER, 2 * needed_wander), wild = RS_MAX(WILD_WANDER, usual);
    double *usual_errors = rs_allocate(problem->node_count, sizeof *usual_errors);
    if (!usual_errors)
        return RS_FAILED;
    solve(problem, usual);
    for (size_t i = 0; i < problem->node_count; i++)
        usual_errors[i] = error_after(problem, &problem->nodes[i], usual);
    solve(problem, wild);

    rs_status status = RS_OK;
    for (size_t i = 0; i < problem->node_count && status == RS_OK; i++) {
        const struct node *node = &problem->nodes[i];
        bool repeats = i + 1 < problem->node_count && by_domain_and_time(node, node + 1) == 0;
        if (node->domain == problem->reference || repeats)
            continue;
        double floor_ns = (double)problem->fits[node->domain].round_trip_ns;
        double error_ns = error_after(problem, node, wild);
        error_ns = RS_MIN(error_ns, RS_MAX(usual_errors[i], floor_ns));
        status = rs_vector_push(
            corrections, (struct rs_correction){
                             .domain = node->domain,
                             .knot = {node->time_ns, node->time_ns + rs_round(node->estimate)},
                             .error_ns = is_bounded(node) ? rs_round(error_ns) : -1,
                             .error_growth = rate_limit(problem, node->domain, wild)});
    }
    free(usual_errors);
    return status;
}

rs_status rs_clock_tighten(const rs_orderings *orderings, const struct rs_clock_fit *fits,
                           int32_t reference, rs_corrections *corrections) {
    struct problem problem = {.fits = fits, .reference = reference};
    rs_orderings kept = {0};
    rs_status status = thin_out(orderings, &kept);
    if (status == RS_OK)
        status = pose(&kept, &problem);
    double wander = status == RS_OK ? estimate(&problem) : -1;
    if (wander >= 0)
        status = bound_errors(&problem, wander, corrections);
    free(problem.nodes);
    free(problem.edges);
    rs_vector_free(&kept);
    return status;
}
