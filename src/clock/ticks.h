/* The process's own clock: the CPU's counter where that is invariant, else CLOCK_MONOTONIC_RAW.
 * Ticks become nanoseconds only when the file is written. Any thread, after rs_ticks_choose(). */
#pragma once

#include "base/numbers.h"
#include "format/spool.h"

#include <stdbool.h>
#include <time.h>

extern bool rs_ticks_use_counter;

void rs_ticks_choose(bool force_monotonic);

static inline int64_t rs_ticks(void) {
#if defined(__x86_64__)
    if (RS_LIKELY(rs_ticks_use_counter))
        return (int64_t)__builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    if (RS_LIKELY(rs_ticks_use_counter)) {
        int64_t ticks;
        __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
        return ticks;
    }
#endif
    return rs_clock_ns(CLOCK_MONOTONIC_RAW);
}

/* For clock measurements: the CPU may not move this read past its neighbours. */
int64_t rs_ticks_ordered(void);

/* Good to a few percent; for thresholds, never for recorded times. */
int64_t rs_ticks_roughly(int64_t duration_ns);

/* Equal in processes that may be reading the same counter. */
uint64_t rs_ticks_key(void);

struct rs_clock_pair_record rs_ticks_pair(enum rs_pair_clock clock, int64_t (*read_ns)(void));

/* The clock of RS_PAIR_MONOTONIC. */
int64_t rs_read_monotonic(void);
