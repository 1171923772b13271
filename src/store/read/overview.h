/* The job at a glance: for each rank and bin of time, the shares of what it was doing. Reads the
 * trace in slices, so memory does not grow with the run. One thread. */
#pragma once

#include "base/spans.h"
#include "store/read/reader.h"
#include "team/team.h"

/* One thread stands for a rank: the one that began MPI, if this many of its calls follow another
 * thread's; or else the one with the most calls. */
enum { RS_LEAST_MAIN_TURNS = 8 };

/* Each moment counts for the first of these that applies, so a cell's shares add up to 1. */
enum rs_doing {
    RS_DOING_COMPUTE,
    RS_DOING_COPIES,
    RS_DOING_MPI,
    RS_DOING_UNRECORDED,
    RS_DOING_IDLE,
    RS_DOING_COUNT
};

/* Blame is others' waiting, placed where its cause ran. */
enum rs_wait_layer { RS_LAYER_WAITING, RS_LAYER_BLAME, RS_WAIT_LAYERS };

enum { RS_OVERVIEW_MOST_CELLS = 1 << 24 };

struct rs_overview {
    struct rs_span time;
    size_t ranks, bins;
    rs_bytes cells; /* floats, by rank, bin and doing; on the team's member 0 */
    /* NULL unless the analysis adds them. */
    int64_t (*waits_ns)[RS_WAIT_LAYERS]; /* by rank and bin; below 0 where it is not known */
    bool *is_analysed;                   /* by bin */
};

size_t rs_overview_usual_bins(const struct rs_trace *trace);

/* Collective; the members split the ranks. `comm_kernels` is by string number, or NULL. Free the
 * overview after a failure too. */
rs_status rs_overview_build(const struct rs_team *team, const struct rs_trace *trace,
                            const bool *comm_kernels, struct rs_span time, size_t bins,
                            struct rs_overview *overview);
void rs_overview_free(struct rs_overview *overview);

/* Of a cell, by rank and bin. The second is a multiple of the bin's length, or NAN. */
double rs_overview_share(const struct rs_overview *overview, size_t cell, int doing);
double rs_overview_wait(const struct rs_overview *overview, size_t cell, int layer);

/* The bins that the span touches, and perhaps one more at each end. */
struct rs_span rs_overview_bins_of(const struct rs_overview *overview, struct rs_span span);

static inline int64_t rs_overview_edge(const struct rs_overview *overview, size_t bin) {
    return overview->time.start +
           (int64_t)((double)rs_span_length(overview->time) * (double)bin / (double)overview->bins);
}

static inline struct rs_span rs_overview_bin(const struct rs_overview *overview, size_t bin) {
    return (struct rs_span){rs_overview_edge(overview, bin), rs_overview_edge(overview, bin + 1)};
}
