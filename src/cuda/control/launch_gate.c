#include "cuda/control/launch_gate.h"

#include "base/numbers.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For the gate to open, which may take a kernel's time; and for launches to return. */
#define OPENING_TIMEOUT_NS (5 * RS_SECOND)
#define LAUNCH_TIMEOUT_NS RS_SECOND
#define AJAR_NS (5 * RS_MS)

/* The tries to open a session follow each other at once, and a thread may miss every gap between
 * them. Its timeout must not end during the last, in which the sampler starts. */
enum { MOST_RENEWALS = 8 };

atomic_int rs_gate_captures;
atomic_bool rs_gate_leaks, rs_gate_sees_all;

static atomic_bool shut;
static _Thread_local bool has_shut; /* CUPTI may copy or launch on that thread */
static atomic_int inside;
static atomic_uint ajar; /* odd while each thread may pass once */
/* A futex. Threads at the gate must be asleep, to be told from one that is preempted in a
 * launch. */
static atomic_uint openings;

/* Returns whether there was time left. `deadline_ns` starts at 0. */
static bool await_opening(unsigned seen, int64_t *deadline_ns) {
    int64_t now_ns = rs_clock_ns(CLOCK_MONOTONIC);
    *deadline_ns = *deadline_ns ? *deadline_ns : now_ns + OPENING_TIMEOUT_NS;
    struct timespec until = rs_timespec_of(*deadline_ns);
    syscall(SYS_futex, &openings, FUTEX_WAIT_BITSET_PRIVATE, seen, &until, NULL,
            FUTEX_BITSET_MATCH_ANY);
    return now_ns < *deadline_ns;
}

static void announce_opening(void) {
    openings++;
    syscall(SYS_futex, &openings, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static bool bars(unsigned passed) {
    unsigned now = ajar;
    return shut && !has_shut && (now % 2 == 0 || now == passed);
}

void rs_gate_enter(void) {
    static _Thread_local unsigned passed;
    int64_t deadline_ns = 0;
    int renewals = 0;
    for (bool patient = true;;) {
        unsigned seen = openings;
        inside++;
        if (!patient || !bars(passed))
            break;
        inside--;
        patient = await_opening(seen, &deadline_ns);
        if (seen != openings && renewals++ < MOST_RENEWALS) {
            deadline_ns = 0;
            patient = true;
        }
    }
    passed = ajar;
}

void rs_gate_leave(void) {
    inside--;
}

static bool await_launches(int64_t timeout_ns) {
    int64_t deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + timeout_ns;
    for (; inside; rs_sleep_ns(20 * RS_US)) {
        if (rs_clock_ns(CLOCK_MONOTONIC) >= deadline_ns) {
            rs_gate_open();
            return false;
        }
    }
    return true;
}

bool rs_gate_shut_within(int64_t timeout_ns) {
    if (rs_gate_leaks)
        return false;
    int64_t deadline_ns = 0;
    for (unsigned seen = openings; atomic_exchange(&shut, true); seen = openings)
        if (!await_opening(seen, &deadline_ns))
            return false;
    has_shut = true;
    return await_launches(timeout_ns);
}

bool rs_gate_shut(void) {
    return rs_gate_shut_within(LAUNCH_TIMEOUT_NS);
}

bool rs_gate_admit_waiting(void) {
    ajar++;
    announce_opening();
    rs_sleep_ns(AJAR_NS);
    ajar++;
    return await_launches(LAUNCH_TIMEOUT_NS);
}

void rs_gate_open(void) {
    has_shut = false;
    shut = false;
    announce_opening();
}
