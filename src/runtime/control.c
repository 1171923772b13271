#include "runtime/control.h"

#include "runtime/buffer.h"
#include "runtime/collectors.h"
#include "runtime/commands.h"
#include "runtime/heartbeat.h"
#include "runtime/journal.h"
#include "runtime/pace.h"
#include "runtime/spool_file.h"
#include "runtime/windows.h"
#include "system/timed_call.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

/* A collector that delivers without pause must not keep the heartbeat from being written. */
enum { MOST_DRAINS = 256 };

/* Atomics and a semaphore, since _exit may ask for the end from inside a signal handler. */
static struct {
    sem_t work;
    atomic_bool woken, running;
    atomic_uint requests; /* each bit stays set until it is carried out */
    const struct rs_control_hooks *hooks;
    bool has_spool;
} control;

static rs_status drain(bool all) {
    if (control.has_spool)
        return rs_spool_drain(all);
    if (!rs_journal_sift_gpu_work()) {
        rs_buffer_discard();
        return RS_OK;
    }
    control.has_spool = control.hooks->create_spool() == RS_OK;
    return control.has_spool ? rs_spool_drain(all) : RS_FAILED;
}

static void journal_drops(void) {
    bool lacked_memory;
    struct rs_gaps_record gap = rs_buffer_take_gap(&lacked_memory);
    if (!gap.dropped)
        return;
    gap.reason = rs_journal_string(
        lacked_memory ? "there was no memory for the record buffer"
                      : "the record buffer was full (raise --buffer, or use --spool "
                        "with a faster disk)");
    rs_journal_put_row(rs_table_gaps, &gap, sizeof gap);
}

static void stop_collectors(enum rs_stop why) {
    RS_EACH_COLLECTOR (collector, stop)
        collector->stop(why);
}

static void flush_collectors(unsigned requests) {
    const struct rs_collector *gpu = rs_collector_at(RS_COLLECTOR_GPU);
    if ((requests & RS_REQUEST_YIELD_CUPTI) && gpu->stop)
        gpu->stop(RS_STOP_FOR_PROGRAM);
    if (requests & (RS_REQUEST_EXIT | RS_REQUEST_END))
        stop_collectors(requests & RS_REQUEST_EXIT ? RS_STOP_FOR_EXIT : RS_STOP_EARLY);
    else
        RS_EACH_COLLECTOR (collector, flush)
            collector->flush(requests & (RS_REQUEST_FLUSH | RS_REQUEST_END_SPOOL));
}

static rs_status drain_collector(const struct rs_collector *collector, unsigned requests) {
    for (int drains = 0; drains < MOST_DRAINS << (requests ? 10 : 0); drains++) {
        if (!collector->drain())
            return RS_OK;
        if (drain(false) != RS_OK)
            return RS_FAILED;
    }
    rs_control_wake();
    return RS_OK;
}

static rs_status work(unsigned requests, bool tick) {
    if (tick)
        flush_collectors(requests);
    RS_EACH_COLLECTOR (collector, drain)
        if (drain_collector(collector, requests) != RS_OK)
            return RS_FAILED;
    if (!tick || !rs_pace_is_write_due(requests || rs_state_failure()))
        return !rs_pace_is_sparing() || rs_journal_is_filling() ? drain(false) : RS_OK;
    journal_drops();
    rs_heartbeat_gather();
    rs_heartbeat_read_clocks();
    if (drain(true) != RS_OK)
        return RS_FAILED;
    if (rs_state_failure())
        return rs_fail("%s", rs_state_failure());
    bool ends = requests & (RS_REQUEST_END_SPOOL | RS_REQUEST_END);
    if (!control.has_spool)
        return RS_OK;
    rs_status status = rs_heartbeat_write(ends ? RS_LIFE_ENDED : RS_LIFE_RECORDING, NULL);
    return status == RS_OK && ends ? control.hooks->secure_spool() : status;
}

static void give_up(void) {
    char reason[RS_MESSAGE_BYTES];
    snprintf(reason, sizeof reason, "%s", rs_failure());
    (void)rs_heartbeat_write(RS_LIFE_FAILED, reason);
    rs_state_stop();
    control.hooks->on_failure(reason);
    stop_collectors(RS_STOP_EARLY);
}

/* After a rank's spool has ended. Returns whether any collector may need another. */
static bool restart_collectors(void) {
    bool is_needed = false;
    RS_EACH_COLLECTOR (collector, restart) {
        if (!is_needed)
            control.hooks->introduce();
        is_needed = true;
        collector->restart();
    }
    if (is_needed) {
        rs_windows_restart();
        rs_heartbeat_start();
    }
    return is_needed;
}

/* Returns whether the thread goes on. */
static bool serve(unsigned requests, bool tick) {
    rs_status status = work(requests, tick);
    if (status != RS_OK)
        give_up();
    else if (!(requests & (RS_REQUEST_END_SPOOL | RS_REQUEST_END)))
        return true;
    rs_spool_close();
    control.has_spool = false;
    rs_journal_restart();
    return status == RS_OK && !(requests & RS_REQUEST_END) && restart_collectors();
}

static void *run(void *unused) {
    rs_heartbeat_start();
    for (int64_t next_tick_ns = 0, wake_ns = 0;;) {
        rs_semaphore_await(&control.work, wake_ns);
        control.woken = false;
        unsigned requests = control.requests;
        unsigned commanded = control.has_spool ? rs_commands_take() : 0;
        int64_t change_ns = rs_windows_keep_time();
        int64_t now_ns = rs_clock_ns(CLOCK_MONOTONIC);
        bool tick = requests || commanded || now_ns >= next_tick_ns || rs_state_failure();
        if (tick)
            next_tick_ns = now_ns + rs_pace_until_tick();
        bool goes_on = serve(requests | commanded, tick);
        if (commanded & RS_REQUEST_END)
            rs_state_stop();
        wake_ns = RS_MIN(next_tick_ns, now_ns + change_ns);
        if (control.has_spool || (commanded & RS_REQUEST_END))
            rs_commands_answer();
        else
            rs_commands_leave();
        wake_ns = RS_MIN(wake_ns, rs_commands_due_ns());
        if (!goes_on)
            break;
        control.requests &= ~requests;
    }
    rs_commands_leave();
    control.running = false;
    return unused;
}

rs_status rs_control_start(const struct rs_control_hooks *hooks, bool has_spool) {
    control.hooks = hooks;
    control.has_spool = has_spool;
    control.requests = 0;
    control.woken = false;
    sem_init(&control.work, 0, 0);
    control.running = true;

    pthread_t thread;
    int error = rs_thread_start(&thread, 0, run, NULL);
    if (error) {
        control.running = false;
        return rs_fail("cannot start a thread: %s", strerror(error));
    }
    pthread_setname_np(thread, "rankscope");
    pthread_detach(thread);
    return RS_OK;
}

bool rs_control_is_running(void) {
    return control.running;
}

void rs_control_wake(void) {
    if (control.running && !atomic_exchange(&control.woken, true))
        sem_post(&control.work);
}

bool rs_control_request(unsigned requests, int64_t timeout_ns) {
    int saved_errno = errno;
    int64_t deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + timeout_ns;
    control.requests |= requests;
    rs_control_wake();
    bool waiting;
    while ((waiting = control.running && (control.requests & requests)) &&
           rs_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        rs_sleep_ns(200 * RS_US);
    errno = saved_errno;
    return !waiting;
}

void rs_control_after_fork(void) {
    control.running = false;
}
