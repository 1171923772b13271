#include "analysis/export/tracks.h"

#include "analysis/export/protobuf.h"
#include "analysis/support/allocation.h"

/* The fields of perfetto_trace.proto, by message. */
enum { TRACE_PACKET = 1 };
enum {
    PACKET_TIME = 8,
    PACKET_SEQUENCE = 10,
    PACKET_EVENT = 11,
    PACKET_INTERNED = 12,
    PACKET_FLAGS = 13,
    PACKET_TRACK = 60
};
enum {
    TRACK_ID = 1,
    TRACK_NAME = 2,
    TRACK_PARENT = 5,
    TRACK_CHILD_ORDERING = 11,
    TRACK_ORDER = 12
};
enum {
    EVENT_ANNOTATION = 4,
    EVENT_TYPE = 9,
    EVENT_NAME_ID = 10,
    EVENT_TRACK = 11,
    EVENT_FLOW = 47,
    EVENT_LAST_OF_FLOW = 48
};
enum { ANNOTATION_NAME_ID = 1, ANNOTATION_NUMBER = 4, ANNOTATION_TEXT_ID = 17 };
enum interned { EVENT_NAMES = 2, ANNOTATION_NAMES = 3, ANNOTATION_TEXTS = 29 };
enum { INTERNED_ID = 1, INTERNED_TEXT = 2 };

/* And their values. */
enum event_type { BEGIN = 1, END, INSTANT };
enum { STATE_CLEARED = 1, NEEDS_STATE = 2, EXPLICIT_ORDER = 3 };

/* Beyond these, a slice gets a twin to itself, so that finding a lane stays quick. */
enum { MOST_LANES = 256 };

struct packet {
    size_t whole, part;
};

static struct packet open_packet(struct rs_perfetto *perfetto, int field) {
    rs_bytes *bytes = &perfetto->packet;
    bool is_first = !bytes->capacity;
    bytes->count = 0;
    size_t whole = rs_proto_open(bytes, TRACE_PACKET);
    rs_proto_number(bytes, PACKET_SEQUENCE, 1);
    rs_proto_number(bytes, PACKET_FLAGS, is_first ? STATE_CLEARED : NEEDS_STATE);
    return (struct packet){whole, rs_proto_open(bytes, field)};
}

/* It has no time if that is below 0. */
static void send_packet(struct rs_perfetto *perfetto, struct packet packet, int64_t time_ns) {
    rs_proto_close(&perfetto->packet, packet.part);
    if (time_ns >= 0)
        rs_proto_number(&perfetto->packet, PACKET_TIME, (uint64_t)time_ns);
    rs_proto_close(&perfetto->packet, packet.whole);
    fwrite(perfetto->packet.items, 1, perfetto->packet.count, perfetto->out);
}

static uint64_t intern(struct rs_perfetto *perfetto, enum interned kind, const char *text) {
    union rs_word *id = rs_map_at(&perfetto->interned, (uint64_t)(uintptr_t)text << 5 | kind);
    if (!id->number) {
        id->number = perfetto->interned.count;
        struct packet packet = open_packet(perfetto, PACKET_INTERNED);
        size_t entry = rs_proto_open(&perfetto->packet, (int)kind);
        rs_proto_number(&perfetto->packet, INTERNED_ID, id->number);
        rs_proto_text(&perfetto->packet, INTERNED_TEXT, text);
        rs_proto_close(&perfetto->packet, entry);
        send_packet(perfetto, packet, -1);
    }
    return id->number;
}

static uint64_t add_track(struct rs_perfetto *perfetto, const char *name, uint64_t parent,
                          int32_t order, bool is_group) {
    struct packet packet = open_packet(perfetto, PACKET_TRACK);
    rs_proto_number(&perfetto->packet, TRACK_ID, ++perfetto->tracks);
    rs_proto_text(&perfetto->packet, TRACK_NAME, name);
    if (parent)
        rs_proto_number(&perfetto->packet, TRACK_PARENT, parent);
    if (is_group)
        rs_proto_number(&perfetto->packet, TRACK_CHILD_ORDERING, EXPLICIT_ORDER);
    rs_proto_number(&perfetto->packet, TRACK_ORDER, (uint64_t)order);
    send_packet(perfetto, packet, -1);
    return perfetto->tracks;
}

uint64_t rs_perfetto_group(struct rs_perfetto *perfetto, const char *name, uint64_t parent,
                           int32_t order) {
    return add_track(perfetto, name, parent, order, true);
}

