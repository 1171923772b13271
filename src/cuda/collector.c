#include "cuda/collector.h"

#include "base/numbers.h"
#include "cuda/activity/buffers.h"
#include "cuda/activity/decode.h"
#include "cuda/activity/synchronizations.h"
#include "cuda/activity/window_edges.h"
#include "cuda/callbacks.h"
#include "cuda/control/calls.h"
#include "cuda/control/launch_gate.h"
#include "cuda/control/tracing.h"
#include "cuda/control/waits.h"
#include "cuda/counters/sessions.h"
#include "cuda/cupti/client.h"
#include "cuda/cupti/devices.h"
#include "cuda/cupti/instantiation.h"
#include "cuda/cupti/nvml.h"
#include "cuda/cupti/sharing.h"
#include "cuda/watch/gpu_sums.h"
#include "preload/interface.h"

#include <stdatomic.h>
#include <stdio.h>

/* Keeps an edge apart from the calls around it, whose times CUPTI converts from another clock. */
#define EDGE_MARGIN_NS (5 * RS_US)

/* After the start, the control thread's. */
static struct {
    int64_t stopped_ticks; /* buffers that were lent later are not read */
    int64_t previous_flush, last_flush;
    int64_t held_since; /* at the last flush */

    uint32_t flushed_edges; /* at the last flush */
    char failure[256];      /* the first */
} state;

static atomic_bool edge_failed;

static bool has_left(void) {
    return rs_client_phase == RS_CLIENT_GONE;
}

static void note(rs_status status) {
    if (status != RS_OK && !*state.failure)
        snprintf(state.failure, sizeof state.failure, "%s", rs_failure());
}

static void note_callbacks(void) {
    if (rs_activity_buffers_failed())
        note(rs_fail_memory());
    if (edge_failed || rs_tracing_has_failed())
        note(rs_fail("CUPTI could not open or close a window"));
}

static void let_margin_pass(void) {
    int64_t end_ns = rs_clock_ns(CLOCK_MONOTONIC) + EDGE_MARGIN_NS;
    while (rs_clock_ns(CLOCK_MONOTONIC) < end_ns)
        continue;
}

static void cross_edge(bool opens) {
    uint64_t now_ns = 0;
    let_margin_pass();
    if (rs_cuda.cuptiGetTimestamp(&now_ns) != CUPTI_SUCCESS)
        edge_failed = true;
    rs_edges_cross(opens, (int64_t)now_ns);
    let_margin_pass();
}

static void follow_window(bool opens) {
    if (rs_client_phase != RS_CLIENT_ATTACHED)
        return;
    if (opens)
        rs_tracing_follow_window(true);
    cross_edge(opens);
    if (!opens)
        rs_tracing_follow_window(false);
}

