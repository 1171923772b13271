/* Finds what marks a step: something that every rank repeats equally often, through much of its
 * computing. One thread. */
#pragma once

#include "analysis/structure/steps.h"
#include "analysis/support/thresholds.h"

/* How the ranks pass their work on to each other. */
enum rs_flow { RS_NO_FLOW, RS_SWEEP, RS_PIPELINE };

/* Each own rank's boundaries between steps, `count` + 1 of them. Collective. */
typedef RS_VECTOR(int64_t) rs_boundaries;
rs_status rs_find_step_boundaries(const struct rs_graph *graph, enum rs_flow flow,
                                  struct rs_steps *steps, rs_boundaries *boundaries);

/* The three sources, each collective. They also give each own rank's steps before the run. NCCL's
 * leaves those from MPI as they are, unless it finds many more. */
rs_status rs_find_nvtx_boundaries(const struct rs_graph *graph, struct rs_steps *steps,
                                  rs_boundaries *boundaries, int64_t *earlier);
void rs_find_mpi_boundaries(const struct rs_graph *graph, enum rs_flow flow, struct rs_steps *steps,
                            rs_boundaries *boundaries, int64_t *earlier);
rs_status rs_find_nccl_boundaries(const struct rs_graph *graph, bool is_pipeline,
                                  struct rs_steps *steps, rs_boundaries *boundaries,
                                  int64_t *earlier);

/* cycles.c. Collective. Where the marks come several times in a step, it keeps one of them. */
void rs_merge_cycles(const struct rs_graph *graph, bool is_pipeline, struct rs_steps *steps,
                     rs_boundaries *boundaries);

/* Gives the first step as many operations as the second. It frees `ends`: those of all operations
 * up to the second mark, of which `first_boundary` come up to the first. */
void rs_begin_first_step(rs_boundaries *boundaries, rs_boundaries *ends, size_t first_boundary);

/* Whether two ranks' counts may be those of the same steps. Where the run is cut, ranks may be some
 * steps apart at either end. */
static inline bool rs_counts_agree(const struct rs_graph *graph, int64_t a, int64_t b) {
    int64_t fewest = RS_MIN(a, b), most = RS_MAX(a, b);
    return fewest >= RS_LEAST_STEPS &&
           most - fewest <= (rs_is_cut(graph) ? RS_MAX(2, most / 4) : 0);
}

static inline bool rs_is_reported(const struct rs_own_rank *own, int64_t time_ns) {
    return rs_spans_contain(&own->reported, time_ns);
}
