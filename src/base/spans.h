/* Sets of time intervals. One thread. */
#pragma once

#include "base/numbers.h"
#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

struct rs_span {
    int64_t start, end;
};

#define RS_ALL_TIME ((struct rs_span){-(INT64_C(1) << 60), INT64_C(1) << 60})

/* Sorted and disjoint, once merged. */
typedef RS_VECTOR(struct rs_span) rs_spans;

/* Makes spans that were pushed in any order sorted and disjoint. */
void rs_spans_merge(rs_spans *spans);

/* Adds `more` to `spans`; both are merged before and after. */
rs_status rs_spans_add(rs_spans *spans, const rs_spans *more);

/* Keeps of `spans` what `others` cover too; both are merged before and after. */
rs_status rs_spans_intersect(rs_spans *spans, const rs_spans *others);

/* How much of the window the merged spans cover. */
int64_t rs_spans_within(const rs_spans *spans, struct rs_span window);

/* The same for a series of windows in order, without a search. `next` starts at 0. */
int64_t rs_spans_within_next(const rs_spans *spans, size_t *next, struct rs_span window);

static inline bool rs_spans_contain(const rs_spans *spans, int64_t time) {
    return rs_spans_within(spans, (struct rs_span){time, time + 1});
}

static inline struct rs_span rs_span_clip(struct rs_span span, struct rs_span window) {
    int64_t start = RS_MAX(span.start, window.start);
    return (struct rs_span){start, RS_MAX(start, RS_MIN(span.end, window.end))};
}

static inline int64_t rs_span_length(struct rs_span span) {
    return span.end - span.start;
}