static int64_t read_clock(void) {
    uint64_t now = 0;
    if (!has_left())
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
    struct rs_gaps_record gap = {.start = state.previous_flush,
                                 .duration = rankscope_runtime.ticks() - state.previous_flush,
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

static void cease_switching(void) {
    rs_client_phase = RS_CLIENT_LEAVING;
    rankscope_runtime.announce_window(); /* which waits for an edge that is under way */
    rs_tracing_await_switch();
    rs_counter_sessions_end();
}

static void mark_stopped(void) {
    rs_client_phase = RS_CLIENT_GONE;
    state.stopped_ticks = rankscope_runtime.ticks();
    state.held_since = 0;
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
    if (!forced && (!has_left() || rankscope_runtime.prepare()->watch))
        rs_nvml_sample();
    if (has_left())
        return;
    int64_t last_call = rs_activity_buffers_last_call();
    if (!flush_and_listen(forced, last_call) && forced && rs_calls_probe() &&
        !flush_and_listen(forced, last_call)) {
        report_end(last_call, RS_CUPTI_TAKEN);
        cease_switching();
        rs_callbacks_stop();
        mark_stopped();
        return;
    }
    state.held_since = rs_activity_buffers_held_since();
    state.previous_flush = state.last_flush;
    state.last_flush = rankscope_runtime.ticks();
    uint32_t edges = rs_edges_count();
    size_t refused = 0;
    note(rs_cupti_check(rs_cuda.cuptiActivityGetNumDroppedRecords(NULL, 0, &refused),
                        "count dropped records"));
    int64_t dropped = (int64_t)refused + rs_activity_buffers_discarded();
    bool was_closed = rs_edges_is_closed_since(state.flushed_edges);
    state.flushed_edges = edges;
    if (dropped && !was_closed)
        log_loss(dropped, 0,
                 rs_activity_buffers_failed() ? "there was no memory for CUPTI's buffers"

                                              : "CUPTI ran out of buffers (raise --buffer)");
    int64_t missed = rs_tracing_take_missed();
    if (missed)
        log_loss(missed, 0, "tracing could not resume, as when another thread stays inside a copy");
    rs_device_forget_addresses();
    rs_callbacks_service(forced);
}

/* The calls come last, since no thread may be at the gate then. */
static void leave_cupti(enum rs_stop why) {
    cease_switching();
    bool is_off = why != RS_STOP_FOR_EXIT && rs_tracing_end();
    rs_callbacks_stop();
    if (is_off)
        rs_calls_stop();
    if (why != RS_STOP_FOR_EXIT)
        rs_waits_stop();
}

static bool drain(void);

/* A subscriber's records can only be read while it is one. */
static void end_sharing(void) {
    while (rs_sharing_is_on() && drain())
        continue;
    rs_sharing_end();
}

static void stop(enum rs_stop why) {
    if (why != RS_STOP_FOR_EXIT && !has_left())
        rs_callbacks_catch_up();
    int64_t since_ticks = rankscope_runtime.ticks(), sound_until = state.previous_flush;
    flush(true);
    if (has_left())
        return;
    leave_cupti(why);
    /* Other threads may have been given buffers meanwhile, which must not reach the next client. */
    (void)rs_activity_buffers_flush(true);
    (void)define_clock();
    note_callbacks();
    mark_stopped();
    int64_t held_since = rs_activity_buffers_held_since();
    if (*state.failure)
        report_end(RS_MIN(held_since ? held_since : INT64_MAX, sound_until), state.failure);
    else if (why == RS_STOP_FOR_PROGRAM)
        report_end(since_ticks, RS_CUPTI_TAKEN);
    end_sharing();
}

static bool drain(void) {
    note_callbacks();
    if (*state.failure && !has_left())
        stop(RS_STOP_EARLY);
    if (!has_left() && rs_counter_sessions_are_overdue())
        rs_callbacks_service(false);
    struct rs_activity_buffer *buffer = rs_activity_buffers_take();
    int64_t lost_waits = rs_synchronizations_take_notes();
    if (lost_waits)
        log_loss(lost_waits, 0,
                 rs_waits_lack_memory ? "there was no memory for the rows of waits"
                                      : "there was no room for the rows of waits (raise --buffer)");
    if (!buffer) {
        rs_synchronizations_forget_strays();
        rs_callbacks_check_captures();
        return false;
    }
    int64_t invalid = 0;
    bool is_late = has_left() && buffer->lent_ticks > state.stopped_ticks;
    if (!is_late && rs_decode_buffer(buffer, &invalid) != RS_OK) {
        if (has_left() && !*state.failure)
            report_end(buffer->lent_ticks, rs_failure());
        state.previous_flush = RS_MIN(state.previous_flush, buffer->lent_ticks);
        note(RS_FAILED);
    }
    rs_activity_buffers_recycle(buffer);
    rs_tracing_note_buffer(rs_decode_kernel_count());
    if (rs_decode_saw_managed_memory())
        rs_tracing_add_migrations();
    if (invalid)
        log_loss(0, invalid, "CUPTI gave no valid times, as for work still running at the end");
    return true;
}

static void give_open_rows(rs_open_row_sink *sink) {
    if (!state.held_since)
        return;
    struct rs_gaps_record gap = {.start = state.held_since,
                                 .duration = rankscope_runtime.ticks() - state.held_since,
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
    state.held_since = 0;
}

static rs_status prepare(const struct rs_options *options) {
    if (rs_cuda_open(options->cupti) != RS_OK)
        return RS_FAILED;
    if (rs_cuda.version >= RS_CUPTI_12_8)
        rankscope_runtime.take_instantiations(rs_instantiate_elsewhere);
    /* The counters are for a sole subscriber. */
    bool is_shared = !options->metrics && !options->sample_metrics && !options->pc_sampling &&
                     rs_sharing_start();
    if (!rankscope_runtime.guard_cupti(rs_cuda.cupti,
                                       is_shared ? NULL : rs_waits_release_subscription))
        return rs_fail(RS_CUPTI_TAKEN);
    if (options->watch)
        rs_gpu_sums_start();

    /* So that threads have the same ids here as in the MPI records. */
    if (rs_cupti_check(rs_cuda.cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM),
                       "use the system's thread ids") != RS_OK ||
        define_clock() != RS_OK || rs_activity_buffers_register(options->buffer_bytes / 2) != RS_OK)
        return RS_FAILED;
    return RS_OK;
}

static void enable(const struct rs_options *options) {
    rs_client_phase = RS_CLIENT_ATTACHED;
    rs_callbacks_start(options);
    bool is_open = rankscope_runtime.state() == RS_RECORDING;
    note(rs_tracing_start(options, is_open));
    if (*state.failure) {
        rs_gate_sees_all = true; /* no thread launches yet */
        leave_cupti(RS_STOP_EARLY);
        return;
    }
    if (!is_open)
        cross_edge(false);
}

static bool after_fork(void) {
    rs_counter_sessions_after_fork();
    rs_nvml_forget();
    return false;
}

void rs_gpu_collector_start(const struct rs_options *options) {
    static const struct rs_collector collector = {.flush = flush,
                                                  .drain = drain,
                                                  .stop = stop,
                                                  .restart = restart,
                                                  .give_open_rows = give_open_rows,
                                                  .answer = rs_counter_sessions_answer,
                                                  .read_gpu_clock = read_clock,
                                                  .follow_window = follow_window,
                                                  .after_fork = after_fork,
                                                  .add_sums = rs_gpu_sums_add};
    state.previous_flush = state.last_flush = rankscope_runtime.ticks();
    note(prepare(options));
    if (!*state.failure)
        enable(options);
    if (*state.failure) {
        report_end(state.last_flush, state.failure);
        rs_sharing_end();
        rankscope_runtime.end_warm_up(); /* which nothing else would, so MPI too would be lost */
        rankscope_runtime.trigger(RS_TRIGGER_CUDA, true);
        return;
    }
    journal_version();
    rankscope_runtime.register_collector(RS_COLLECTOR_GPU, &collector);
    rankscope_runtime.announce_window();
    rankscope_runtime.attach(rs_device_owns_address);
}