static void annotate(struct rs_perfetto *perfetto, const char *label, int field, uint64_t value) {
    size_t opened = rs_proto_open(&perfetto->details, EVENT_ANNOTATION);
    rs_proto_number(&perfetto->details, ANNOTATION_NAME_ID,
                    intern(perfetto, ANNOTATION_NAMES, label));
    rs_proto_number(&perfetto->details, field, value);
    rs_proto_close(&perfetto->details, opened);
}

void rs_perfetto_number(struct rs_perfetto *perfetto, const char *label, int64_t value) {
    annotate(perfetto, label, ANNOTATION_NUMBER, (uint64_t)value);
}

void rs_perfetto_text(struct rs_perfetto *perfetto, const char *label, const char *text) {
    annotate(perfetto, label, ANNOTATION_TEXT_ID, intern(perfetto, ANNOTATION_TEXTS, text));
}

void rs_perfetto_arrow(struct rs_perfetto *perfetto, uint64_t id, bool ends) {
    rs_proto_fixed64(&perfetto->details, ends ? EVENT_LAST_OF_FLOW : EVENT_FLOW, id);
}

/* An end has no name, and leaves the details for the next event. */
static void put_event(struct rs_perfetto *perfetto, uint64_t track, enum event_type type,
                      const char *name, int64_t time_ns) {
    uint64_t name_id = name ? intern(perfetto, EVENT_NAMES, name) : 0;
    struct packet packet = open_packet(perfetto, PACKET_EVENT);
    rs_proto_number(&perfetto->packet, EVENT_TYPE, type);
    rs_proto_number(&perfetto->packet, EVENT_TRACK, track);
    if (name) {
        rs_proto_number(&perfetto->packet, EVENT_NAME_ID, name_id);
        rs_require(
            rs_bytes_append(&perfetto->packet, perfetto->details.items, perfetto->details.count));
        perfetto->details.count = 0;
    }
    send_packet(perfetto, packet, RS_MAX(time_ns, 0));
}

static uint64_t add_twin(struct rs_perfetto *perfetto, const struct rs_track *track) {
    return add_track(perfetto, track->name, track->parent, track->order, false);
}

static struct rs_track_lane *lane_of(struct rs_perfetto *perfetto, struct rs_track *track,
                                     size_t number) {
    if (number == track->lanes.count)
        RS_PUSH(&track->lanes, (struct rs_track_lane){.id = add_twin(perfetto, track)});
    return &track->lanes.items[number];
}

static void end_slices(struct rs_perfetto *perfetto, struct rs_track_lane *lane, int64_t until_ns) {
    for (; lane->ends.count && *RS_LAST(&lane->ends) <= until_ns; lane->ends.count--)
        put_event(perfetto, lane->id, END, NULL, *RS_LAST(&lane->ends));
}

void rs_perfetto_slice(struct rs_perfetto *perfetto, struct rs_track *track, const char *name,
                       struct rs_span time) {
    for (size_t i = 0; i < MOST_LANES; i++) {
        struct rs_track_lane *lane = lane_of(perfetto, track, i);
        end_slices(perfetto, lane, time.start);
        if (!lane->ends.count || (track->nests && time.end <= *RS_LAST(&lane->ends))) {
            put_event(perfetto, lane->id, BEGIN, name, time.start);
            RS_PUSH(&lane->ends, time.end);
            return;
        }
    }
    uint64_t twin = add_twin(perfetto, track);
    put_event(perfetto, twin, BEGIN, name, time.start);
    put_event(perfetto, twin, END, NULL, time.end);
}

void rs_perfetto_instant(struct rs_perfetto *perfetto, struct rs_track *track, const char *name,
                         int64_t time_ns) {
    put_event(perfetto, lane_of(perfetto, track, 0)->id, INSTANT, name, time_ns);
}

void rs_track_close(struct rs_perfetto *perfetto, struct rs_track *track) {
    RS_VECTOR_EACH (lane, &track->lanes) {
        end_slices(perfetto, lane, INT64_MAX);
        rs_vector_free(&lane->ends);
    }
    rs_vector_free(&track->lanes);
    free(track->name);
}

void rs_perfetto_free(struct rs_perfetto *perfetto) {
    rs_vector_free(&perfetto->packet);
    rs_vector_free(&perfetto->details);
    rs_map_free(&perfetto->interned);
}
