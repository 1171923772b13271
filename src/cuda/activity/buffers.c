#include "cuda/activity/buffers.h"

#include "base/numbers.h"
#include "clock/ticks.h"
#include "cuda/activity/window_edges.h"
#include "preload/interface.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* CUPTI keeps a buffer until all its work has finished, and a busy GPU always has some unfinished.
 * So a buffer is sized for the work that finishes in about this time, to bound what a kill
 * loses. */
#define FILLING_NS (100 * RS_MS)
enum { LEAST_BYTES = 2048, SPILL_BYTES = 16384, MOST_BYTES = 1 << 20 };

/* CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, which the first 12.x headers lack. */
enum { PER_THREAD_BUFFERS = 9 };

static struct {
    pthread_mutex_t lock;
    struct rs_activity_buffer *spare; /* all of MOST_BYTES */
    struct rs_activity_buffer *retired, **retired_end;
    struct rs_activity_buffer *lent, **lent_end, *full, **full_end;
    int64_t free_bytes, next_bytes;
    int64_t returned_bytes, returned_since_ns;
    atomic_int_fast64_t discarded, last_call_ticks;
    atomic_bool failed, is_forcing;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .lent_end = &pool.lent,
          .full_end = &pool.full,
          .retired_end = &pool.retired,
          .next_bytes = LEAST_BYTES};

/* For an old CUPTI when there is no memory. What it writes here is never read. */
static _Alignas(8) uint8_t last_resort[SPILL_BYTES];

static struct rs_activity_buffer *allocate(size_t size) {
    struct rs_activity_buffer *buffer = calloc(1, sizeof *buffer);
    if (buffer && (buffer->records = calloc(1, size))) {
        buffer->size = size;
        return buffer;
    }
    free(buffer);
    pool.failed = true;
    rankscope_runtime.wake();
    return NULL;
}

static struct rs_activity_buffer *find_buffer(void) {
    pthread_mutex_lock(&pool.lock);
    int64_t size = RS_MIN(pool.next_bytes, RS_MAX(pool.free_bytes, LEAST_BYTES));
    bool affordable = size <= pool.free_bytes;
    struct rs_activity_buffer *buffer =
        pool.next_bytes == MOST_BYTES || !affordable ? pool.spare : NULL;
    if (buffer)
        pool.spare = buffer->next;
    else if (affordable)
        pool.free_bytes -= size;
    pthread_mutex_unlock(&pool.lock);
    return buffer || !affordable ? buffer : allocate((size_t)size);
}

static void append(struct rs_activity_buffer ***end, struct rs_activity_buffer *buffer) {
    buffer->next = NULL;
    pthread_mutex_lock(&pool.lock);
    **end = buffer;
    *end = &buffer->next;
    pthread_mutex_unlock(&pool.lock);
}

static void give_up(struct rs_activity_buffer *buffer) {
    if (buffer->is_forced) {
        append(&pool.retired_end, buffer);
        return;
    }
    free(buffer->records);
    free(buffer);
}

static void CUPTIAPI on_request(uint8_t **records, size_t *size, size_t *most_records) {
    int64_t ticks = rankscope_runtime.ticks();
    pool.last_call_ticks = ticks;
    struct rs_activity_buffer *buffer = find_buffer();
    bool may_refuse = rs_cuda.version >= RS_CUPTI_12_9; /* earlier ones crash */
    if (!buffer && !may_refuse && (buffer = allocate(SPILL_BYTES)))
        buffer->over_limit = true;
    *most_records = 0;
    *records = buffer ? buffer->records : may_refuse ? NULL : last_resort;
    *size = buffer ? buffer->size : may_refuse ? 0 : sizeof last_resort;
    if (buffer) {
        buffer->lent_ticks = ticks;
        buffer->lent_edges = rs_edges_count();
        append(&pool.lent_end, buffer);
    }
}

/* NULL for a buffer that is not ours. */
static struct rs_activity_buffer *take_back(const uint8_t *records) {
    pthread_mutex_lock(&pool.lock);
    struct rs_activity_buffer **link = &pool.lent;
    while (*link && (*link)->records != records)
        link = &(*link)->next;
    struct rs_activity_buffer *buffer = *link;
    if (buffer && !(*link = buffer->next))
        pool.lent_end = link;
    pthread_mutex_unlock(&pool.lock);
    return buffer;
}

static void discard(struct rs_activity_buffer *buffer) {
    CUpti_Activity *record = NULL;
    while (rs_cuda.cuptiActivityGetNextRecord(buffer->records, buffer->filled, &record) ==
           CUPTI_SUCCESS)
        pool.discarded++;
    give_up(buffer);
}

static void CUPTIAPI on_return(CUcontext context, uint32_t stream, uint8_t *records, size_t size,
                               size_t filled) {
    (void)context, (void)stream, (void)size;
    pool.last_call_ticks = rankscope_runtime.ticks();
    struct rs_activity_buffer *buffer = take_back(records);
    if (!buffer)
        return;
    buffer->filled = filled;
    buffer->is_forced = pool.is_forcing;
    buffer->returned_edges = rs_edges_count();
    if (buffer->over_limit) {
        discard(buffer);
        return;
    }
    append(&pool.full_end, buffer);
    rankscope_runtime.wake();
}

