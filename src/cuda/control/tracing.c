#include "cuda/control/tracing.h"

#include "base/numbers.h"
#include "cuda/control/calls.h"
#include "cuda/control/launch_gate.h"
#include "cuda/cupti/client.h"
#include "preload/interface.h"

#include <pthread.h>

/* A switch takes some tenths of a millisecond, so a shorter gap between windows is not worth it. */
#define LEAST_PAUSE_NS (10 * RS_MS)
/* For launches to return. A pause can wait for a better moment. */
#define PAUSE_TIMEOUT_NS RS_MS

/* After that long without a buffer, CUPTI may be working for a client of the program's. */
#define MOST_SILENCE_NS RS_SECOND

/* Kernels that have been through pauses have no names in PC samples. So they pause only where that
 * pays: after this many, if they come so fast that tracing them can take a hundredth of the time.
 * It adds about 4 us to each that the host waits for. */
enum { KERNELS_BEFORE_PAUSE = 20000 };
#define DENSE_KERNEL_NS (400 * RS_US)

enum level { NO_WORK, KERNELS, ALL_WORK };

static const struct {
    CUpti_ActivityKind kind;
    enum level level; /* the least at which it is on */
} work[] = {{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, KERNELS},
            {CUPTI_ACTIVITY_KIND_MEMCPY, ALL_WORK},
            {CUPTI_ACTIVITY_KIND_MEMCPY2, ALL_WORK},
            {CUPTI_ACTIVITY_KIND_MEMSET, ALL_WORK}};

static struct {
    pthread_mutex_t lock;     /* taken before the gate is shut, and never inside it */
    _Atomic enum level level; /* or the one being switched to, behind the gate */
    _Atomic enum level between_windows;
    atomic_bool has_failed, has_paused_kernels;
    atomic_int holds, failed_pauses;
    _Atomic int64_t begun_ns, heard_ns, pause_due_ns, missed;
    int64_t paused_ns;
    bool has_given_up, may_pause_kernels, tried_migrations;
} tracing = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* By NVIDIA's release notes, earlier versions can deadlock. */
static bool can_stop_kernels(void) {
    return rs_cuda.version >= RS_CUPTI_13_0_1;
}

/* From just before a window opens until its edge has been noted. */
static bool is_near_window(void) {
    enum rs_state state = rankscope_runtime.state();
    return state == RS_RECORDING || state == RS_PAUSING ||
           (state == RS_RESUMING && rs_calls_are_traced());
}

static enum level wanted_level(void) {
    return is_near_window() ? ALL_WORK : tracing.between_windows;
}

static rs_status switch_work(enum level from, enum level to) {
    for (size_t i = 0; i < RS_COUNT_OF(work); i++) {
        bool was_on = from >= work[i].level, is_on = to >= work[i].level;
        if (was_on && !is_on)
            rs_cuda.cuptiActivityDisable(work[i].kind);
        if (is_on && !was_on &&
            rs_cupti_check(rs_cuda.cuptiActivityEnable(work[i].kind), "start tracing") != RS_OK)
            return RS_FAILED;
    }
    return RS_OK;
}

rs_status rs_tracing_start(const struct rs_options *options, bool is_open) {
    tracing.may_pause_kernels =
        (options->duration_ns || options->watch) && !options->pc_sampling && can_stop_kernels();
    tracing.between_windows = !rs_gate_sees_all ? ALL_WORK : is_open ? KERNELS : NO_WORK;
    tracing.level = is_open ? ALL_WORK : tracing.between_windows;
    if (rs_calls_prepare() != RS_OK)
        return RS_FAILED;
    if (tracing.level == NO_WORK)
        return RS_OK;
    tracing.begun_ns = tracing.heard_ns = rs_clock_ns(CLOCK_MONOTONIC);
    return rs_calls_trace() == RS_OK ? switch_work(NO_WORK, tracing.level) : RS_FAILED;
}

void rs_tracing_follow_window(bool is_open) {
    if (is_open && rs_calls_trace() != RS_OK)
        tracing.has_failed = true;
    tracing.failed_pauses = 0;
    tracing.pause_due_ns = rs_clock_ns(CLOCK_MONOTONIC) + LEAST_PAUSE_NS;
}

/* A window may open at any moment. Either a launch in it sees the new level, and resumes, or we see
 * that it is open. */
static void pause_work(enum level from, enum level to) {
    if (!rs_gate_shut_within(PAUSE_TIMEOUT_NS)) {
        int failures = tracing.failed_pauses++;
        tracing.pause_due_ns =
            rs_clock_ns(CLOCK_MONOTONIC) + (LEAST_PAUSE_NS << RS_MIN(failures, 16));
        return;
    }
    tracing.level = to;
    if (is_near_window() || tracing.holds) {
        tracing.level = from;
    } else {
        (void)switch_work(from, to);
        tracing.paused_ns = rs_clock_ns(CLOCK_MONOTONIC);
        tracing.has_paused_kernels |= to == NO_WORK;
    }
    rs_gate_open();
}

