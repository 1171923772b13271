/* Preloaded, this lets time race in a process for a while: each timed wait of a thread called
 * "rankscope" ends at once, and moves all clocks on to its deadline. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SECOND INT64_C(1000000000)

void fast_clock_let_pass(int64_t seconds);

static _Atomic int64_t lead_ns, wanted_ns;

static int64_t ns_of(const struct timespec *time) {
    return time->tv_sec * SECOND + time->tv_nsec;
}

static struct timespec time_of(int64_t ns) {
    return (struct timespec){ns / SECOND, ns % SECOND};
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    static __typeof__(clock_gettime) *_Atomic real;
    if (!real)
        real = (__typeof__(clock_gettime) *)dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, time);
    if (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW)
        *time = time_of(ns_of(time) + lead_ns);
    return result;
}

int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline) {
    static _Thread_local char name[16];
    if (lead_ns < wanted_ns &&
        (*name || pthread_getname_np(pthread_self(), name, sizeof name) == 0) &&
        strcmp(name, "rankscope") == 0) {
        /* Straight to the next interval of 5 s, as after a long delay. */
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        lead_ns += 5 * SECOND - ns_of(&now) % (5 * SECOND);
        errno = ETIMEDOUT;
        return -1;
    }
    struct timespec real_deadline = time_of(ns_of(deadline) - lead_ns);
    return ((__typeof__(sem_clockwait) *)dlsym(RTLD_NEXT, "sem_clockwait"))(semaphore, clock,
                                                                            &real_deadline);
}

void fast_clock_let_pass(int64_t seconds) {
    for (wanted_ns = lead_ns + seconds * SECOND; lead_ns < wanted_ns;)
        usleep(10000);
}
