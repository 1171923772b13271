#include "cuda/nccl/recent.h"

#include "base/hash.h"
#include "base/map.h"
#include "cuda/activity/nccl_share.h"
#include "format/heartbeat.h"
#include "format/packing.h"
#include "preload/interface.h"

#include <stdio.h>

/* The history is given only by a process that has launched nothing for this long. */
#define QUIET_NS (500 * RS_MS)

enum {
    ROW_BYTES = RS_SIZE_BEFORE(nccl, correlation),
    RECORD_BYTES = RS_RECORD_HEADER_BYTES + ROW_BYTES,
    MOST_ROWS = RS_HISTORY_BYTES / RECORD_BYTES,
    RING_ROWS = MOST_ROWS / 2
};

struct entry {
    struct rs_nccl_record row;
    const char *name;
    uint64_t number; /* among all, from 1 */
    int64_t launched_ns;
    bool is_spooled;
};

static struct {
    struct entry latest;
    struct entry *ring; /* of those that were not spooled; NULL until there is one */
    uint64_t ring_count;
    RS_VECTOR(struct entry) series; /* the last of each */
    struct rs_map positions;
} recent;

static uint64_t series_key(int32_t membership, int event, int32_t tag) {
    return rs_hash_combine((uint64_t)membership << 8 | (uint8_t)event, (uint32_t)tag) | 1;
}

bool rs_nccl_recent_add(const struct rs_nccl_record *row, const char *name) {
    struct entry entry = {*row, name, recent.latest.number + 1, rs_clock_ns(CLOCK_MONOTONIC_COARSE),
                          rankscope_runtime.state() == RS_RECORDING};
    recent.latest = entry;
    if (!entry.is_spooled && !recent.ring)
        recent.ring = calloc(RING_ROWS, sizeof *recent.ring);
    if (!entry.is_spooled && recent.ring)
        recent.ring[recent.ring_count++ % RING_ROWS] = entry;
    if (rs_vector_reserve(&recent.series, recent.series.count + 1) != RS_OK)
        return false;
    int64_t position = rs_map_position(
        &recent.positions, series_key(row->comm, row->event, row->tag), recent.series.count);
    if (position < 0)
        return false;
    recent.series.count += (size_t)position == recent.series.count;
    recent.series.items[position] = entry;
    return entry.is_spooled || recent.ring;
}

static unsigned char *put_record(unsigned char *to, struct rs_nccl_record row) {
    row.duration = 0;
    row.flags |= RS_CALL_HISTORY;
    *to++ = rs_table_nccl;
    *to++ = ROW_BYTES;
    return mempcpy(to, &row, ROW_BYTES);
}

/* The newest `count` of the ring, and the last of each series. Returns their size, or 0 if they are
 * too many. */
static size_t list_history(size_t count, unsigned char records[RS_HISTORY_BYTES]) {
    unsigned char *to = records;
    uint64_t first = recent.ring_count - RS_MIN(count, recent.ring_count);
    uint64_t oldest =
        first < recent.ring_count ? recent.ring[first % RING_ROWS].number : UINT64_MAX;
    RS_VECTOR_EACH (last, &recent.series) {
        if (to - records >= (MOST_ROWS - RING_ROWS) * RECORD_BYTES)
            return 0;
        if (!last->is_spooled && last->number < oldest)
            to = put_record(to, last->row);
    }
    for (uint64_t i = first; i < recent.ring_count; i++)
        to = put_record(to, recent.ring[i % RING_ROWS].row);
    if (to == records) /* it tells that the spool has all */
        to = put_record(to, recent.latest.row);
    return (size_t)(to - records);
}

/* Where the history is not given, the latest operation is, without its number. */
void rs_nccl_recent_give(pthread_mutex_t *lock, rs_open_row_sink *sink) {
    static unsigned char records[RS_HISTORY_BYTES],
        packed[sizeof(uint32_t) + RS_PACKED_MOST(RS_HISTORY_BYTES)];
    for (size_t count = RING_ROWS;; count = count * 2 / 3) {
        pthread_mutex_lock(lock);
        struct entry latest = recent.latest;
        bool is_wanted =
            latest.number && (recent.ring || rankscope_runtime.state() != RS_RECORDING);
        bool is_quiet = rs_clock_ns(CLOCK_MONOTONIC_COARSE) - latest.launched_ns >= QUIET_NS;
        uint32_t size = is_wanted && is_quiet && count ? (uint32_t)list_history(count, records) : 0;
        pthread_mutex_unlock(lock);
        if (!is_wanted)
            return;
        bool is_last_try = !size;
        if (is_last_try) {
            latest.row.sequence = -1;
            size = (uint32_t)(put_record(records, latest.row) - records);
        }
        int64_t weight = 0;
        size_t packed_size =
            sizeof size + rs_pack(records, size, mempcpy(packed, &size, sizeof size), &weight);
        if (is_last_try || packed_size <= RS_PACKED_HISTORY_BYTES) {
            sink(RS_RECORD_HISTORY, packed, packed_size);
            return;
        }
    }
}

void rs_nccl_recent_answer(struct rs_nccl_answer *answer) {
    snprintf(answer->function, sizeof answer->function, "%s",
             recent.latest.name ? recent.latest.name : "");
    answer->sequence = recent.latest.row.sequence;
    answer->quiet_ns = rs_clock_ns(CLOCK_MONOTONIC_COARSE) - recent.latest.launched_ns;
    answer->share = rs_nccl_share();
}

void rs_nccl_recent_describe(int32_t membership, struct rs_answered_series *collectives) {
    const struct rs_map_slot *slot =
        rs_map_find(&recent.positions, series_key(membership, RS_EVENT_COLLECTIVE, -1));
    if (slot)
        snprintf(collectives->function, sizeof collectives->function, "%s",
                 recent.series.items[slot->value.number - 1].name);
}
