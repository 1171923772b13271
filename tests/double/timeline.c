/* The clocks, and when the GPUs' work runs. */
#include "driver.h"

#include <pthread.h>
#include <time.h>

enum { SECOND = 1000000000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t busy_until[MOST_GPUS]; /* on the monotonic clock, since a GPU ignores wall steps */
static int64_t own_stream_busy_until;

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

uint64_t double_now(void) {
    return (uint64_t)read_clock(CLOCK_REALTIME);
}

int64_t double_steady_ns(void) {
    return read_clock(CLOCK_MONOTONIC);
}

int64_t driver_thread_time_ns(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* How far the wall clock is ahead of the steady one. It takes the tightest of several tries, since
 * one that was interrupted would move work along its stream. */
int64_t driver_wall_lead_ns(void) {
    int64_t lead_ns = 0, least_width = INT64_MAX;
    for (int attempt = 0; attempt < 3; attempt++) {
        int64_t before = double_steady_ns(), wall = read_clock(CLOCK_REALTIME);
        int64_t after = double_steady_ns();
        if (after - before < least_width) {
            least_width = after - before;
            lead_ns = wall - after;
        }
    }
    return lead_ns;
}

uint64_t driver_enqueue(int ordinal, int64_t duration_ns) {
    pthread_mutex_lock(&lock);
    int64_t now = double_steady_ns();
    int64_t start = (busy_until[ordinal] > now ? busy_until[ordinal] : now) + LATENCY_NS;
    busy_until[ordinal] = start + duration_ns;
    pthread_mutex_unlock(&lock);
    return (uint64_t)(start + driver_wall_lead_ns());
}

/* Gives the work that was just enqueued its length, and returns that. In a stream of its own, it
 * holds nothing up until cuStreamWaitEvent is called. */
int64_t driver_extend(double_length *length, bool has_own_stream) {
    int64_t length_ns = length(busy_until[driver_ordinal]);
    if (has_own_stream)
        own_stream_busy_until = busy_until[driver_ordinal] + length_ns;
    else
        busy_until[driver_ordinal] += length_ns;
    return length_ns;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
    (void)hEvent, (void)Flags;
    if (!hStream && busy_until[driver_ordinal] < own_stream_busy_until)
        busy_until[driver_ordinal] = own_stream_busy_until;
    return CUDA_SUCCESS;
}

void double_join_streams(void) {
    cuStreamWaitEvent(NULL, NULL, 0);
}

int64_t driver_idle_from(int ordinal) {
    pthread_mutex_lock(&lock);
    int64_t idle = busy_until[ordinal] + LATENCY_NS;
    pthread_mutex_unlock(&lock);
    return idle;
}

void double_await_gpu(int ordinal) {
    int64_t idle = driver_idle_from(ordinal);
    while (double_steady_ns() < idle)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){idle / SECOND, idle % SECOND}, NULL);
}