/* Nothing is paused again after a wait that was in vain, or cost more than the pause can have
 * saved. After the former, no launch is held back for this either. */
static void resume_work(enum level from, enum level to) {
    int64_t start_ns = rs_clock_ns(CLOCK_MONOTONIC);
    bool is_shut = tracing.has_given_up ? rs_gate_shut_within(0) : rs_gate_shut();
    int64_t now_ns = rs_clock_ns(CLOCK_MONOTONIC);
    if (!is_shut ||
        now_ns - start_ns > RS_MAX((start_ns - tracing.paused_ns) / 100, LEAST_PAUSE_NS))
        tracing.between_windows = ALL_WORK;
    if (!is_shut) {
        tracing.has_given_up = true;
        tracing.missed += is_near_window();
        return;
    }
    tracing.level = to;
    if (!tracing.begun_ns) {
        tracing.begun_ns = tracing.heard_ns = now_ns;
        tracing.between_windows = RS_MAX((enum level)tracing.between_windows, KERNELS);
    }
    if (switch_work(from, to) != RS_OK)
        tracing.has_failed = true;
    /* The window may have closed on launches that waited for this. */
    tracing.pause_due_ns = rs_clock_ns(CLOCK_MONOTONIC) + LEAST_PAUSE_NS;
    rs_gate_open();
}

static bool is_due(enum level from, enum level to) {
    if (from == to || rs_client_phase != RS_CLIENT_ATTACHED)
        return false;
    if (from < to)
        return true;
    int64_t now_ns = rs_clock_ns(CLOCK_MONOTONIC);
    return !tracing.holds && now_ns >= tracing.pause_due_ns &&
           now_ns - tracing.heard_ns < MOST_SILENCE_NS;
}

static void settle(void) {
    pthread_mutex_lock(&tracing.lock);
    enum level from = tracing.level, to = wanted_level();
    if (is_due(from, to))
        (from < to ? resume_work : pause_work)(from, to);
    pthread_mutex_unlock(&tracing.lock);
}

void rs_tracing_before_launch(void) {
    if (is_due(tracing.level, wanted_level()))
        settle();
}

bool rs_tracing_is_whole(void) {
    return tracing.level == ALL_WORK;
}

void rs_tracing_hold(void) {
    tracing.holds++;
}

void rs_tracing_release(void) {
    tracing.holds--;
}

bool rs_tracing_has_paused_kernels(void) {
    return tracing.has_paused_kernels;
}

int64_t rs_tracing_take_missed(void) {
    return atomic_exchange(&tracing.missed, 0);
}

bool rs_tracing_has_failed(void) {
    return tracing.has_failed;
}

void rs_tracing_note_buffer(int64_t kernel_count) {
    enum level so_far = KERNELS;
    tracing.heard_ns = rs_clock_ns(CLOCK_MONOTONIC);
    if (tracing.may_pause_kernels && kernel_count >= KERNELS_BEFORE_PAUSE &&
        tracing.heard_ns - tracing.begun_ns < kernel_count * DENSE_KERNEL_NS)
        atomic_compare_exchange_strong(&tracing.between_windows, &so_far, NO_WORK);
}

/* Many systems refuse it always; paging then looks like a slow kernel, and nothing else is lost. */
void rs_tracing_add_migrations(void) {
    CUpti_ActivityUnifiedMemoryCounterConfig counters[] = {
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
         CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, .enable = 1},
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
         CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, .enable = 1}};
    if (tracing.tried_migrations || rs_client_phase != RS_CLIENT_ATTACHED)
        return;
    tracing.tried_migrations = true;
    if (rs_cuda.configure_migrations &&
        rs_cuda.configure_migrations(counters, RS_COUNT_OF(counters)) == CUPTI_SUCCESS)
        rs_cuda.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
}

void rs_tracing_await_switch(void) {
    pthread_mutex_lock(&tracing.lock);
    pthread_mutex_unlock(&tracing.lock);
}

/* Never cuptiFinalize: it and a later start wait for the GPU while they hold launches back, and a
 * graph that was launched before it then faults. */
bool rs_tracing_end(void) {
    if (!rs_gate_sees_all || !rs_gate_shut())
        return false;
    enum level level = tracing.level;
    (void)switch_work(level, can_stop_kernels() ? NO_WORK : RS_MIN(level, KERNELS));
    if (tracing.tried_migrations)
        rs_cuda.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
    rs_gate_open();
    return true;
}
