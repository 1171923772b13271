#include "base/spans.h"

#include <stdbool.h>

static int by_start(const struct rs_span *left, const struct rs_span *right) {
    return RS_COMPARE(left->start, right->start);
}

/* With room for it, and in the order of starts. */
static void append(rs_spans *spans, struct rs_span span) {
    struct rs_span *last = spans->count ? &spans->items[spans->count - 1] : NULL;
    if (last && span.start <= last->end)
        last->end = RS_MAX(last->end, span.end);
    else
        spans->items[spans->count++] = span;
}

void rs_spans_merge(rs_spans *spans) {
    size_t count = spans->count;
    bool sorted = true;
    for (size_t i = 1; i < count; i++)
        sorted &= spans->items[i - 1].start <= spans->items[i].start;
    if (!sorted)
        rs_vector_sort(spans, by_start);
    spans->count = 0;
    for (size_t i = 0; i < count; i++)
        append(spans, spans->items[i]);
}

rs_status rs_spans_add(rs_spans *spans, const rs_spans *more) {
    if (!more->count)
        return RS_OK;
    rs_spans joined = {.capacity = spans->count + more->count};
    if (!(joined.items = rs_allocate(joined.capacity, sizeof *joined.items)))
        return RS_FAILED;
    for (size_t a = 0, b = 0; a < spans->count || b < more->count;) {
        bool from_own =
            b == more->count || (a < spans->count && spans->items[a].start <= more->items[b].start);
        append(&joined, from_own ? spans->items[a++] : more->items[b++]);
    }
    rs_vector_free(spans);
    *spans = joined;
    return RS_OK;
}

int64_t rs_spans_within(const rs_spans *spans, struct rs_span window) {
    size_t low = RS_BISECT(i, 0, spans->count, spans->items[i].end <= window.start);
    return rs_spans_within_next(spans, &low, window);
}

int64_t rs_spans_within_next(const rs_spans *spans, size_t *next, struct rs_span window) {
    while (*next < spans->count && spans->items[*next].end <= window.start)
        ++*next;
    int64_t covered = 0;
    for (size_t i = *next; i < spans->count && spans->items[i].start < window.end; i++)
        covered += rs_span_length(rs_span_clip(spans->items[i], window));
    return covered;
}

rs_status rs_spans_intersect(rs_spans *spans, const rs_spans *others) {
    rs_spans common = {0};
    for (size_t a = 0, b = 0; a < spans->count && b < others->count;) {
        struct rs_span both = rs_span_clip(spans->items[a], others->items[b]);
        if (rs_span_length(both) && rs_vector_push(&common, both) != RS_OK) {
            rs_vector_free(&common);
            return RS_FAILED;
        }
        ++*(spans->items[a].end < others->items[b].end ? &a : &b);
    }
    rs_vector_free(spans);
    *spans = common;
    return RS_OK;
}
