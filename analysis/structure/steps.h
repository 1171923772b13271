/* The job's steps: its repeating NVTX range, or else its repeating communication. They make up the
 * steady part of the run. One thread. */
#pragma once

#include "analysis/structure/roles.h"

enum rs_step_source { RS_NO_STEPS, RS_STEPS_FROM_NVTX, RS_STEPS_FROM_MPI, RS_STEPS_FROM_NCCL };

/* Consecutive steps; a single one, unless the run has very many. */
struct rs_step_group {
    RS_SUMMED(start_ns, duration_ns, /* means over the paced ranks */
              imbalance_ns,          /* see step_loads.h */
              slowest_rank);
};

/* Without steps, there is one group, from the first kernel to the end. */
struct rs_steps {
    enum rs_step_source source;
    int32_t name, site;   /* of the range or the function that marks them; the site may be -1 */
    int64_t first, count; /* of the steady ones; the run's first is number 0 */
    int64_t all;          /* with a first one that holds the start-up */
    int64_t per_group;
    size_t group_count;
    struct rs_step_group *groups;
    int64_t startup_ns, steady_ns;

    bool may_be_offset; /* one number may mean a different step on each rank */
};

/* Collective. Gives each node its step, and each rank its steady time. It finds the roles too,
 * since each can need the other. The caller frees `groups`, after a failure too. */
rs_status rs_find_steps(struct rs_graph *graph, struct rs_roles *roles, struct rs_steps *steps);

/* When GPU work was launched; or else when the node began. That decides its step. */
static inline int64_t rs_launch_time(const struct rs_graph *graph, const struct rs_node *node) {
    if (rs_is_gpu(node->kind))
        RS_EACH_EDGE (edge, graph, node)
            if (rs_is_host(rs_node_of(graph, edge->source)->kind))
                return rs_time_of(graph, edge->source);
    return node->at[RS_START];
}

static inline int64_t rs_first_step_of(const struct rs_steps *steps, size_t group) {
    return steps->first + (int64_t)group * steps->per_group;
}
