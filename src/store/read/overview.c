#include "store/read/overview.h"

#include "base/statistics.h"
#include "format/kernel_names.h"

#include <math.h>
#include <string.h>

enum { SLICE_ROWS = 1 << 16, LAYERS = RS_DOING_IDLE };

/* One table of one process, in the order of its starts. */
struct stream {
    enum rs_table_id table;
    uint32_t columns;
    int64_t next, end; /* rows not yet read */
    struct rs_rows rows;
    size_t at;
};

/* Layer n is the union of activities 0 to n. */
struct bin {
    int64_t layer_ns[LAYERS];
    double polling_ns;                /* in loops that also do other things */
    double summed_ns[RS_DOING_COUNT]; /* in a watched job */
};

struct sweep {
    const struct rs_trace *trace;
    const struct rs_overview *overview;
    bool *is_communication; /* by string number */
    RS_VECTOR(struct stream) streams;
    struct bin *bins;
    size_t last_bin; /* most spans fall into the same one as the span before */
    struct rs_span last_time;
    int64_t covered_until[LAYERS];
    int64_t main_thread;
    bool has_other_threads;
};

size_t rs_overview_usual_bins(const struct rs_trace *trace) {
    enum { USUAL_CELLS = 1 << 18, FEWEST = 16, MOST = 256 };
    return RS_MAX(RS_MIN(USUAL_CELLS / RS_MAX(trace->rank_count, 1), MOST), FEWEST);
}

struct rs_span rs_overview_bins_of(const struct rs_overview *overview, struct rs_span span) {
    span = rs_span_clip(span, overview->time);
    if (!rs_span_length(span))
        return (struct rs_span){0, 0};
    double bins_per_ns = (double)overview->bins / (double)rs_span_length(overview->time);
    double slack = 0.01 + 2 * bins_per_ns; /* edges are whole ns */
    double first = (double)(span.start - overview->time.start) * bins_per_ns - slack;
    double last = (double)(span.end - overview->time.start) * bins_per_ns + slack;
    return (struct rs_span){(int64_t)RS_MAX(first, 0),
                            RS_MIN((int64_t)last + 1, (int64_t)overview->bins)};
}

/* Adds the span to one layer, or with LAYERS adds that share of it to the polling. */
static void deposit(struct sweep *sweep, struct rs_span span, size_t layer, double share) {
    if (layer < LAYERS && span.start >= sweep->last_time.start &&
        span.end <= sweep->last_time.end) {
        sweep->bins[sweep->last_bin].layer_ns[layer] += rs_span_length(span);
        return;
    }
    struct rs_span bins = rs_overview_bins_of(sweep->overview, span);
    for (size_t bin = (size_t)bins.start; bin < (size_t)bins.end; bin++) {
        sweep->last_bin = bin;
        sweep->last_time = rs_overview_bin(sweep->overview, bin);
        int64_t time_ns = rs_span_length(rs_span_clip(span, sweep->last_time));
        if (layer < LAYERS)
            sweep->bins[bin].layer_ns[layer] += time_ns;
        else
            sweep->bins[bin].polling_ns += share * (double)time_ns;
    }
}

static void deposit_sums(struct sweep *sweep, const struct rs_rows *rows, size_t at) {
    struct rs_span span = rs_rows_span(rows, at), bins = rs_overview_bins_of(sweep->overview, span);
    double length_ns = (double)RS_MAX(rs_span_length(span), 1);
    double computing = (double)rows->column[rs_sums_kernels][at] / length_ns,
           waiting = ((double)rows->column[rs_sums_mpi][at] +
                      (double)rows->column[rs_sums_gpu_waiting][at]) /
                     length_ns;
    computing = RS_MIN(RS_MAX(computing, 0), 1);
    waiting = RS_MIN(RS_MAX(waiting, 0), 1 - computing);
    for (size_t bin = (size_t)bins.start; bin < (size_t)bins.end; bin++) {
        double time_ns = (double)rs_span_length(
                   rs_span_clip(span, rs_overview_bin(sweep->overview, bin))),
               *summed_ns = sweep->bins[bin].summed_ns;
        summed_ns[RS_DOING_MPI] += waiting * time_ns;
        summed_ns[RS_DOING_COMPUTE] += computing * time_ns;
        summed_ns[RS_DOING_IDLE] += (1 - waiting - computing) * time_ns;
    }
}

