#include "clock/ticks.h"

#include "system/process.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

bool rs_ticks_use_counter;

static _Atomic int64_t rough_ticks_a_second; /* 0 until measured */

static bool counter_is_invariant(void) {
#if defined(__x86_64__)
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) && (edx & 1U << 8);
#elif defined(__aarch64__)
    return true; /* the architecture requires it */
#else
    return false;
#endif
}

void rs_ticks_choose(bool force_monotonic) {
    rs_ticks_use_counter = !force_monotonic && counter_is_invariant();
    rough_ticks_a_second = 0;
}

static void fence(void) {
#if defined(__x86_64__)
    __builtin_ia32_lfence();
#elif defined(__aarch64__)
    __asm__ volatile("isb" ::: "memory");
#endif
}

int64_t rs_ticks_ordered(void) {
    fence();
    int64_t ticks = rs_ticks();
    fence();
    return ticks;
}

struct rs_clock_pair_record rs_ticks_pair(enum rs_pair_clock clock, int64_t (*read_ns)(void)) {
    /* The tightest of several tries, since any one may be interrupted. */
    struct rs_clock_pair_record best = {.clock = clock};
    int64_t best_width = INT64_MAX;
    for (int attempt = 0; attempt < 5; attempt++) {
        int64_t before = rs_ticks_ordered();
        int64_t other_ns = read_ns();
        int64_t width = rs_ticks_ordered() - before;
        if (width < best_width) {
            best_width = width;
            best.ticks = before + width / 2;
            best.other_ns = other_ns;
        }
    }
    return best;
}

int64_t rs_read_monotonic(void) {
    return rs_clock_ns(CLOCK_MONOTONIC_RAW);
}

int64_t rs_ticks_roughly(int64_t duration_ns) {
    if (!rough_ticks_a_second) {
        struct rs_clock_pair_record first = rs_ticks_pair(RS_PAIR_MONOTONIC, rs_read_monotonic),
                                    last;
        do
            last = rs_ticks_pair(RS_PAIR_MONOTONIC, rs_read_monotonic);
        while (last.other_ns - first.other_ns < 20 * RS_US);
        rough_ticks_a_second = rs_round((double)RS_SECOND * (double)(last.ticks - first.ticks) /
                                        (double)(last.other_ns - first.other_ns));
    }
    return rs_round((double)duration_ns * (double)rough_ticks_a_second / (double)RS_SECOND);
}

uint64_t rs_ticks_key(void) {
    char boot_id[64];
    rs_read_kernel_text("/proc/sys/kernel/random/boot_id", boot_id, sizeof boot_id);
    return rs_hash_text(rs_hash_text(rs_ticks_use_counter, boot_id), rs_host_name().text) | 1;
}
