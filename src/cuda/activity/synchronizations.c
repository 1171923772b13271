#include "cuda/activity/synchronizations.h"

#include "base/map.h"
#include "cuda/activity/buffers.h"
#include "cuda/activity/window_edges.h"
#include "cuda/control/waits.h"
#include "preload/interface.h"

/* A thread may be preempted between a call's two halves. */
#define STRAY_AFTER_NS RS_SECOND

/* With a kind it is the note's half, and with times the call's. */
struct half {
    struct rs_wait_note note;
    bool is_in_mpi;
};

static struct {
    struct rs_map newer, older;  /* from a correlation to its half */
    int64_t aged_ticks, aged_ns; /* when the newer was begun */
    int64_t lost;
} pending;

/* Takes it out of those that are pending; empty if it is not among them. */
static struct half take(uint32_t correlation) {
    struct half half = {.note.correlation = correlation};
    struct rs_map *maps[] = {&pending.newer, &pending.older};
    for (size_t i = 0; i < RS_COUNT_OF(maps); i++) {
        struct rs_map_slot *slot = rs_map_find(maps[i], rs_map_key32(correlation));
        if (slot) {
            half = *(struct half *)slot->value.pointer;
            free(slot->value.pointer);
            rs_map_remove(maps[i], slot);
        }
    }
    return half;
}

static void age(void) {
    for (size_t i = 0; i < pending.older.capacity; i++)
        if (pending.older.slots[i].key)
            free(pending.older.slots[i].value.pointer);
    rs_map_free(&pending.older);
    pending.older = pending.newer;
    pending.newer = (struct rs_map){0};
    pending.aged_ns = rs_clock_ns(CLOCK_MONOTONIC);
    pending.aged_ticks = rankscope_runtime.ticks();
}

static void keep(struct half half) {
    if (pending.newer.count >= rs_waits_most_notes()) {
        pending.lost += (int64_t)pending.older.count;
        age();
    }
    struct half *kept = malloc(sizeof *kept);
    struct rs_map_slot *slot =
        kept ? rs_map_insert(&pending.newer, rs_map_key32(half.note.correlation)) : NULL;
    if (slot) {
        *kept = half;
        slot->value.pointer = kept;
    } else {
        free(kept);
        rs_waits_lack_memory = true;
        pending.lost++;
    }
}

static void put(const struct rs_wait_note *note) {
    static const char *const kinds[] = {[RS_WAIT_UNKNOWN] = "unknown",
                                        [RS_WAIT_FOR_EVENT] = "event",
                                        [RS_WAIT_STREAM_ON_EVENT] = "stream on event",
                                        [RS_WAIT_FOR_STREAM] = "stream",
                                        [RS_WAIT_FOR_CONTEXT] = "context",
                                        [RS_WAIT_EVENT_RECORD] = RS_EVENT_RECORD};
    struct rs_synchronizations_record row = {.start = note->start_ns,
                                             .duration = note->end_ns - note->start_ns,
                                             .kind = rankscope_runtime.string(kinds[note->kind]),
                                             .context = note->context,
                                             .stream = note->stream,
                                             .correlation = note->correlation,
                                             .cuda_event = note->event};
    if (row.start > 0 && row.duration >= 0)
        rankscope_runtime.put_row(rs_table_synchronizations, &row, sizeof row);
}

static void add_note(struct rs_wait_note note) {
    struct half half = take(note.correlation);
    note.start_ns = half.note.start_ns;
    note.end_ns = half.note.end_ns;
    if (note.kind == RS_WAIT_INSIDE_MPI)
        half.is_in_mpi = true;
    else
        half.note = note;
    if (half.note.kind && half.note.end_ns)
        put(&half.note);
    else
        keep(half);
}

int64_t rs_synchronizations_take_notes(void) {
    static rs_wait_notes notes;
    int64_t lost = rs_waits_take(&notes);
    RS_VECTOR_EACH (note, &notes) {
        if (note->start_ns)
            put(note);
        else
            add_note(*note);
    }
    lost += pending.lost;
    pending.lost = 0;
    return lost;
}

void rs_synchronizations_forget_strays(void) {
    if (rs_clock_ns(CLOCK_MONOTONIC) - pending.aged_ns >= STRAY_AFTER_NS &&
        rs_activity_buffers_are_read(pending.aged_ticks))
        age();
}

bool rs_synchronizations_add_call(const CUpti_ActivityAPI *call, bool has_row) {
    struct half half = take(call->correlationId);
    half.note.start_ns = (int64_t)call->start;
    half.note.end_ns = (int64_t)call->end;
    if (half.note.kind)
        put(&half.note);
    else if (has_row && !call->returnValue)
        keep(half);
    return half.is_in_mpi;
}

void rs_synchronizations_add_wait(const CUpti_ActivitySynchronization *wait) {
    static const enum rs_wait_kind kinds[] = {
        [CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE] = RS_WAIT_FOR_EVENT,
        [CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT] = RS_WAIT_STREAM_ON_EVENT,
        [CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE] = RS_WAIT_FOR_STREAM,
        [CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE] = RS_WAIT_FOR_CONTEXT};
    if (rs_edges_hold((int64_t)wait->start, (int64_t)wait->end))
        put(&(struct rs_wait_note){wait->correlationId, wait->contextId, wait->streamId,
                                   wait->cudaEventId,
                                   kinds[wait->type < RS_COUNT_OF(kinds) ? wait->type : 0],
                                   (int64_t)wait->start, (int64_t)wait->end});
}

void rs_synchronizations_add_event(const CUpti_ActivityCudaEvent *event) {
    add_note((struct rs_wait_note){event->correlationId, event->contextId, event->streamId,
                                   event->eventId, .kind = RS_WAIT_EVENT_RECORD});
}
