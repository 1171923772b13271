#include "cuda/activity/events.h"

#include "preload/interface.h"

/* The two records are made together, so few halves are ever waiting. */
enum { WAITING_HALVES = 1024 };

static struct half {
    struct rs_synchronizations_record row;
    bool has_stream, has_call;
} halves[WAITING_HALVES];

static struct half *half_of(uint32_t correlation) {
    struct half *half = &halves[correlation % WAITING_HALVES];
    if (half->row.correlation != correlation)
        *half = (struct half){.row.correlation = correlation};
    return half;
}

static void put_if_whole(struct half *half) {
    if (!half->has_stream || !half->has_call)
        return;
    half->row.kind = rankscope_runtime.string(RS_EVENT_RECORD);
    rankscope_runtime.put_row(rs_table_synchronizations, &half->row, sizeof half->row);
    *half = (struct half){0};
}

void rs_events_note_stream(const CUpti_ActivityCudaEvent *event) {
    struct half *half = half_of(event->correlationId);
    half->row.context = event->contextId;
    half->row.stream = event->streamId;
    half->row.cuda_event = event->eventId;
    half->has_stream = true;
    put_if_whole(half);
}

void rs_events_note_call(const CUpti_ActivityAPI *call) {
    struct half *half = half_of(call->correlationId);
    half->row.start = (int64_t)call->start;
    half->row.duration = (int64_t)(call->end - call->start);
    half->has_call = true;
    put_if_whole(half);
}
