/* Preloaded, this gives a process a wrong CLOCK_MONOTONIC_RAW, and a wall clock that can step
 * or be slow to answer. The true time is the real CLOCK_MONOTONIC_RAW.
 *
 * SKEW="ORIGIN_NS OFFSET_NS PPM" sets it for the whole run; see skewed_clock_change_drift(). */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define SECOND INT64_C(1000000000)

int64_t skewed_clock_last_true_ns(void);
void skewed_clock_change_drift(double ppm);
void skewed_clock_step_wall(int64_t step_ns);
void skewed_clock_interrupt_wall(int every);

static int (*real)(clockid_t, struct timespec *);
static int64_t origin_ns, offset_ns;
static double rate, added_rate;
static _Atomic int64_t change_ns = INT64_MAX, wall_step_ns;
static _Thread_local int64_t last_true_ns;
static _Thread_local int interrupted_every, wall_readings;

__attribute__((constructor)) static void start(void) {
    real = dlsym(RTLD_NEXT, "clock_gettime");
    char *text = getenv("SKEW");
    if (!text)
        return;
    origin_ns = strtoll(text, &text, 10);
    offset_ns = strtoll(text, &text, 10);
    rate = strtod(text, NULL) * 1e-6;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (!real)
        start();
    int result = real(clock, time);
    int64_t ns = time->tv_sec * SECOND + time->tv_nsec;
    if (clock == CLOCK_MONOTONIC_RAW) {
        last_true_ns = ns;
        double later = ns > change_ns ? added_rate * (double)(ns - change_ns) : 0;
        ns += offset_ns + (int64_t)(rate * (double)(ns - origin_ns) + later);
    } else if (clock == CLOCK_REALTIME) {
        ns += offset_ns + wall_step_ns;
        if (interrupted_every && ++wall_readings % interrupted_every == 0)
            nanosleep(&(struct timespec){0, SECOND / 10000}, NULL);
    }
    *time = (struct timespec){ns / SECOND, ns % SECOND};
    return result;
}

/* When this thread last read the clock. */
int64_t skewed_clock_last_true_ns(void) {
    return last_true_ns;
}

/* Once in a run. */
void skewed_clock_change_drift(double ppm) {
    struct timespec now;
    real(CLOCK_MONOTONIC_RAW, &now);
    added_rate = ppm * 1e-6 - rate;
    change_ns = now.tv_sec * SECOND + now.tv_nsec;
}

void skewed_clock_step_wall(int64_t step_ns) {
    wall_step_ns += step_ns;
}

/* For this thread, as if it lost its core just after some readings. */
void skewed_clock_interrupt_wall(int every) {
    interrupted_every = every;
}
