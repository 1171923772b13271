/* A timeline shows a finding at work: about one step of a late rank and of one that waits, as bars
 * in lanes. */
#pragma once

#include "analysis/diagnosis/findings.h"

enum rs_bar_kind {
    RS_BAR_KIND_HOST_CODE,
    RS_BAR_KIND_CUDA_CALL,
    RS_BAR_KIND_BLOCKED, /* the host, on its GPU */
    RS_BAR_KIND_WAITING, /* for another rank */
    RS_BAR_KIND_COMMUNICATION,
    RS_BAR_KIND_KERNEL,
    RS_BAR_KIND_COPY,
    RS_BAR_KIND_QUEUE,   /* while another rank has the GPU */
    RS_BAR_KIND_LATENCY, /* before GPU work begins; only on the critical path */
    RS_BAR_KIND_UNRECORDED,
    RS_BAR_KINDS
};

/* Work that overlaps takes the first of its lanes that is free. Of those for the other threads and
 * for the GPU, the last two are kept for the finding's cause and the critical path. */
enum {
    RS_LANE_MAIN,
    RS_LANE_OTHER_THREADS,
    RS_LANE_GPU = RS_LANE_OTHER_THREADS + 3,
    RS_LANES = RS_LANE_GPU + 5
};

enum { RS_LATE, RS_WAITING, RS_SIDES };

/* One that stands for several pieces is described by the longest. */
struct rs_bar {
    struct rs_span time;
    int64_t longest_ns;
    int32_t pieces;
    int32_t name, site; /* as in an activity, like `kind` and `is_kernel` */
    int32_t awaited;    /* a rank, or -1 */
    uint8_t side, lane, bar_kind, kind;
    bool is_kernel, is_critical, is_cause;
};

struct rs_timeline {
    struct rs_span time;
    int32_t ranks[RS_SIDES];       /* the second is -1 if there is no other */
    bool waits;                    /* else the second is merely another rank */
    RS_VECTOR(struct rs_bar) bars; /* by side and start; in the first process */
};

/* Collective. The graph must have its critical path. The caller frees the bars. */
struct rs_timeline rs_timeline_of(const struct rs_diagnosis_input *input,
                                  const struct rs_finding *finding);
