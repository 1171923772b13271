#include "watch/sums.h"

#include "clock/ticks.h"
#include "runtime/collectors.h"
#include "runtime/environment.h"
#include "runtime/journal.h"
#include "runtime/pace.h"
#include "runtime/state.h"
#include "watch/link.h"

#include <stdio.h>

/* A row is never rewritten. Instead each spans at most this part of the time before it, so a month
 * takes some 1,300 of them. */
enum { AGE_PER_ROW = 128 };

/* So many intervals without a call are a stall, unless the job has had half as many before. */
enum { LEAST_STALL = 2 };

static struct sums {
    atomic_bool has_started, is_ending;

    /* The control thread's, after the start. */
    bool has_ended, was_recording;
    int64_t first_interval, interval, row_interval;
    int64_t ticks, clock_ns; /* of the latest reading */
    struct rs_raw_reading raw;
    struct rs_sums total;
    int64_t row_ticks, row_throttles;
    struct rs_sums before_row;
    int64_t stalled, longest_stall; /* in intervals */
} sums;

static int64_t within(int64_t value, int64_t most) {
    return RS_MIN(RS_MAX(value, 0), most);
}

static void take_reading(void) {
    struct rs_raw_reading raw = {.reading.gpu = -1, .gpu_number = -1}, last = sums.raw;
    RS_EACH_COLLECTOR (collector, add_sums)
        collector->add_sums(&raw);
    int64_t ticks = rs_ticks(), clock_ns = rs_read_monotonic(), time_ns = clock_ns - sums.clock_ns;
    double ns_per_tick = (double)time_ns / (double)RS_MAX(ticks - sums.ticks, 1);
    struct rs_sums added = rs_sums_since(raw.reading.sums, &last.reading.sums);
    added.time_ns = time_ns;
    added.mpi_ns =
        within(rs_round((double)(raw.mpi_ticks - last.mpi_ticks) * ns_per_tick), time_ns);
    added.cuda_ns =
        within(rs_round((double)(raw.cuda_ticks - last.cuda_ticks) * ns_per_tick), time_ns);
    added.recorded_ns = sums.was_recording ? time_ns : 0;
    for (int i = 0; i < RS_SUMS_WORDS; i++)
        ((int64_t *)&sums.total)[i] += ((int64_t *)&added)[i];
    sums.raw = raw;
    sums.ticks = ticks;
    sums.clock_ns = clock_ns;
    sums.row_throttles |= raw.throttle_reasons;
}

static struct rs_sums_record open_row(void) {
    struct rs_sums row = rs_sums_since(sums.total, &sums.before_row);
    return (struct rs_sums_record){sums.row_ticks,
                                   sums.ticks - sums.row_ticks,
                                   row.mpi_ns,
                                   row.gpu_waiting_ns,
                                   row.kernels_ns,
                                   row.cuda_ns,
                                   row.queued_ns,
                                   rs_sums_calls(&row),
                                   row.launches,
                                   sums.raw.gpu_number,
                                   sums.raw.reading.sm_clock_mhz ? sums.raw.reading.sm_clock_mhz
                                                                 : -1,
                                   sums.row_throttles};
}

/* As a definition, which no window's rows can overwrite. */
static void close_row(void) {
    struct rs_sums_record row = open_row();
    rs_journal_put(rs_table_sums, &row, sizeof row);
    sums.row_ticks = sums.ticks;
    sums.row_interval = sums.interval;
    sums.row_throttles = 0;
    sums.before_row = sums.total;
}

/* A job that hangs is soon killed, and its heartbeat must say by then where it is. */
static void note_progress(bool has_called) {
    sums.longest_stall = has_called ? RS_MAX(sums.longest_stall, sums.stalled) : sums.longest_stall;
    sums.stalled = has_called ? 0 : sums.stalled + 1;
    if (sums.stalled >= RS_MAX(2 * sums.longest_stall, LEAST_STALL) &&
        (sums.stalled & (sums.stalled - 1)) == 0)
        rs_pace_hurry();
}

static void flush(bool forced) {
    if (sums.has_ended)
        return;
    sums.was_recording |= rs_state() != RS_PAUSED;
    rs_link_take_notices();
    int64_t interval = rs_pace_interval(), calls = rs_sums_calls(&sums.total);
    if (interval == sums.interval && !forced && !sums.is_ending)
        return;
    bool was_recording = sums.was_recording;
    take_reading();
    sums.was_recording = rs_state() != RS_PAUSED;
    sums.has_ended = sums.is_ending;
    if (sums.has_ended) {
        close_row();
        rs_link_close();
    } else if (interval != sums.interval) {
        sums.interval = interval;
        note_progress(rs_sums_calls(&sums.total) > calls);
        if (was_recording || interval < sums.row_interval ||
            (interval - sums.row_interval + 1) * AGE_PER_ROW > interval - sums.first_interval)
            close_row();
        struct rs_reading reading = sums.raw.reading;
        reading.sums = sums.total;
        rs_link_send(reading);
    }
}

static void stop(enum rs_stop why) {
    (void)why;
    sums.is_ending = true;
    flush(true);
}

static void give_open_rows(rs_open_row_sink *sink) {
    struct rs_sums_record row = open_row();
    if (row.duration > 0)
        sink(rs_table_sums, &row, sizeof row);
}

static bool after_fork(void) {
    rs_link_after_fork();
    sums = (struct sums){.has_ended = false};
    return false;
}

void rs_watch_start(void) {
    static const struct rs_collector collector = {
        .flush = flush, .stop = stop, .give_open_rows = give_open_rows, .after_fork = after_fork};
    const struct rs_options *options = &rs_environment()->options;
    if (!options->watch || atomic_exchange(&sums.has_started, true))
        return;
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", (long long)options->watch_interval_ns);
    rs_journal_attribute(RS_WATCH_ATTRIBUTE, digits);
    sums.first_interval = sums.interval = sums.row_interval = rs_pace_interval();
    sums.row_ticks = sums.ticks = rs_ticks();
    sums.clock_ns = rs_read_monotonic();
    rs_collector_register(RS_COLLECTOR_SUMS, &collector);
}

void rs_watch_end(void) {
    sums.is_ending = true;
}