/* Spans must come in the order of their starts. */
static void cover(struct sweep *sweep, struct rs_span span, enum rs_doing activity) {
    for (size_t layer = activity; layer < LAYERS && span.end > sweep->covered_until[layer];
         layer++) {
        int64_t start = RS_MAX(span.start, sweep->covered_until[layer]);
        deposit(sweep, (struct rs_span){start, span.end}, layer, 1);
        sweep->covered_until[layer] = span.end;
    }
}

static void take_row(struct sweep *sweep, const struct stream *stream, bool is_rank) {
    int64_t *const *column = stream->rows.column;
    size_t at = stream->at;
    struct rs_span span = rs_rows_span(&stream->rows, at);
    if (stream->table == rs_table_kernels) {
        bool waits = sweep->is_communication[column[rs_kernels_name][at]];
        cover(sweep, span, waits ? RS_DOING_MPI : RS_DOING_COMPUTE);
    } else if (stream->table == rs_table_gaps) {
        int64_t kind = column[rs_gaps_kind][at];
        span.end = kind == RS_GAP_GPU && is_rank ? RS_ALL_TIME.end : span.end;
        if (kind == RS_GAP_GPU || column[rs_gaps_dropped][at])
            cover(sweep, span, RS_DOING_UNRECORDED);
    } else if (stream->table == rs_table_windows) {
        if (is_rank)
            cover(sweep, span, RS_DOING_UNRECORDED);
    } else if (stream->table == rs_table_sums) {
        if (is_rank)
            deposit_sums(sweep, &stream->rows, at);
    } else if (stream->table != rs_table_mpi) {
        cover(sweep, span, RS_DOING_COPIES);
    } else if (!column[rs_mpi_thread] || column[rs_mpi_thread][at] == sweep->main_thread) {
        double outside_ns = (double)RS_MIN(column[rs_mpi_outside][at], rs_span_length(span));
        if (outside_ns > 0)
            deposit(sweep, span, LAYERS, 1 - outside_ns / (double)rs_span_length(span));
        else
            cover(sweep, span, RS_DOING_MPI);
    }
}

/* Puts in each window's place the pause that follows it. */
static void invert_windows(struct rs_rows *rows) {
    int64_t *starts = rows->column[RS_COLUMN_START], *durations = rows->column[RS_COLUMN_DURATION];
    for (size_t i = 0; i < rows->count; i++) {
        bool lasts = durations[i] && rows->column[rs_windows_closed_by][i] == RS_BY_RECORDING;
        int64_t next = i + 1 < rows->count ? starts[i + 1] : RS_ALL_TIME.end;
        starts[i] = RS_MIN(starts[i] + durations[i], next);
        durations[i] = lasts ? 0 : next - starts[i];
    }
}

static rs_status refill(const struct rs_trace *trace, struct stream *stream) {
    bool is_windows = stream->table == rs_table_windows;
    int64_t count = RS_MIN(stream->end - stream->next,
                           is_windows ? INT64_MAX : SLICE_ROWS - stream->next % SLICE_ROWS);
    stream->at = 0;
    stream->next += count;
    rs_status status = rs_trace_read_slice(trace, stream->table, stream->next - count, count,
                                           stream->columns, &stream->rows);
    if (status == RS_OK && is_windows)
        invert_windows(&stream->rows);
    return status;
}

static struct stream stream_of(const struct rs_trace *trace, enum rs_table_id table,
                               uint32_t columns, size_t process) {
    const int64_t *offsets = trace->offsets[table] + process;
    return (struct stream){
        .table = table, .columns = columns, .next = offsets[0], .end = offsets[1]};
}

