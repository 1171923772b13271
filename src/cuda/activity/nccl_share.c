#include "cuda/activity/nccl_share.h"

#include "base/numbers.h"
#include "format/kernel_names.h"

#include <string.h>

/* The share is that of one to two such periods. */
#define PERIOD_NS (2 * RS_SECOND)

static struct {
    struct period {
        int64_t start_ns, busy_ns;
    } periods[2];
    int64_t end_ns;
    int64_t noted_ns; /* by the monotonic clock */
} kernels;

void rs_nccl_share_add(const char *symbol, int64_t start_ns, int64_t end_ns) {
    enum { NAME_BEGINS_WITHIN = 12 };
    if (!symbol || end_ns < start_ns || start_ns <= 0 ||
        !memmem(symbol, strnlen(symbol, NAME_BEGINS_WITHIN), "nccl", 4) ||
        !rs_is_nccl_kernel(symbol))
        return;
    if (start_ns - kernels.periods[1].start_ns > PERIOD_NS) {
        kernels.periods[0] =
            kernels.periods[1].start_ns ? kernels.periods[1] : (struct period){start_ns, 0};
        kernels.periods[1] = (struct period){start_ns, 0};
    }
    kernels.periods[1].busy_ns += RS_MAX(end_ns - RS_MAX(start_ns, kernels.end_ns), 0);
    kernels.end_ns = RS_MAX(kernels.end_ns, end_ns);
    kernels.noted_ns = rs_clock_ns(CLOCK_MONOTONIC_COARSE);
}

double rs_nccl_share(void) {
    const struct period *periods = kernels.periods;
    if (rs_clock_ns(CLOCK_MONOTONIC_COARSE) - kernels.noted_ns > 2 * PERIOD_NS)
        return -1;
    return (double)(periods[0].busy_ns + periods[1].busy_ns) /
           (double)RS_MAX(kernels.end_ns - periods[0].start_ns, 1);
}
