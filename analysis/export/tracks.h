/* Writes Perfetto's packets: tracks, and slices and instants on them. Slices on one track must
 * nest, so one that would not goes onto a twin of the track. One thread. */
#pragma once

#include "base/map.h"
#include "base/spans.h"

#include <stdbool.h>
#include <stdio.h>

/* Zeroed but for `out` at first. */
struct rs_perfetto {
    FILE *out;
    rs_bytes packet;
    rs_bytes details; /* for the next slice or instant */
    struct rs_map interned;
    uint64_t tracks;
};

struct rs_track {
    char *name;
    uint64_t parent;
    int32_t order;
    bool nests; /* else a slice inside another would wrongly look like its part */
    RS_VECTOR(struct rs_track_lane {
        uint64_t id;
        RS_VECTOR(int64_t) ends; /* of the open slices */
    })
    lanes;
};

/* Returns the id of a new track, which shows its children by their `order`. A parent may be 0. */
uint64_t rs_perfetto_group(struct rs_perfetto *perfetto, const char *name, uint64_t parent,
                           int32_t order);

/* These add details. Names, labels and texts are told apart by their addresses, and must last. */
void rs_perfetto_number(struct rs_perfetto *perfetto, const char *label, int64_t value);
void rs_perfetto_text(struct rs_perfetto *perfetto, const char *label, const char *text);
/* An arrow joins the events with one id, in the order of their times. */
void rs_perfetto_arrow(struct rs_perfetto *perfetto, uint64_t id, bool ends);

/* A track's slices must come in the order of their starts. */
void rs_perfetto_slice(struct rs_perfetto *perfetto, struct rs_track *track, const char *name,
                       struct rs_span time);
void rs_perfetto_instant(struct rs_perfetto *perfetto, struct rs_track *track, const char *name,
                         int64_t time_ns);

/* Ends its open slices, and frees it. */
void rs_track_close(struct rs_perfetto *perfetto, struct rs_track *track);
void rs_perfetto_free(struct rs_perfetto *perfetto);
