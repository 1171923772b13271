/* The buffers that CUPTI fills. Its callbacks, on any thread, only allocate buffers and move them
 * between lists; the control thread decodes and zeroes. */
#pragma once

#include "cuda/cupti/library.h"

#include <stdbool.h>

/* `records` is an allocation of its own, since a client that takes CUPTI over may free it. */
struct rs_activity_buffer {
    struct rs_activity_buffer *next;
    uint8_t *records;
    size_t size, filled;
    int64_t lent_ticks;
    uint32_t lent_edges, returned_edges; /* rs_edges_count() at those times */
    bool over_limit; /* lent to a CUPTI that cannot be refused; its records are only counted */
    bool is_forced;  /* it came back in a forced flush */
};

/* Gives CUPTI its callbacks. At most `limit_bytes` are lent out or waiting at a time. */
rs_status rs_activity_buffers_register(int64_t limit_bytes);

/* The rest is for the control thread. */

/* Asks CUPTI for the buffers whose records are complete; with `forced`, for all. A thread that is
 * inside a CUDA call may still write to the latter, so they are never freed or lent again. */
rs_status rs_activity_buffers_flush(bool forced);

/* The oldest buffer that CUPTI has returned, or NULL. */
struct rs_activity_buffer *rs_activity_buffers_take(void);
void rs_activity_buffers_recycle(struct rs_activity_buffer *buffer);

/* Records thrown away since the last call. */
int64_t rs_activity_buffers_discarded(void);

/* When the oldest buffer that CUPTI still holds was lent; 0 if none has a window's records. */
int64_t rs_activity_buffers_held_since(void);

/* Flushes until CUPTI has returned all that it holds now; false if that takes too long. */
bool rs_activity_buffers_await_lent(int64_t timeout_ns);

/* Whether all that were lent by then have been taken. */
bool rs_activity_buffers_are_read(int64_t ticks);

/* When CUPTI last called us. */
int64_t rs_activity_buffers_last_call(void);

/* Whether a callback has run out of memory. */
bool rs_activity_buffers_failed(void);
