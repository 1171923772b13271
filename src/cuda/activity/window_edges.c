#include "cuda/activity/window_edges.h"

#include "base/map.h"
#include "base/numbers.h"
#include "base/vector.h"

#include <stdatomic.h>
#include <string.h>

/* A call's record follows those of its work, which may fill many buffers; and buffers may come
 * back out of order. So a row waits for some that bring calls, unless very many rows do. */
enum { BUFFERS_AWAITED = 4, MANY_ROWS = 1 << 16, LEAST_CALLS_KEPT = 4096 };
/* Past that many during a buffer's life, all its calls are kept. */
enum { EDGES_KEPT = 1 << 16 };

struct doubtful_row {
    union {
        struct rs_kernels_record kernel;
        struct rs_copies_record copy;
        struct rs_memsets_record fill;
    } record;
    uint32_t correlation;
    uint8_t table, size, age;
};

static _Atomic uint32_t edges;              /* odd between windows */
static _Atomic int64_t ends_ns[EDGES_KEPT]; /* by count, when it went up */

static struct {
    uint32_t lent, returned; /* the counts for this buffer */
    bool has_calls, has_failed;
    int64_t sure_before_ns;           /* the end of the window in which the buffer was lent, or 0 */
    struct rs_map calls, older_calls; /* the correlations of recorded launches */
    RS_VECTOR(struct doubtful_row) rows;
} filter;

void rs_edges_cross(bool opens, int64_t cupti_ns) {
    if (edges % 2 != opens)
        return;
    ends_ns[edges % EDGES_KEPT] = cupti_ns;
    edges++;
}

uint32_t rs_edges_count(void) {
    return edges;
}

bool rs_edges_is_closed_since(uint32_t count) {
    return count % 2 == 1 && count == edges;
}

static bool is_kept(uint32_t count) {
    return edges - count < EDGES_KEPT;
}

static bool spans_edge(void) {
    return filter.lent != filter.returned;
}

bool rs_edges_begin_buffer(uint32_t count_when_lent, uint32_t count_when_returned) {
    filter.lent = count_when_lent;
    filter.returned = count_when_returned;
    filter.has_calls = false;
    filter.sure_before_ns = ends_ns[count_when_lent % EDGES_KEPT];
    if (count_when_lent % 2 == 1 || !is_kept(count_when_lent))
        filter.sure_before_ns = 0;
    return spans_edge() || count_when_lent % 2 == 0;
}

/* An edge from before this buffer counts only if it lies inside the call, so a step of the clock
 * misleads no later buffer. */
bool rs_edges_hold(int64_t start_ns, int64_t end_ns) {
    uint32_t count = filter.lent;
    if (!is_kept(count))
        return spans_edge() || count % 2 == 0;
    count += (uint32_t)RS_BISECT(i, 0, filter.returned - count,
                                 ends_ns[(count + i) % EDGES_KEPT] <= start_ns);
    for (; is_kept(count - 1); count--) {
        int64_t edge_ns = ends_ns[(count - 1) % EDGES_KEPT];
        if (edge_ns <= start_ns || edge_ns > end_ns)
            break;
    }
    return count % 2 == 0;
}

void rs_edges_note_call(uint32_t correlation) {
    filter.has_calls = true;
    if (edges && correlation)
        filter.has_failed |= !rs_map_insert(&filter.calls, correlation);
}

bool rs_edges_defer(enum rs_table_id table, const void *record, size_t size, uint32_t correlation) {
    int64_t start_ns;
    memcpy(&start_ns, record, sizeof start_ns);
    if (!spans_edge() || (start_ns > 0 && start_ns < filter.sure_before_ns)) {
        rs_edges_note_call(correlation); /* since that lies in a window for sure */
        return false;
    }
    struct doubtful_row row = {.correlation = correlation, (uint8_t)table, (uint8_t)size};
    memcpy(&row.record, record, size);
    filter.has_failed |= correlation && rs_vector_push(&filter.rows, row) != RS_OK;
    return true;
}

rs_status rs_edges_end_buffer(bool (*put)(enum rs_table_id, const void *, size_t),
                              int64_t *invalid) {
    bool ages = filter.has_calls || filter.rows.count > MANY_ROWS;
    size_t left = 0;
    RS_VECTOR_EACH (row, &filter.rows) {
        if (rs_map_find(&filter.calls, row->correlation) ||
            rs_map_find(&filter.older_calls, row->correlation))
            *invalid += !put(row->table, &row->record, row->size);
        else if ((row->age += ages) <= BUFFERS_AWAITED)
            filter.rows.items[left++] = *row;
    }
    filter.rows.count = left;
    if (filter.calls.count >= LEAST_CALLS_KEPT) {
        rs_map_free(&filter.older_calls);
        filter.older_calls = filter.calls;
        filter.calls = (struct rs_map){0};
    }
    return filter.has_failed ? rs_fail_memory() : RS_OK;
}

void rs_edges_forget_rows(void) {
    filter.rows.count = 0;
}
