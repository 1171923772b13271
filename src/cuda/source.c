#include "cuda/source.h"

#include "base/numbers.h"
#include "cuda/activity_buffers.h"
#include "cuda/callbacks.h"
#include "cuda/calls.h"
#include "cuda/decode.h"
#include "cuda/devices.h"
#include "cuda/health.h"
#include "cuda/stations.h"
#include "cuda/window_edges.h"
#include "runtime/injection.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

/* These and the calls are switched on with the first window, and off only for good. Switching them
 * on a second time can corrupt CUPTI's memory while threads launch, and is refused while it samples
 * PCs; and a kernel that has run while they were off has no name in later samples. */
static const CUpti_ActivityKind kinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION};

/* Keeps an edge apart from the calls around it, whose times CUPTI converts from another clock. */
#define EDGE_MARGIN_NS (5 * RS_US)

/* After the start, the control thread's. */
static struct {
    bool stopped, tried_migrations;
    int64_t previous_flush, last_flush;
    int64_t held_since;     /* at the last flush */
    uint32_t flushed_edges; /* likewise */
    char failure[256];      /* the first */
} tracing;

static atomic_bool switch_failed;

static void note(rs_status status) {
    if (status != RS_OK && !*tracing.failure)
        snprintf(tracing.failure, sizeof tracing.failure, "%s", rs_failure());
}

static void note_callbacks(void) {
    if (rs_activity_buffers_failed())
        note(rs_fail_memory());
    if (switch_failed)
        note(rs_fail("CUPTI could not open or close a window"));
}

static rs_status switch_on(bool cuda_is_starting) {
    static atomic_bool is_on;
    if (atomic_exchange(&is_on, true))
        return RS_OK;
    rs_status status = rs_calls_trace(cuda_is_starting);
    for (size_t i = 0; status == RS_OK && i < RS_COUNT_OF(kinds); i++)
        status = rs_cupti_check(rs_cuda.cuptiActivityEnable(kinds[i]), "start tracing");
    /* Without these, the analysis infers from the times what waited for an event. */
    if (status == RS_OK && !rs_cuda.times_events)
        rs_cuda.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CUDA_EVENT);
    return status;
}

static void let_margin_pass(void) {
    int64_t end_ns = rs_clock_ns(CLOCK_MONOTONIC) + EDGE_MARGIN_NS;
    while (rs_clock_ns(CLOCK_MONOTONIC) < end_ns)
        continue;
}

static void switch_for_window(bool on) {
    uint64_t now_ns = 0;
    let_margin_pass();
    if (rs_cuda.cuptiGetTimestamp(&now_ns) != CUPTI_SUCCESS || (on && switch_on(false) != RS_OK))
        switch_failed = true;
    rs_edges_cross(on, (int64_t)now_ns);
    let_margin_pass();
}

static void disable(void) {
    rs_calls_stop();
    for (size_t i = 0; i < RS_COUNT_OF(kinds); i++)
        rs_cuda.cuptiActivityDisable(kinds[i]);
    rs_cuda.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CUDA_EVENT);
    if (tracing.tried_migrations)
        rs_cuda.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
}

/* Only once a program has managed memory: CUPTI refuses it while the driver is still starting.
 * Many systems refuse it always; paging then looks like a slow kernel, and nothing else is lost. */
static void trace_migrations(void) {
    CUpti_ActivityUnifiedMemoryCounterConfig counters[] = {
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
         CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, .enable = 1},
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
         CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, .enable = 1}};
    tracing.tried_migrations = true;
    if (rs_cuda.configure_migrations &&
        rs_cuda.configure_migrations(counters, RS_COUNT_OF(counters)) == CUPTI_SUCCESS)
        rs_cuda.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
}

static int64_t read_clock(void) {
    uint64_t now = 0;
    if (!tracing.stopped) /* any call would attach a CUPTI that the application has finalised */
        note(rs_cupti_check(rs_cuda.cuptiGetTimestamp(&now), "tell the time"));
    return (int64_t)now;
}

static rs_status define_clock(void) {
    struct rs_clock_pair_record pair = rankscope_runtime.pair(RS_PAIR_GPU, read_clock);
    if (pair.other_ns <= 0)
        return rs_fail("CUPTI could not tell the time");
    rankscope_runtime.define(RS_RECORD_CLOCK_PAIR, &pair, sizeof pair);
    return RS_OK;
}

static void log_loss(int64_t dropped, int64_t invalid, const char *reason) {
    struct rs_gaps_record gap = {.start = tracing.previous_flush,
                                 .duration = rankscope_runtime.ticks() - tracing.previous_flush,
                                 .reason = rankscope_runtime.string(reason),
                                 .dropped = dropped,
                                 .invalid = invalid};
    rankscope_runtime.put_row(rs_table_gaps, &gap, sizeof gap);
}

static void report_end(int64_t since_ticks, const char *reason) {
    char text[RS_MESSAGE_BYTES];
    snprintf(text, sizeof text, "GPU work is not recorded from here on: %s", reason);
    rankscope_runtime.problem(RS_GAP_GPU, since_ticks, text);
}

/* Returns whether CUPTI has called us since `last_call`, or failed. */
static bool flush_and_listen(bool forced, int64_t last_call) {
    rs_status status = rs_activity_buffers_flush(forced);
    note(status);
    return status != RS_OK || rs_activity_buffers_last_call() != last_call;
}

/* A client that has opened CUPTI with dlopen takes our callbacks without a sign. So where a forced
 * flush brings nothing, we make a traced call, which must then reach one of them. */
