/* Sums up how long pieces of work take on the GPU, with a pair of events around each, or around a
 * sample of them where they are frequent. It serves one context, and never waits. */
#pragma once

#include "cuda/cupti/library.h"

enum rs_timed_work { RS_TIMED_KERNELS, RS_TIMED_WAITING, RS_TIMED_KINDS };

/* Around the call that puts the work into the stream, on its thread. The second follows only if the
 * first has returned true. */
bool rs_stream_timer_begin(enum rs_timed_work kind, CUstream stream);
void rs_stream_timer_end(void);

/* For the control thread, once in each interval. Work counts once a later piece is timed. */
int64_t rs_stream_timer_total_ns(enum rs_timed_work kind);
