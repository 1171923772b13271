/* Finds which operations of two ranks' series belong together, where counting cannot be trusted: a
 * trace may begin anywhere, lack any of them, and have a clock that is off. One thread. */
#pragma once

#include "analysis/import/common/job.h"

/* How far the second series' clock is ahead of the first's. */
struct rs_offset {
    int64_t ns;
    enum { RS_BY_WALL_CLOCKS, RS_BY_COLLECTIVES, RS_SAME_CLOCK } source;
};

struct rs_alignment {
    RS_VECTOR(int64_t) partners; /* for each of the second series, its place in the first, or -1 */
    size_t pairs, anchors;       /* the second: those that their ends alone would pair */
    bool is_in_order;            /* none is missing in between */
    bool is_same_code;           /* both make about equally many calls from one pair to the next */
    int64_t offset_ns;
    double quality; /* the share of their common time's operations that end together; 0 to 1 */
};

/* The members of a collective are in it at the same time, and leave it at about the same time. If
 * the two are not known to share a communicator, it takes stronger evidence. `result` is reused. */
void rs_align_collectives(const rs_imported_operations *first, const rs_imported_operations *second,
                          struct rs_offset offset, bool share_communicator,
                          struct rs_alignment *result);

/* No message arrives before it is sent. False unless that shows by how many places the receives lag
 * behind the sends. */
bool rs_align_messages(const rs_imported_operations *sends, const rs_imported_operations *receives,
                       struct rs_offset offset, int64_t *shift);
