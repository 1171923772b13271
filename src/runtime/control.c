#include "runtime/control.h"

#include "clock/ticks.h"
#include "runtime/buffer.h"
#include "runtime/commands.h"
#include "runtime/heartbeat.h"
#include "runtime/journal.h"
#include "runtime/spool_file.h"
#include "runtime/windows.h"
#include "system/timed_call.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

#include <stdio.h>

#define PERIOD_NS (250 * RS_MS)
/* A source that delivers without pause must not keep the heartbeat from being written. */
enum { MOST_POLLS = 256 };

/* Atomics and a semaphore, since _exit may ask for the end from inside a signal handler. */
static struct {
    sem_t work;
    atomic_bool woken, running;
    atomic_uint requests; /* each bit stays set until it is carried out */
    const struct rs_source *_Atomic source;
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
    struct rs_gaps_record gap = rs_buffer_take_gap();
    if (!gap.dropped)
        return;
    gap.reason = rs_journal_string("the record buffer was full (raise --buffer, or use --spool "
                                   "with a faster disk)");
    rs_journal_put_row(rs_table_gaps, &gap, sizeof gap);
}

static rs_status empty_source(const struct rs_source *source, unsigned requests, bool tick) {
    if (requests & RS_REQUEST_YIELD_CUPTI)
        source->stop(RS_STOP_FOR_PROGRAM);
    else if (requests & (RS_REQUEST_EXIT | RS_REQUEST_END))
        source->stop(requests & RS_REQUEST_EXIT ? RS_STOP_FOR_EXIT : RS_STOP_EARLY);
    else if (tick)
        source->flush(requests & (RS_REQUEST_FLUSH | RS_REQUEST_END_SPOOL));
    for (int polls = 0; polls < MOST_POLLS << (requests ? 10 : 0); polls++) {
        if (!source->poll())
            return RS_OK;
        if (drain(false) != RS_OK)
            return RS_FAILED;
    }
    rs_control_wake();
    return RS_OK;
}

static rs_status work(const struct rs_source *source, unsigned requests, bool tick) {
    if (source && empty_source(source, requests, tick) != RS_OK)
        return RS_FAILED;
    if (!tick)
        return drain(false);
    journal_drops();
    rs_heartbeat_gather();
    rs_heartbeat_read_clocks(source ? source->read_clock : NULL);
    if (drain(true) != RS_OK)
        return RS_FAILED;
    if (rs_journal_failure())
        return rs_fail("%s", rs_journal_failure());
    bool ends = requests & (RS_REQUEST_END_SPOOL | RS_REQUEST_END);
    if (!control.has_spool)
        return RS_OK;
    rs_status status = rs_heartbeat_write(ends ? RS_LIFE_ENDED : RS_LIFE_RECORDING, NULL);
    return status == RS_OK && ends ? control.hooks->secure_spool() : status;
}

static void fall_silent(const char *reason) {
    rs_journal_fail("the recording has stopped");
    rs_buffer_close();
    rs_heartbeat_stop_witnesses();
    control.hooks->on_stop(reason);
}

static void give_up(const struct rs_source *source) {
    char reason[RS_MESSAGE_BYTES];
    snprintf(reason, sizeof reason, "%s", rs_failure());
    (void)rs_heartbeat_write(RS_LIFE_FAILED, reason);
    fall_silent(reason);
    if (source)
        source->stop(RS_STOP_EARLY);
}

/* Returns whether the thread goes on. */
static bool serve(unsigned requests, bool tick) {
    const struct rs_source *source = control.source;
    rs_status status = work(source, requests, tick);
    if (status != RS_OK)
        give_up(source);
    else if (!(requests & (RS_REQUEST_END_SPOOL | RS_REQUEST_END)))
        return true;
    rs_spool_close();
    control.has_spool = false;
    rs_journal_restart();
    if (status != RS_OK || !source || (requests & RS_REQUEST_END))
        return false;
    control.hooks->introduce();
    source->restart();
    rs_windows_restart();
    rs_heartbeat_start(source->read_clock);
    return true;
}

static void *run(void *unused) {
    rs_heartbeat_start(NULL);
    for (int64_t next_tick_ns = 0, wake_ns = 0;;) {
        rs_semaphore_await(&control.work, wake_ns);
        control.woken = false;
        unsigned requests = control.requests;
        unsigned commanded = control.has_spool ? rs_commands_take() : 0;
        int64_t change_ns = rs_windows_keep_time();
        int64_t now_ns = rs_clock_ns(CLOCK_MONOTONIC);
        bool tick = requests || commanded || now_ns >= next_tick_ns || rs_journal_failure();
        if (tick)
            next_tick_ns = now_ns + PERIOD_NS;
        bool goes_on = serve(requests | commanded, tick);
        if (commanded & RS_REQUEST_END)
            fall_silent(NULL);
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

void rs_control_attach(const struct rs_source *source) {
    control.source = source;
    rs_control_request(RS_REQUEST_BEAT, 0);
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
    control.source = NULL;
}
