/* OTF2 does not say which call caused which work on a GPU. This finds that from their order and
 * times. One thread. */
#pragma once

#include "analysis/import/common/job.h"

enum rs_work_kind { RS_WORK_KERNEL, RS_WORK_COPY };

#define RS_ANY_STREAM UINT64_MAX

/* A call, or a piece of work. */
struct rs_timed_work {
    struct rs_span time;
    enum rs_work_kind kind;
    uint64_t stream; /* a location */
    uint32_t correlation;

    /* Of work. */
    const char *name;
    int16_t gpu;
    uint32_t stream_number;
    int64_t bytes;
};
typedef RS_VECTOR(struct rs_timed_work) rs_timed_works;

/* Sorts both, and gives the work the correlations of its calls. */
void rs_correlate(rs_timed_works *calls, rs_timed_works *work);