static void flush(bool forced) {
    if (tracing.stopped)
        return;
    int64_t last_call = rs_activity_buffers_last_call();
    if (!flush_and_listen(forced, last_call) && forced && rs_calls_probe() &&
        !flush_and_listen(forced, last_call)) {
        report_end(last_call, RS_CUPTI_TAKEN);
        rankscope_runtime.follow_windows(NULL, false);
        rs_callbacks_stop();
        tracing.stopped = true;
        tracing.held_since = 0;
        return;
    }
    tracing.held_since = rs_activity_buffers_held_since();
    tracing.previous_flush = tracing.last_flush;
    tracing.last_flush = rankscope_runtime.ticks();
    uint32_t edges = rs_edges_count();
    size_t refused = 0;
    note(rs_cupti_check(rs_cuda.cuptiActivityGetNumDroppedRecords(NULL, 0, &refused),
                        "count dropped records"));
    int64_t dropped = (int64_t)refused + rs_activity_buffers_discarded();
    bool was_closed = rs_edges_is_closed_since(tracing.flushed_edges);
    tracing.flushed_edges = edges;
    if (dropped && !was_closed)
        log_loss(dropped, 0,
                 rs_activity_buffers_failed() ? "there was no memory for CUPTI's buffers"
                                              : "CUPTI ran out of buffers (raise --buffer)");
    rs_device_forget_addresses();
    if (!forced)
        rs_health_sample();
    rs_callbacks_tend(forced);
}

/* Never cuptiFinalize, which is unsafe while other threads use CUDA. */
static void stop(const char *reason) {
    int64_t since_ticks = rankscope_runtime.ticks();
    flush(true);
    if (tracing.stopped)
        return;
    rankscope_runtime.follow_windows(NULL, false);
    rs_callbacks_stop();
    disable();
    /* Other threads may have been given buffers meanwhile, which must not reach the next client. */
    (void)rs_activity_buffers_flush(true);
    (void)define_clock();
    note_callbacks();
    tracing.stopped = true;
    tracing.held_since = 0;
    int64_t held_since = rs_activity_buffers_held_since();
    if (*tracing.failure)
        report_end(RS_MIN(held_since ? held_since : INT64_MAX, tracing.previous_flush),
                   tracing.failure);
    else if (reason)
        report_end(since_ticks, reason);
}

static bool poll_buffers(void) {
    note_callbacks();
    if (*tracing.failure && !tracing.stopped)
        stop(NULL);
    if (!tracing.stopped && rs_stations_are_overdue())
        rs_callbacks_tend(false);
    struct rs_activity_buffer *buffer = rs_activity_buffers_take();
    if (!buffer)
        return false;
    int64_t invalid = 0;
    if (rs_decode_buffer(buffer, &invalid) != RS_OK) {
        if (tracing.stopped && !*tracing.failure)
            report_end(buffer->lent_ticks, rs_failure());
        tracing.previous_flush = RS_MIN(tracing.previous_flush, buffer->lent_ticks);
        note(RS_FAILED);
    }
    rs_activity_buffers_recycle(buffer);
    if (rs_decode_saw_managed_memory() && !tracing.tried_migrations && !tracing.stopped)
        trace_migrations();
    if (invalid)
        log_loss(0, invalid, "CUPTI gave no valid times, as for work still running at the end");
    return true;
}

static void give_open_rows(rs_open_row_sink *sink) {
    if (!tracing.held_since)
        return;
    struct rs_gaps_record gap = {.start = tracing.held_since,
                                 .duration = rankscope_runtime.ticks() - tracing.held_since,
                                 .reason = rankscope_runtime.string(RS_GPU_UNFINISHED),
                                 .kind = RS_GAP_GPU};
    sink(rs_table_gaps, &gap, sizeof gap);
}

static void journal_version(void) {
    char version[16];
    snprintf(version, sizeof version, "%u", rs_cuda.version);
    rankscope_runtime.attribute("cupti_version", version);
}

static void restart(void) {
    journal_version();
    rs_device_forget_numbers();
    rs_edges_forget_rows();
    tracing.held_since = 0;
}

static rs_status enable(const struct rs_options *options, bool is_open) {
    if (rs_cuda_open(options->cupti) != RS_OK)
        return RS_FAILED;
    rs_callbacks_prepare();
    /* So that threads have the same ids here as in the MPI records. */
    if (rs_cupti_check(rs_cuda.cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM),
                       "use the system's thread ids") != RS_OK ||
        define_clock() != RS_OK || rs_activity_buffers_register(options->buffer_bytes / 2) != RS_OK)
        return RS_FAILED;
    rs_status status = is_open ? switch_on(true) : RS_OK;
    if (status != RS_OK) {
        note(status);
        disable();
    }
    return status;
}

static void on_fork_in_child(void) {
    rs_stations_after_fork();
    rs_health_forget();
}

void rs_source_start(const struct rs_options *options) {
    static const struct rs_source source = {flush, poll_buffers, stop, restart, read_clock};
    static const struct rs_witness witness = {.give_open_rows = give_open_rows,
                                              .answer = rs_stations_answer};
    tracing.previous_flush = tracing.last_flush = rankscope_runtime.ticks();
    bool is_open = rankscope_runtime.is_open();
    rs_status status = enable(options, is_open);
    note(status);
    if (status != RS_OK) {
        report_end(tracing.last_flush, tracing.failure);
        rankscope_runtime.end_warm_up(); /* which nothing else would, so MPI too would be lost */
        rankscope_runtime.trigger(RS_TRIGGER_CUDA, true);
        return;
    }
    journal_version();
    pthread_atfork(NULL, NULL, on_fork_in_child);
    rankscope_runtime.follow_windows(switch_for_window, is_open);
    rs_callbacks_start(options);
    rankscope_runtime.watch(RS_WITNESS_GPU, &witness);
    rankscope_runtime.attach(&source, rs_device_owns_address);
}
