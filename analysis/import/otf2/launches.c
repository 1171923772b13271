#include "analysis/import/otf2/launches.h"

#include "analysis/support/thresholds.h"

static int by_queue(const struct rs_timed_work *a, const struct rs_timed_work *b) {
    return a->kind != b->kind ? RS_COMPARE(a->kind, b->kind) : RS_COMPARE(a->stream, b->stream);
}

static int by_queue_and_time(const struct rs_timed_work *a, const struct rs_timed_work *b) {
    return by_queue(a, b) ? by_queue(a, b) : RS_COMPARE(a->time.start, b->time.start);
}

/* With as many calls as pieces, they go in order. Otherwise some are lost, and each piece takes the
 * last call before it; or, if the next piece was queued behind it, the last before that one's. */
static void correlate_queue(const struct rs_timed_work *calls, size_t call_count,
                            struct rs_timed_work *work, size_t work_count) {
    size_t end = call_count;
    for (size_t i = work_count; i-- > 0;) {
        bool has_queue =
            i + 1 < work_count && work[i + 1].time.start - work[i].time.end < RS_LEAST_GPU_DELAY_NS;
        size_t before =
            call_count == work_count
                ? i + 1
                : RS_BISECT(j, 0, has_queue ? end : call_count,
                            calls[j].time.start <= work[i].time.start + RS_GPU_TOLERANCE_NS);
        end = before ? before - 1 : 0;
        work[i].correlation = before ? calls[end].correlation : 0;
    }
}

/* Streams count only for a kind whose every call names one. */
void rs_correlate(rs_timed_works *calls, rs_timed_works *work) {
    bool lacks_streams[2] = {false};
    rs_timed_works *both[] = {calls, work};
    RS_VECTOR_EACH (call, calls)
        lacks_streams[call->kind] |= call->stream == RS_ANY_STREAM;
    for (size_t i = 0; i < RS_COUNT_OF(both); i++) {
        RS_VECTOR_EACH (each, both[i])
            each->stream = lacks_streams[each->kind] ? RS_ANY_STREAM : each->stream;
        rs_vector_sort(both[i], by_queue_and_time);
    }
    for (size_t first = 0, end = 0; first < work->count; first = end) {
        struct rs_timed_work *queue = &work->items[first];
        end = RS_BISECT(i, first, work->count, by_queue(&work->items[i], queue) <= 0);
        size_t first_call = RS_BISECT(i, 0, calls->count, by_queue(&calls->items[i], queue) < 0);
        size_t end_call = RS_BISECT(i, 0, calls->count, by_queue(&calls->items[i], queue) <= 0);
        if (first_call < end_call)
            correlate_queue(calls->items + first_call, end_call - first_call, queue, end - first);
    }
}
