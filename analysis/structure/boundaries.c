#include "analysis/structure/boundaries.h"

static const struct rs_steps no_steps = {RS_NO_STEPS, -1, -1, .count = 1};

void rs_begin_first_step(rs_boundaries *boundaries, rs_boundaries *ends, size_t first_boundary) {
    size_t period = ends->count - first_boundary;
    if (first_boundary > period)
        boundaries->items[0] =
            RS_MAX(ends->items[first_boundary - period - 1], boundaries->items[0]);
    rs_vector_free(ends);
}

/* Ranks that begin some steps behind skip those, so that equal numbers mean the same step.
 * `earlier` has each own rank's steps before its first boundary; missing data leaves them
 * uncounted. */
static void align_boundaries(const struct rs_graph *graph, struct rs_steps *steps,
                             rs_boundaries *boundaries, const int64_t *earlier) {
    int64_t most[2] = {-INT64_MAX, -INT64_MAX}; /* the second is the fewest, negated */
    for (size_t i = 0; i < graph->own.count; i++) {
        if (graph->ranks[graph->own.items[i].rank].paced) {
            most[0] = RS_MAX(most[0], earlier[i]);
            most[1] = RS_MAX(most[1], -earlier[i]);
        }
    }
    rs_team_reduce(graph->team, most, 2, MPI_MAX);
    int64_t count = steps->count - (most[0] + most[1]);
    for (size_t i = 0; i < graph->own.count; i++) {
        bool fits = count >= RS_LEAST_STEPS && graph->ranks[graph->own.items[i].rank].paced &&
                    (int64_t)boundaries[i].count == steps->count + 1;
        boundaries[i].count = fits ? (size_t)count + 1 : 0;
        for (size_t at = 0; at < boundaries[i].count; at++)
            boundaries[i].items[at] = boundaries[i].items[at + (size_t)(most[0] - earlier[i])];
    }
    steps->count = count;
    if (count < RS_LEAST_STEPS)
        *steps = no_steps;
}

rs_status rs_find_step_boundaries(const struct rs_graph *graph, enum rs_flow flow,
                                  struct rs_steps *steps, rs_boundaries *boundaries) {
    rs_status status = RS_OK;
    bool is_pipeline = flow == RS_PIPELINE;
    int64_t *earlier = RS_NEW(int64_t, graph->own.count);
    *steps = no_steps;
    if (graph->paced_count && graph->trace->row_count[rs_table_nvtx])
        status = rs_find_nvtx_boundaries(graph, steps, boundaries, earlier);
    if (graph->paced_count && steps->source == RS_NO_STEPS)
        rs_find_mpi_boundaries(graph, flow, steps, boundaries, earlier);
    if (graph->paced_count && steps->source != RS_STEPS_FROM_NVTX &&
        graph->trace->row_count[rs_table_nccl] &&
        rs_find_nccl_boundaries(graph, is_pipeline, steps, boundaries, earlier) != RS_OK)
        status = RS_FAILED;
    if (steps->source != RS_NO_STEPS)
        align_boundaries(graph, steps, boundaries, earlier);
    if (steps->source == RS_STEPS_FROM_MPI || steps->source == RS_STEPS_FROM_NCCL)
        rs_merge_cycles(graph, is_pipeline, steps, boundaries);
    free(earlier);
    return rs_team_agree(graph->team, status);
}