static rs_status find_main_thread(struct sweep *sweep, size_t rank) {
    struct stream calls = stream_of(sweep->trace, rs_table_mpi, RS_BIT(rs_mpi_thread), rank);
    struct rs_tally threads = {0};
    int64_t first = 0, previous = 0, turns = 0;
    rs_status status = RS_OK;
    while (calls.next < calls.end && status == RS_OK &&
           (status = refill(sweep->trace, &calls)) == RS_OK) {
        const int64_t *ids = calls.rows.column[rs_mpi_thread];
        if (!turns) {
            first = previous = ids[0];
            turns = 1;
        }
        status = rs_tally_add_all(&threads, ids, calls.rows.count);
        bool may_take_turns = threads.counts.count > 1 && turns < RS_LEAST_MAIN_TURNS;
        for (size_t i = 0; may_take_turns && i < calls.rows.count; previous = ids[i++])
            turns += ids[i] == first && previous != first;
    }
    sweep->main_thread = turns >= RS_LEAST_MAIN_TURNS ? first : threads.commonest;
    sweep->has_other_threads = threads.counts.count > 1;
    rs_map_free(&threads.counts);
    rs_rows_free(&calls.rows);
    return status;
}

static const uint32_t needed_columns[RS_TABLE_COUNT] = {
    [rs_table_gaps] = RS_SPAN_BITS | RS_BIT(rs_gaps_kind) | RS_BIT(rs_gaps_dropped),
    [rs_table_mpi] = RS_SPAN_BITS | RS_BIT(rs_mpi_outside),
    [rs_table_kernels] = RS_SPAN_BITS | RS_BIT(rs_kernels_name),
    [rs_table_copies] = RS_SPAN_BITS,
    [rs_table_memsets] = RS_SPAN_BITS,
    [rs_table_windows] = RS_ALL_BITS,
    [rs_table_sums] = RS_ALL_BITS};

static rs_status open_streams(struct sweep *sweep, size_t process) {
    bool is_rank = process < sweep->trace->rank_count;
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT; table++) {
        if (!needed_columns[table])
            continue;
        struct stream stream = stream_of(sweep->trace, table, needed_columns[table], process);
        if (table == rs_table_mpi && (sweep->has_other_threads || !is_rank))
            stream.columns |= RS_BIT(rs_mpi_thread);
        if (stream.next < stream.end && rs_vector_push(&sweep->streams, stream) != RS_OK)
            return RS_FAILED;
    }
    return RS_OK;
}

/* NULL once all have ended. */
static rs_status find_earliest(struct sweep *sweep, struct stream **earliest) {
    *earliest = NULL;
    int64_t start = INT64_MAX;
    RS_VECTOR_EACH (stream, &sweep->streams) {
        if (stream->at == stream->rows.count && stream->next < stream->end &&
            refill(sweep->trace, stream) != RS_OK)
            return RS_FAILED;
        if (stream->at < stream->rows.count &&
            stream->rows.column[RS_COLUMN_START][stream->at] < start) {
            *earliest = stream;
            start = stream->rows.column[RS_COLUMN_START][stream->at];
        }
    }
    return RS_OK;
}

static rs_status sweep_rank(struct sweep *sweep, size_t rank) {
    const struct rs_trace *trace = sweep->trace;
    memset(sweep->bins, 0, sweep->overview->bins * sizeof *sweep->bins);
    for (size_t layer = 0; layer < LAYERS; layer++)
        sweep->covered_until[layer] = INT64_MIN;
    struct rs_span recording = rs_trace_recording(trace, rank);
    rs_status status =
        find_main_thread(sweep, rank) == RS_OK ? open_streams(sweep, rank) : RS_FAILED;
    size_t own_streams = sweep->streams.count;
    for (size_t child = trace->rank_count; child < trace->process_count && status == RS_OK; child++)
        if (RS_JOB(trace, processes, parent)[child] == (int64_t)rank)
            status = open_streams(sweep, child);

    struct rs_span after = {recording.end, RS_ALL_TIME.end};
    cover(sweep, (struct rs_span){RS_ALL_TIME.start, recording.start}, RS_DOING_UNRECORDED);
    for (struct stream *stream;
         status == RS_OK && (status = find_earliest(sweep, &stream)) == RS_OK && stream;
         stream->at++) {
        if (stream->rows.column[RS_COLUMN_START][stream->at] >= after.start)
            cover(sweep, after, RS_DOING_UNRECORDED);
        take_row(sweep, stream, stream < sweep->streams.items + own_streams);
    }
    cover(sweep, after, RS_DOING_UNRECORDED);
    RS_VECTOR_EACH (stream, &sweep->streams)
        rs_rows_free(&stream->rows);
    sweep->streams.count = 0;
    return status;
}