rs_status rs_activity_buffers_flush(bool forced) {
    pool.is_forcing = forced;
    CUptiResult result =
        rs_cuda.cuptiActivityFlushAll(forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
    pool.is_forcing = false;
    return rs_cupti_check(result, "flush");
}

struct rs_activity_buffer *rs_activity_buffers_take(void) {
    pthread_mutex_lock(&pool.lock);
    struct rs_activity_buffer *buffer = pool.full;
    if (buffer)
        pool.full = buffer->next;
    if (!pool.full)
        pool.full_end = &pool.full;
    pthread_mutex_unlock(&pool.lock);
    return buffer;
}

/* Buffers may come back in bursts, so the rate is taken over several times FILLING_NS. */
static void adapt_size(int64_t returned_bytes) {
    int64_t now_ns = rs_clock_ns(CLOCK_MONOTONIC);
    int64_t elapsed_ns = now_ns - pool.returned_since_ns;
    pool.returned_bytes += returned_bytes;
    int64_t size = pool.returned_bytes * FILLING_NS / RS_MAX(elapsed_ns, 4 * FILLING_NS);
    size = RS_MAX(RS_MIN(size / 8 * 8, MOST_BYTES), LEAST_BYTES);
    bool settled = elapsed_ns >= 4 * FILLING_NS;
    pthread_mutex_lock(&pool.lock);
    pool.next_bytes = settled ? size : RS_MAX(pool.next_bytes, size);
    pthread_mutex_unlock(&pool.lock);
    if (settled) {
        pool.returned_bytes = 0;
        pool.returned_since_ns = now_ns;
    }
}

void rs_activity_buffers_recycle(struct rs_activity_buffer *buffer) {
    bool kept = buffer->size == MOST_BYTES && !buffer->is_forced;
    adapt_size((int64_t)buffer->filled);
    if (kept)
        memset(buffer->records, 0, buffer->size);
    pthread_mutex_lock(&pool.lock);
    if (kept) {
        buffer->next = pool.spare;
        pool.spare = buffer;
    } else {
        pool.free_bytes += (int64_t)buffer->size;
    }
    pthread_mutex_unlock(&pool.lock);
    if (!kept)
        give_up(buffer);
}

int64_t rs_activity_buffers_discarded(void) {
    return atomic_exchange(&pool.discarded, 0);
}

int64_t rs_activity_buffers_held_since(void) {
    pthread_mutex_lock(&pool.lock);
    int64_t ticks =
        pool.lent && !rs_edges_is_closed_since(pool.lent->lent_edges) ? pool.lent->lent_ticks : 0;
    pthread_mutex_unlock(&pool.lock);
    return ticks;
}

static bool is_lent_since(int64_t ticks) {
    pthread_mutex_lock(&pool.lock);
    bool is_lent = pool.lent && pool.lent->lent_ticks <= ticks;
    pthread_mutex_unlock(&pool.lock);
    return is_lent;
}

bool rs_activity_buffers_are_read(int64_t ticks) {
    bool are_returned = !is_lent_since(ticks);
    pthread_mutex_lock(&pool.lock);
    bool are_read = are_returned && !pool.full;
    pthread_mutex_unlock(&pool.lock);
    return are_read;
}

bool rs_activity_buffers_await_lent(int64_t timeout_ns) {
    int64_t ticks = rankscope_runtime.ticks();
    int64_t deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + timeout_ns;
    while (rs_activity_buffers_flush(false) == RS_OK && is_lent_since(ticks) &&
           rs_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        rs_sleep_ns(2 * RS_MS);
    return !is_lent_since(ticks);
}

int64_t rs_activity_buffers_last_call(void) {
    return pool.last_call_ticks;
}

bool rs_activity_buffers_failed(void) {
    return pool.failed;
}

/* A CUPTI that refuses does not have the setting. */
static void try_setting(int attribute, uint8_t value) {
    size_t size = sizeof value;
    rs_cuda.cuptiActivitySetAttribute((CUpti_ActivityAttribute)attribute, &size, &value);
}

rs_status rs_activity_buffers_register(int64_t limit_bytes) {
    pool.free_bytes = limit_bytes / 8 * 8;
    pool.last_call_ticks = rankscope_runtime.ticks();
    /* Spares CUPTI from zeroing a buffer inside a launch. */
    try_setting(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, true);
    /* With a buffer per thread, its default, CUPTI 13.0 can crash a launching thread: a flush from
     * another thread frees the buffer that it has just begun. */
    try_setting(PER_THREAD_BUFFERS, false);
    return rs_cupti_check(rs_cuda.cuptiActivityRegisterCallbacks(on_request, on_return),
                          "take our buffers");
}
