#include "runtime/buffer.h"

#include "clock/ticks.h"
#include "runtime/collectors.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* Few enough that the control thread finds them still in the cache. */
enum { WAKE_AT_CHUNKS = 8 };

RS_THREAD_LOCAL struct rs_chunk *rs_buffer_chunk;

/* The lock is never held across a system call that can block. */
static struct pool {
    pthread_mutex_t lock;
    pthread_key_t exit_key;
    void (*wake)(void);
    struct rs_chunk *spare, *in_use, **in_use_end;
    int64_t capacity, allocated, wake_at, retired; /* in chunks */
    struct rs_gaps_record gap;
    bool lacks_memory; /* for some of the gap's drops */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .in_use_end = &pool.in_use};

/* Returns whether the control thread should be woken. */
static bool retire_own_chunk(void) {
    if (!rs_buffer_chunk)
        return false;
    rs_buffer_chunk->retired = true;
    rs_buffer_chunk = NULL;
    return ++pool.retired == pool.wake_at;
}

static void on_thread_exit(void *unused) {
    (void)unused;
    if (!rs_state_is_running())
        return;
    pthread_mutex_lock(&pool.lock);
    bool wake = retire_own_chunk();
    pthread_mutex_unlock(&pool.lock);
    if (wake)
        pool.wake();
}

void rs_buffer_configure(int64_t pool_bytes, void (*wake)(void)) {
    pool.capacity = pool_bytes / RS_CHUNK_BYTES;
    pool.wake_at = RS_MAX(1, RS_MIN(WAKE_AT_CHUNKS, pool.capacity / 4));
    pool.wake = wake;
    if (pthread_key_create(&pool.exit_key, on_thread_exit) != 0)
        rs_state_fail("the program has left no thread-specific key");
}

void rs_buffer_after_fork(void) {
    rs_buffer_chunk = NULL;
    pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                         .exit_key = pool.exit_key,
                         .wake = pool.wake,
                         .in_use_end = &pool.in_use,
                         .capacity = pool.capacity,
                         .wake_at = pool.wake_at};
}

static struct rs_chunk *take_spare(void) {
    struct rs_chunk *chunk = pool.spare;
    if (chunk)
        pool.spare = chunk->next;
    else if (pool.allocated < pool.capacity && (chunk = malloc(sizeof *chunk)))
        pool.allocated++;
    return chunk;
}

static void count_drop(int64_t start_ticks) {
    if (pool.gap.dropped++ == 0 || start_ticks < pool.gap.start)
        pool.gap.start = start_ticks;
    pool.gap.duration = rs_ticks() - pool.gap.start;
}

struct rs_chunk *rs_buffer_renew(int64_t start_ticks) {
    if (!rs_state_is_running())
        return NULL;
    int saved_errno = errno;
    int32_t thread = rs_buffer_chunk ? rs_buffer_chunk->thread : 0;

    pthread_mutex_lock(&pool.lock);
    bool wake = retire_own_chunk();
    struct rs_chunk *chunk = take_spare();
    if (chunk) {
        atomic_init(&chunk->filled, 0);
        chunk->spooled = 0;
        chunk->next = NULL;
        chunk->thread = thread ? thread : gettid();
        chunk->retired = false;
        *pool.in_use_end = chunk;
        pool.in_use_end = &chunk->next;
    } else {
        pool.lacks_memory |= pool.allocated < pool.capacity;
        count_drop(start_ticks);
    }
    pthread_mutex_unlock(&pool.lock);

    rs_buffer_chunk = chunk;
    if (chunk && !thread) {
        pthread_setspecific(pool.exit_key, &pool);
        rs_collectors_note_thread(chunk->thread);
    }
    if (wake)
        pool.wake();
    errno = saved_errno;
    return chunk;
}

void rs_buffer_put(enum rs_table_id table, const void *record, size_t size) {
    int64_t start_ticks;
    memcpy(&start_ticks, record, sizeof start_ticks);
    unsigned char *to = rs_buffer_reserve(table, size, start_ticks);
    if (to)
        rs_buffer_publish(mempcpy(to, record, size));
}

void rs_buffer_drop(int64_t start_ticks) {
    pthread_mutex_lock(&pool.lock);
    if (rs_state_keeps(start_ticks))
        count_drop(start_ticks);
    pthread_mutex_unlock(&pool.lock);
}

size_t rs_buffer_count(void) {
    pthread_mutex_lock(&pool.lock);
    int64_t count = pool.allocated;
    pthread_mutex_unlock(&pool.lock);
    return (size_t)count;
}

void rs_buffer_discard(void) {
    struct rs_portion portion;
    for (size_t left = rs_buffer_count(); left && rs_buffer_collect(true, &portion, 1); left--)
        rs_buffer_release(&portion, 1);
}

size_t rs_buffer_collect(bool all, struct rs_portion *portions, size_t most) {
    size_t count = 0;
    pthread_mutex_lock(&pool.lock);
    for (struct rs_chunk *chunk = pool.in_use; chunk && count < most; chunk = chunk->next) {
        if (!chunk->retired && !all)
            continue;
        size_t filled = atomic_load_explicit(&chunk->filled, memory_order_acquire);
        if (chunk->retired || filled > chunk->spooled)
            portions[count++] = (struct rs_portion){chunk, filled, chunk->retired};
    }
    pthread_mutex_unlock(&pool.lock);
    return count;
}

void rs_buffer_release(const struct rs_portion *portions, size_t count) {
    pthread_mutex_lock(&pool.lock);
    struct rs_chunk **link = &pool.in_use;
    for (size_t i = 0; i < count; i++) {
        struct rs_chunk *chunk = portions[i].chunk;
        chunk->spooled = portions[i].end;
        if (!portions[i].last)
            continue;
        while (*link && *link != chunk) /* portions are in the list's order */
            link = &(*link)->next;
        *link = chunk->next;
        if (!*link)
            pool.in_use_end = link;
        chunk->next = pool.spare;
        pool.spare = chunk;
        pool.retired--;
    }
    bool more = pool.retired >= pool.wake_at;
    pthread_mutex_unlock(&pool.lock);
    if (more)
        pool.wake();
}

struct rs_gaps_record rs_buffer_take_gap(bool *lacked_memory) {
    pthread_mutex_lock(&pool.lock);
    struct rs_gaps_record gap = pool.gap;
    *lacked_memory = pool.lacks_memory;
    pool.gap.dropped = 0;
    pool.lacks_memory = false;
    pthread_mutex_unlock(&pool.lock);
    return gap;
}
