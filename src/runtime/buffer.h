/* Per-thread record buffers: the hot path's store, and the hand-over to the control thread.
 *
 * A thread fills a chunk of its own and publishes each record with one release store. Chunks come
 * from a pool of fixed size; when that is empty, records are dropped and counted. */
#pragma once

#include "base/numbers.h"
#include "format/spool.h"
#include "runtime/state.h"

#include <stdatomic.h>
#include <string.h>

/* The preload is there from the start, so its thread-local data needs no look-up call. */
#define RS_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

enum { RS_CHUNK_BYTES = 64 * 1024 };

struct rs_chunk {
    atomic_size_t filled; /* written by the owning thread only */
    size_t spooled;       /* the control thread's */
    struct rs_chunk *next;
    int32_t thread;
    bool retired;
    unsigned char records[RS_CHUNK_BYTES];
};

extern RS_THREAD_LOCAL struct rs_chunk *rs_buffer_chunk;

/* `wake` is called, from any thread, when enough full chunks wait. */
void rs_buffer_configure(int64_t pool_bytes, void (*wake)(void));

/* In a forked child: leaves the parent's records behind, and its lock. */
void rs_buffer_after_fork(void);

/* Gives the thread a fresh chunk, or counts a dropped record that began at `start_ticks`. */
struct rs_chunk *rs_buffer_renew(int64_t start_ticks);

/* Any thread. Room for the first `size` bytes of a table's record, on the host's clock, or NULL if
 * it is not kept. Fill it and publish it before asking again. */
RS_INLINE unsigned char *rs_buffer_reserve(enum rs_table_id table, size_t size, int64_t start) {
    if (!rs_state_keeps(start))
        return NULL;
    struct rs_chunk *chunk = rs_buffer_chunk;
    size_t filled = chunk ? atomic_load_explicit(&chunk->filled, memory_order_relaxed) : 0;
    if (RS_UNLIKELY(!chunk || filled + RS_RECORD_HEADER_BYTES + size > RS_CHUNK_BYTES)) {
        chunk = rs_buffer_renew(start);
        if (!chunk)
            return NULL;
        filled = 0;
    }
    unsigned char *to = chunk->records + filled;
    to[0] = (unsigned char)table;
    to[1] = (unsigned char)size;
    return to + RS_RECORD_HEADER_BYTES;
}

RS_INLINE void rs_buffer_publish(const unsigned char *end) {
    struct rs_chunk *chunk = rs_buffer_chunk;
    atomic_store_explicit(&chunk->filled, (size_t)(end - chunk->records), memory_order_release);
}

void rs_buffer_put(enum rs_table_id table, const void *record, size_t size);

/* Counts a record that cannot be made. */
void rs_buffer_drop(int64_t start_ticks);

/* rs_buffer_put_mpi() and so on, for the hot path. They copy column by column, since a wide load
 * of fields that were just stored stalls the CPU; the empty assembly keeps the compiler from making
 * one. */
#define RS_COPY_COLUMN(table, name, type, ...) \
    if (RS_SIZE_BEFORE(table, name) < size) { \
        type value = from->name; \
        if (!__builtin_constant_p(value)) \
            __asm__("" : "+r"(value)); \
        to->name = value; \
    }
#define RS_DEFINE_PUT(table) \
    RS_INLINE void rs_buffer_put_##table(const struct rs_##table##_record *from, size_t size) { \
        struct rs_##table##_record *to = \
            (void *)rs_buffer_reserve(rs_table_##table, size, from->start); \
        if (RS_LIKELY(to)) { \
            RS_COLUMNS_##table(RS_COPY_COLUMN, table); \
            rs_buffer_publish((unsigned char *)to + size); \
        } \
    }
RS_DEFINE_PUT(mpi)
RS_DEFINE_PUT(requests)

/* The rest is for the control thread. */

struct rs_portion {
    struct rs_chunk *chunk;
    size_t end; /* records from chunk->spooled to here are ready */
    bool last;  /* its thread has moved on */
};

/* How many chunks there are. */
size_t rs_buffer_count(void);

void rs_buffer_discard(void);

/* Lists unspooled records, oldest chunk first: those of full chunks, or of all. */
size_t rs_buffer_collect(bool all, struct rs_portion *portions, size_t most);

/* Marks the portions as spooled, and returns finished chunks to the pool. */
void rs_buffer_release(const struct rs_portion *portions, size_t count);

/* The drops since the last call, as a gap without its reason. */
struct rs_gaps_record rs_buffer_take_gap(bool *lacked_memory);
