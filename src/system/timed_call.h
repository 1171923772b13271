/* Bounds the wait for work that may never return, such as any call on a disk that has stalled. The
 * work runs on a thread of its own, which is left behind when the time is up. Any thread. */
#pragma once

#include "base/numbers.h"
#include "base/status.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stddef.h>

/* For one look at a file or folder. A busy parallel file system can take seconds. */
#define RS_DISK_TIMEOUT_NS (10 * RS_SECOND)

/* `work` gets a copy of the `size` bytes at `argument`, which is copied back if it ends in time.
 * Otherwise this fails, and whatever the argument points to must stay valid for good. */
rs_status rs_timed_call(rs_status (*work)(void *argument), void *argument, size_t size,
                        int64_t timeout_ns);

/* Whether some work is overdue. Until it returns, further calls fail at once. */
bool rs_timed_call_is_overdue(void);

/* Starts a thread that takes none of the program's signals or floating-point traps; with 0 bytes,
 * on the usual stack. Returns 0 or an errno. */
int rs_thread_start(pthread_t *thread, size_t stack_bytes, void *(*run)(void *), void *argument);

/* Returns whether it was posted before the deadline, by the monotonic clock. */
bool rs_semaphore_await(sem_t *semaphore, int64_t deadline_ns);
