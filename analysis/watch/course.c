#include "analysis/watch/course.h"

#include "analysis/support/allocation.h"
#include "analysis/trace/scanner.h"
#include "base/statistics.h"

#include <math.h>

enum { MOST_PERIODS = 12 };

/* A judge that has been started again counts from 1 again. */
static void add_alarm_row(const struct rs_scanner *rows, struct rs_course *course,
                          int64_t *told_ns) {
    int64_t number = rs_scanner_get(rows, rs_alarms_alarm), now_ns = rs_scanner_span(rows).start,
            since_ns = now_ns - RS_MAX(rs_scanner_get(rows, rs_alarms_age), 0);
    struct rs_past_alarm *alarm = NULL;
    RS_VECTOR_EACH (earlier, &course->alarms)
        alarm = earlier->number == number ? earlier : alarm;
    if (rs_scanner_get(rows, rs_alarms_is_over)) {
        if (alarm) {
            alarm->is_over = true;
            alarm->time.end = since_ns + rs_scanner_get(rows, rs_alarms_lasted);
        }
        return;
    }
    double loss = (union rs_real){.bits = rs_scanner_get(rows, rs_alarms_loss)}.value;
    if (!alarm || now_ns != *told_ns) {
        RS_PUSH(
            &course->alarms,
            (struct rs_past_alarm){number, rs_scanner_get(rows, rs_alarms_cause),
                                   rs_scanner_get(rows, rs_alarms_text),
                                   .time = {RS_MAX(since_ns, 0), rs_trace_extent(rows->trace).end},
                                   .loss = loss > 0 ? fmin(loss, 1) : 0});
        alarm = RS_LAST(&course->alarms);
    }
    *told_ns = now_ns;
    int64_t rank = rs_scanner_get(rows, rs_alarms_late_rank);
    if (rank >= 0 && (size_t)rank < rows->trace->rank_count)
        RS_PUSH(&alarm->ranks, (int32_t)rank);
}

static int by_start(const struct rs_past_alarm *a, const struct rs_past_alarm *b) {
    return a->time.start != b->time.start ? RS_COMPARE(a->time.start, b->time.start)
                                          : RS_COMPARE(a->number, b->number);
}

static void read_alarms(const struct rs_trace *trace, struct rs_course *course, rs_status *status) {
    struct rs_scanner rows = rs_scanner_of(trace, rs_table_alarms, RS_ALL_BITS, status);
    int64_t told_ns = -1;
    for (size_t process = 0; process < trace->process_count; process++)
        RS_SCAN (&rows, process)
            add_alarm_row(&rows, course, &told_ns);
    rs_scanner_free(&rows);
    size_t kept = 0;
    RS_VECTOR_EACH (alarm, &course->alarms) {
        if (rs_span_length(rs_span_clip(alarm->time, course->time)))
            course->alarms.items[kept++] = *alarm;
        else
            rs_vector_free(&alarm->ranks);
    }
    course->alarms.count = kept;
    rs_vector_sort(&course->alarms, by_start);
}

struct total {
    double time_ns, waiting_ns, calls;
};

static void add_sums_row(const struct rs_scanner *rows, const struct rs_course *course,
                         struct total *totals) {
    struct rs_span span = rs_scanner_span(rows);
    for (size_t i = 0; i < course->periods.count; i++) {
        double time_ns = (double)rs_span_length(rs_span_clip(span, course->periods.items[i].time)),
               share = time_ns / (double)RS_MAX(rs_span_length(span), 1);
        totals[i].time_ns += time_ns;
        totals[i].waiting_ns += share * ((double)rs_scanner_get(rows, rs_sums_mpi) +
                                         (double)rs_scanner_get(rows, rs_sums_gpu_waiting));
        totals[i].calls += share * (double)rs_scanner_get(rows, rs_sums_calls_made);
    }
}

static void read_periods(const struct rs_trace *trace, const bool *ranks, struct rs_course *course,
                         rs_status *status) {
    int64_t length_ns = rs_span_length(course->time),
            count = RS_MIN(RS_MAX(length_ns / course->interval_ns, 1), MOST_PERIODS);
    for (int64_t i = 0; i < count; i++)
        RS_PUSH(&course->periods,
                (struct rs_course_period){{course->time.start + length_ns / count * i,
                                           course->time.start + length_ns / count * (i + 1)},
                                          .busiest_rank = -1});
    RS_VECTOR(double) waiting[MOST_PERIODS] = {0}, rates[MOST_PERIODS] = {0};
    struct rs_scanner rows = rs_scanner_of(trace, rs_table_sums, RS_ALL_BITS, status);
    for (size_t rank = 0; rank < trace->rank_count; rank++) {
        struct total totals[MOST_PERIODS] = {0};
        RS_SCAN (&rows, rank)
            add_sums_row(&rows, course, totals);
        for (int64_t i = 0; i < count && (!ranks || ranks[rank]); i++) {
            struct rs_course_period *period = &course->periods.items[i];
            if (totals[i].time_ns <= 0)
                continue;
            double share = fmin(fmax(totals[i].waiting_ns / totals[i].time_ns, 0), 1);
            RS_PUSH(&waiting[i], share);
            RS_PUSH(&rates[i], totals[i].calls * 1e9 / totals[i].time_ns);
            if (period->busiest_rank < 0 || share < period->least_waiting) {
                period->busiest_rank = (int32_t)rank;
                period->least_waiting = share;
            }
        }
    }
    rs_scanner_free(&rows);
    size_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        struct rs_course_period period = course->periods.items[i];
        period.waiting = waiting[i].count
                             ? rs_select(waiting[i].items, waiting[i].count, waiting[i].count / 2)
                             : 0;
        period.calls_per_second = rs_spread_of(rates[i].items, rates[i].count).median;
        if (period.busiest_rank >= 0)
            course->periods.items[kept++] = period;
        rs_vector_free(&waiting[i]);
        rs_vector_free(&rates[i]);
    }
    course->periods.count = kept;
}

rs_status rs_course_read(const struct rs_trace *trace, const struct rs_selection *selection,
                         struct rs_course *course) {
    *course = (struct rs_course){0};
    if (!rs_is_watched(trace))
        return RS_OK;
    char *interval = rs_trace_attribute(trace->path, RS_WATCH_ATTRIBUTE);
    course->interval_ns = RS_MAX(interval ? strtoll(interval, NULL, 10) : 0, 1);
    free(interval);
    course->time = rs_span_clip(rs_trace_extent(trace), selection->time);
    rs_status status = RS_OK;
    read_alarms(trace, course, &status);
    read_periods(trace, selection->ranks, course, &status);
    return status;
}

void rs_course_free(struct rs_course *course) {
    RS_VECTOR_EACH (alarm, &course->alarms)
        rs_vector_free(&alarm->ranks);
    rs_vector_free(&course->alarms);
    rs_vector_free(&course->periods);
}

int64_t rs_course_lost_ns(const struct rs_course *course) {
    double lost_ns = 0;
    for (int64_t at_ns = course->time.start, next_ns; at_ns < course->time.end; at_ns = next_ns) {
        double loss = 0;
        next_ns = course->time.end;
        RS_VECTOR_EACH (alarm, &course->alarms) {
            bool has_begun = alarm->time.start <= at_ns;
            if (alarm->time.end <= at_ns)
                continue;
            loss = has_begun ? fmax(loss, alarm->loss) : loss;
            next_ns = RS_MIN(next_ns, has_begun ? alarm->time.end : alarm->time.start);
        }
        lost_ns += loss * (double)(next_ns - at_ns);
    }
    return rs_round(lost_ns);
}
