#include "analysis/support/progress.h"

#include "base/numbers.h"

#include <stdio.h>

#define TIMEOUT_NS (500 * RS_MS)
#define PERIOD_NS (100 * RS_MS)

static struct {
    int64_t due_ns; /* 0 while it is off */
    const char *stage;
} progress;

void rs_progress_start(bool at_once) {
    progress.due_ns = rs_clock_ns(CLOCK_MONOTONIC) + (at_once ? 0 : TIMEOUT_NS);
}

void rs_progress(const char *stage, size_t done, size_t total) {
    bool moved_on = progress.stage && progress.stage != stage;
    if (!progress.due_ns || (!moved_on && rs_clock_ns(CLOCK_MONOTONIC) < progress.due_ns))
        return;
    progress.due_ns = rs_clock_ns(CLOCK_MONOTONIC) + PERIOD_NS;
    progress.stage = stage;
    if (total)
        fprintf(stderr, "\r\033[Krankscope: %s, %zu%%", stage, 100 * done / total);
    else
        fprintf(stderr, "\r\033[Krankscope: %s", stage);
}

void rs_progress_end(void) {
    if (progress.stage)
        fputs("\r\033[K", stderr);
    progress.due_ns = 0;
    progress.stage = NULL;
}