static void share_out(const struct bin *bin, int64_t length_ns, float *shares) {
    double whole_ns = (double)RS_MAX(length_ns, 1);
    int64_t below_ns = 0;
    for (size_t layer = 0; layer < LAYERS; below_ns = bin->layer_ns[layer++])
        shares[layer] = (float)((double)(bin->layer_ns[layer] - below_ns) / whole_ns);
    /* When each poll of a loop was made is not known, so they are taken to be spread evenly. */
    double rest = 1 - (double)below_ns / whole_ns, polling = RS_MIN(bin->polling_ns / whole_ns, 1);
    shares[RS_DOING_MPI] += (float)(rest * polling);
    shares[RS_DOING_IDLE] = (float)(rest * (1 - polling));

    /* Sums stand in where there are no records. */
    double summed_ns = bin->summed_ns[RS_DOING_MPI] + bin->summed_ns[RS_DOING_COMPUTE] +
                       bin->summed_ns[RS_DOING_IDLE];
    double filled = RS_MIN(shares[RS_DOING_UNRECORDED], summed_ns / whole_ns);
    for (size_t doing = 0; doing < RS_DOING_COUNT && summed_ns > 0; doing++)
        shares[doing] +=
            (float)(doing == RS_DOING_UNRECORDED ? -filled
                                                 : filled * bin->summed_ns[doing] / summed_ns);
}

rs_status rs_overview_build(const struct rs_team *team, const struct rs_trace *trace,
                            const bool *comm_kernels, struct rs_span time, size_t bins,
                            struct rs_overview *overview) {
    *overview = (struct rs_overview){.time = time, .ranks = trace->rank_count, .bins = bins};
    size_t first = rs_team_first(team, team->rank, trace->rank_count);
    size_t count = rs_team_first(team, team->rank + 1, trace->rank_count) - first;
    float(*cells)[RS_DOING_COUNT] = rs_allocate(count * bins, sizeof *cells);
    struct sweep sweep = {.trace = trace,
                          .overview = overview,
                          .is_communication = rs_allocate(trace->string_count, sizeof(bool)),
                          .bins = rs_allocate(bins, sizeof *sweep.bins)};
    rs_status status = cells && sweep.is_communication && sweep.bins ? RS_OK : RS_FAILED;
    for (size_t i = 0; i < trace->string_count && status == RS_OK; i++)
        if ((comm_kernels && comm_kernels[i]) ||
            (trace->strings && rs_is_communication_kernel(trace->strings[i])))
            sweep.is_communication[i] = true;
    for (size_t i = 0; i < count && status == RS_OK; i++) {
        status = sweep_rank(&sweep, first + i);
        for (size_t bin = 0; bin < bins; bin++)
            share_out(&sweep.bins[bin], rs_span_length(rs_overview_bin(overview, bin)),
                      cells[i * bins + bin]);
    }
    if (rs_team_agree(team, status) == RS_OK)
        status = rs_team_gather(team, cells, count * bins * sizeof *cells, &overview->cells);
    else
        status = RS_FAILED;
    rs_vector_free(&sweep.streams);
    free(sweep.bins);
    free(sweep.is_communication);
    free(cells);
    return status;
}

void rs_overview_free(struct rs_overview *overview) {
    rs_vector_free(&overview->cells);
    free(overview->waits_ns);
    free(overview->is_analysed);
    overview->waits_ns = NULL;
    overview->is_analysed = NULL;
}

double rs_overview_share(const struct rs_overview *overview, size_t cell, int doing) {
    return ((const float *)overview->cells.items)[cell * RS_DOING_COUNT + (size_t)doing];
}

double rs_overview_wait(const struct rs_overview *overview, size_t cell, int layer) {
    int64_t time_ns = overview->waits_ns[cell][layer];
    int64_t length_ns = rs_span_length(rs_overview_bin(overview, cell % overview->bins));
    bool is_seen = overview->is_analysed[cell % overview->bins] &&
                   (time_ns || rs_overview_share(overview, cell, RS_DOING_UNRECORDED) < 1);
    return time_ns >= 0 && is_seen ? (double)time_ns / (double)RS_MAX(length_ns, 1) : NAN;
}
