#include "analysis/queries/pace.h"

#include "analysis/support/thresholds.h"
#include "analysis/trace/scanner.h"
#include "base/statistics.h"

/* A short step is joined with the next, which makes up for it, if enough pieces remain. */
rs_pace rs_pace_of_steps(const struct rs_steps *steps, const struct rs_loop *loop) {
    size_t long_steps = 0;
    for (size_t group = loop->first_group; group < loop->end_group; group++)
        long_steps += !rs_is_short_step(steps, group);
    rs_pace pace = {0};
    for (size_t group = loop->first_group; group < loop->end_group; group++) {
        if (!pace.count || long_steps < RS_LEAST_NOISE_BATCHES ||
            !rs_is_short_step(steps, group - 1))
            RS_PUSH(&pace, (struct rs_pace_piece){0});
        RS_LAST(&pace)->time_ns += (double)steps->groups[group].duration_ns;
        RS_LAST(&pace)->work += (double)rs_steps_in(steps, group);
    }
    return pace;
}

struct rs_pace_piece rs_pace_total(const rs_pace *pace, size_t first, size_t end) {
    struct rs_pace_piece total = {0};
    for (size_t i = first; i < end; i++) {
        total.time_ns += pace->items[i].time_ns;
        total.work += pace->items[i].work;
    }
    return total;
}

/* Those of the rank with most, as far as they lie in the chosen time. */
static rs_spans list_intervals(struct rs_scanner *rows, struct rs_span time) {
    const int64_t *offsets = rows->trace->offsets[rs_table_sums];
    size_t longest = 0;
    for (size_t rank = 0; rank < rows->trace->rank_count; rank++)
        if (offsets[rank + 1] - offsets[rank] > offsets[longest + 1] - offsets[longest])
            longest = rank;
    rs_spans intervals = {0};
    RS_SCAN (rows, longest) {
        struct rs_span span = rs_scanner_span(rows);
        if (rs_span_length(span) && span.start >= time.start && span.end <= time.end)
            RS_PUSH(&intervals, span);
    }
    return intervals;
}

static void add_rank(struct rs_scanner *rows, size_t rank, int column, const rs_spans *intervals,
                     rs_pace *pace) {
    size_t first = 0;
    RS_SCAN (rows, rank) {
        struct rs_span span = rs_scanner_span(rows);
        double rate = (double)RS_MAX(rs_scanner_get(rows, column), 0) /
                      (double)RS_MAX(rs_span_length(span), 1) / (double)rows->trace->rank_count;
        while (first < intervals->count && intervals->items[first].end <= span.start)
            first++;
        for (size_t i = first; i < intervals->count && intervals->items[i].start < span.end; i++)
            pace->items[i].work +=
                rate * (double)rs_span_length(rs_span_clip(span, intervals->items[i]));
    }
}

static double rate_of(const struct rs_pace_piece *piece) {
    return piece->work / piece->time_ns;
}

/* From the first `streak` pieces in a row that go at about the usual rate, to the last that make
 * any calls. So a loop that slows down is not taken for wind-down. */
static struct rs_span find_steady(const rs_pace *pace, double usual, int64_t streak) {
    struct rs_span steady = {0};
    for (int64_t i = 0, length = 0; (size_t)i < pace->count; i++) {
        double rate = rate_of(&pace->items[i]);
        bool fits =
            steady.end ? rate > 0 : RS_MIN(rate, usual) > RS_LEAST_LOOP_RATE * RS_MAX(rate, usual);
        length = fits ? length + 1 : 0;
        if (length >= streak)
            steady = (struct rs_span){steady.end ? steady.start : i + 1 - streak, i + 1};
    }
    return steady;
}

/* The loop begins inside the first steady interval, and ends inside the last. Steps that are longer
 * than an interval give no streak. */
static void keep_loop(rs_pace *pace) {
    RS_VECTOR(double) rates = {0};
    RS_VECTOR_EACH (piece, pace)
        if (piece->work > 0)
            RS_PUSH(&rates, rate_of(piece));
    double usual = rs_spread_of(rates.items, rates.count).median;
    rs_vector_free(&rates);
    struct rs_span steady = find_steady(pace, usual, RS_LOOP_INTERVALS);
    if (!steady.end)
        steady = find_steady(pace, usual, 1);
    pace->count = 0;
    for (int64_t i = steady.start + 1; i + 1 < steady.end; i++)
        pace->items[pace->count++] = pace->items[i];
}

rs_status rs_pace_of_sums(const struct rs_trace *trace, const struct rs_selection *selection,
                          rs_pace *pace) {
    const int columns[] = {rs_sums_calls_made, rs_sums_launches};
    rs_status status = RS_OK;
    struct rs_scanner rows = rs_scanner_of(trace, rs_table_sums, RS_ALL_BITS, &status);
    rs_spans intervals = list_intervals(&rows, selection->time);
    *pace = (rs_pace){0};
    for (size_t i = 0; i < RS_COUNT_OF(columns) && !pace->count; i++) {
        RS_VECTOR_EACH (interval, &intervals)
            RS_PUSH(pace, (struct rs_pace_piece){.time_ns = (double)rs_span_length(*interval)});
        for (size_t rank = 0; rank < trace->rank_count; rank++)
            if (!selection->ranks || selection->ranks[rank])
                add_rank(&rows, rank, columns[i], &intervals, pace);
        keep_loop(pace);
    }
    rs_vector_free(&intervals);
    rs_scanner_free(&rows);
    return status;
}
