/* Small numeric helpers. Any thread may call these. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define RS_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define RS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RS_MAX(a, b) ((a) > (b) ? (a) : (b))

/* -1, 0 or 1, for qsort. */
#define RS_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Bisects: the first `index` from `first` at which `is_before` no longer holds, or else `end`. */
// NOLINTBEGIN(bugprone-macro-parentheses): `index` is declared here
#define RS_BISECT(index, first, end, is_before) \
    ({ \
        size_t low_ = (first), high_ = (end); \
        while (low_ < high_) { \
            size_t index = low_ + (high_ - low_) / 2; \
            if (is_before) \
                low_ = index + 1; \
            else \
                high_ = index; \
        } \
        low_; \
    })
// NOLINTEND(bugprone-macro-parentheses)

// Without the optimiser, inlining into every MPI wrapper only multiplies the time to compile.
#ifdef __OPTIMIZE__
#define RS_INLINE static inline __attribute__((always_inline))
#else
#define RS_INLINE static inline
#endif
#define RS_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define RS_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define RS_US INT64_C(1000)
#define RS_MS INT64_C(1000000)
#define RS_SECOND INT64_C(1000000000)
#define RS_KIB INT64_C(1024)
#define RS_MIB (1024 * RS_KIB)
#define RS_GIB (1024 * RS_MIB)

/* Rounds to nearest without libm, which the preload does not link. What only damaged data can give
 * is cut off where a sum of two still fits. */
static inline int64_t rs_round(double value) {
    const int64_t most = INT64_C(1) << 61;
    if (!(value > (double)-most && value < (double)most))
        return value < 0 ? -most : most;
    return (int64_t)(value < 0 ? value - 0.5 : value + 0.5);
}

static inline int64_t rs_timespec_ns(struct timespec time) {
    return time.tv_sec * RS_SECOND + time.tv_nsec;
}

static inline struct timespec rs_timespec_of(int64_t time_ns) {
    return (struct timespec){time_ns / RS_SECOND, time_ns % RS_SECOND};
}

static inline int64_t rs_clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return rs_timespec_ns(now);
}

static inline void rs_sleep_ns(int64_t duration_ns) {
    struct timespec duration = rs_timespec_of(duration_ns);
    nanosleep(&duration, NULL);
}
