/* Each process's rows as slices on its threads and streams. An arrow's id is a hash of what its two
 * ends have in common, so nothing needs to be matched or kept. */
#include "analysis/export/export.h"
#include "analysis/export/stack_slices.h"
#include "analysis/export/texts.h"
#include "analysis/export/tracks.h"
#include "analysis/trace/descriptions.h"
#include "analysis/trace/scanner.h"
#include "base/hash.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

/* In a tie, a call comes before what happened in it. */
static const enum rs_table_id tables[] = {
    rs_table_windows,    rs_table_gaps,     rs_table_nvtx,    rs_table_mpi,    rs_table_nccl,
    rs_table_cuda_calls, rs_table_requests, rs_table_kernels, rs_table_copies, rs_table_memsets};

/* In the order in which a rank shows them. */
enum track_kind { WINDOWS, GAPS, RANGES, STACKS, CALLS, STREAM };

struct exporting {
    const struct rs_trace *trace;
    struct rs_span time;
    struct rs_perfetto perfetto;
    struct rs_texts texts;
    struct rs_scanner scanners[RS_COUNT_OF(tables)], stacks;

    /* Of the current process. */
    size_t process;
    uint64_t group;
    RS_VECTOR(struct rs_track) tracks;
    struct rs_map track_numbers;
};

static char *name_track(const struct rs_trace *trace, enum track_kind kind, int64_t id,
                        int64_t gpu) {
    if (kind <= GAPS)
        return rs_text_format(kind == GAPS ? "Missing data" : "Recording");
    if (kind <= CALLS)
        return rs_text_format("Thread %" PRId64 "%s", id,
                              kind == RANGES   ? ", NVTX"
                              : kind == STACKS ? ", sampled stack"
                                               : "");
    struct rs_phrase name = {"GPU"};
    if (gpu >= 0)
        name = rs_phrase_gpu(trace, (int32_t)gpu);
    return id == UINT32_MAX ? rs_text_format("%s, paging", name.text)
                            : rs_text_format("%s, stream %" PRId64, name.text, id);
}

static struct rs_track *track_of(struct exporting *to, enum track_kind kind, int64_t id,
                                 int64_t gpu) {
    uint64_t key = rs_hash_combine(rs_hash_combine(kind, (uint64_t)id), (uint64_t)gpu) | 1;
    struct rs_track *track = RS_ITEM_AT(
        &to->track_numbers, key, &to->tracks,
        (struct rs_track){.parent = to->group, .order = (int32_t)kind, .nests = kind != STREAM});
    if (!track->name)
        track->name = rs_non_null(name_track(to->trace, kind, id, gpu));
    return track;
}

/* Every column that says something, but for those that make the slice's name and track. */
static void describe(struct exporting *to, const struct rs_scanner *rows, int name_column) {
    const struct rs_table *table = &rs_tables[rows->table];
    for (int i = RS_COLUMN_DURATION + 1; i < (int)table->column_count; i++) {
        const struct rs_column *column = &table->columns[i];
        int64_t value = rs_scanner_get(rows, i);
        if (i == name_column || value == column->fallback || column->role == RS_ROLE_THREAD ||
            column->role == RS_ROLE_GPU || column->role == RS_ROLE_EVENT)
            continue;
        if (column->role == RS_ROLE_SITE)
            rs_perfetto_text(&to->perfetto, "called_from", rs_text_of_site(&to->texts, value));
        else if (column->role == RS_ROLE_STRING)
            rs_perfetto_text(&to->perfetto, column->name, to->trace->strings[value]);
        else
            rs_perfetto_number(&to->perfetto, column->name, value);
    }
}

static void put_slice(struct exporting *to, const struct rs_scanner *rows, struct rs_track *track,
                      const char *name) {
    struct rs_span whole = rs_scanner_span(rows), shown = rs_span_clip(whole, to->time);
    if (rs_span_length(shown) < rs_span_length(whole))
        rs_perfetto_number(&to->perfetto, "whole_duration_ns", rs_span_length(whole));
    rs_perfetto_slice(&to->perfetto, track, name, shown);
}

static const char *take_name(struct exporting *to, const struct rs_scanner *rows, int column) {
    describe(to, rows, column);
    return to->trace->strings[rs_scanner_get(rows, column)];
}

/* A receive may begin long before its send, so its arrow ends at an instant when it returns. */
static void put_message(struct exporting *to, const struct rs_scanner *rows,
                        struct rs_track *track) {
    struct rs_message_columns at = rs_message_columns_of(rows->table);
    int64_t event = rs_scanner_get(rows, at.event), peer = rs_scanner_get(rows, at.peer);
    int64_t rank = RS_JOB(to->trace, processes, rank)[to->process];
    bool sends = event == RS_EVENT_SENT;
    int64_t time_ns = sends ? rs_scanner_span(rows).start : rs_scanner_span(rows).end;
    const int64_t key[] = {rs_scanner_get(rows, at.comm), sends ? rank : peer, sends ? peer : rank,
                           rs_scanner_get(rows, at.tag), rs_scanner_get(rows, at.sequence)};
    if ((!sends && event != RS_EVENT_RECEIVED) || peer < 0 || time_ns < to->time.start ||
        time_ns > to->time.end)
        return;
    if (rs_scanner_get(rows, at.comm) >= 0 && rs_scanner_get(rows, at.sequence) >= 0)
        rs_perfetto_arrow(&to->perfetto, rs_hash_bytes(0, key, sizeof key), !sends);
    if (rows->table == rs_table_requests)
        describe(to, rows, -1);
    rs_perfetto_instant(&to->perfetto, track, sends ? "sent" : "received", time_ns);
}

static void add_launch_arrow(struct exporting *to, int64_t correlation, bool ends) {
    rs_perfetto_arrow(&to->perfetto, rs_hash_combine(to->process + 1, (uint64_t)correlation), ends);
}

static void put_cuda_call(struct exporting *to, const struct rs_scanner *rows) {
    const char *name = take_name(to, rows, rs_cuda_calls_function);
    if (strstr(name, "Launch") || strstr(name, "Memcpy") || strstr(name, "Memset"))
        add_launch_arrow(to, rs_scanner_get(rows, rs_cuda_calls_correlation), false);
    put_slice(to, rows, track_of(to, CALLS, rs_scanner_get(rows, rs_cuda_calls_thread), -1), name);
}

/* The three tables begin with the same columns. A graph's arrow goes on from node to node. */
static void put_gpu_work(struct exporting *to, const struct rs_scanner *rows) {
    const char *name = "memory fill";
    int graph_column = rs_memsets_graph;
    if (rows->table == rs_table_kernels) {
        describe(to, rows, rs_kernels_name);
        name = rs_text_of_symbol(&to->texts, rs_scanner_get(rows, rs_kernels_name));
        graph_column = rs_kernels_graph;
    } else if (rows->table == rs_table_copies) {
        name = take_name(to, rows, rs_copies_kind);
        graph_column = rs_copies_graph;
    } else {
        describe(to, rows, -1);
    }
    int64_t stream = rs_scanner_get(rows, rs_kernels_stream);
    if (stream != UINT32_MAX)
        add_launch_arrow(to, rs_scanner_get(rows, rs_kernels_correlation),
                         !rs_scanner_get(rows, graph_column));
    put_slice(to, rows, track_of(to, STREAM, stream, rs_scanner_get(rows, rs_kernels_gpu)), name);
}

static void put_row(struct exporting *to, const struct rs_scanner *rows) {
    struct rs_track *track;
    switch (rows->table) {
    case rs_table_windows:
        if (rs_scanner_get(rows, RS_COLUMN_DURATION))
            put_slice(to, rows, track_of(to, WINDOWS, 0, -1), "window");
        break;
    case rs_table_gaps:
        put_slice(to, rows, track_of(to, GAPS, 0, -1), take_name(to, rows, rs_gaps_reason));
        break;
    case rs_table_nvtx:
        track = track_of(to, RANGES, rs_scanner_get(rows, rs_nvtx_thread), -1);
        put_slice(to, rows, track, take_name(to, rows, rs_nvtx_name));
        break;
    case rs_table_mpi:
        track = track_of(to, CALLS, rs_scanner_get(rows, rs_mpi_thread), -1);
        put_slice(to, rows, track, take_name(to, rows, rs_mpi_function));
        put_message(to, rows, track);
        break;
    case rs_table_nccl:
        track = track_of(to, CALLS, rs_scanner_get(rows, rs_nccl_thread), -1);
        put_slice(to, rows, track, take_name(to, rows, rs_nccl_function));
        break;
    case rs_table_requests:
        put_message(to, rows, track_of(to, CALLS, rs_scanner_get(rows, rs_requests_thread), -1));
        break;
    case rs_table_cuda_calls:
        put_cuda_call(to, rows);
        break;
    default:
        put_gpu_work(to, rows);
    }
}

static void put_function(void *context, int64_t thread, const char *function, struct rs_span time) {
    struct exporting *to = context;
    rs_perfetto_slice(&to->perfetto, track_of(to, STACKS, thread, -1), function, time);
}

static void put_process(struct exporting *to, uint64_t job) {
    const struct rs_trace *trace = to->trace;
    int64_t rank = RS_JOB(trace, processes, rank)[to->process];
    char *name = rs_non_null(rs_text_format(
        "Rank %" PRId64 "%s (%s, pid %" PRId64 ")%s", rank,
        to->process < trace->rank_count ? "" : "'s child",
        trace->strings[RS_JOB(trace, processes, host)[to->process]],
        RS_JOB(trace, processes, pid)[to->process],
        RS_JOB(trace, processes, coverage)[to->process] == RS_COVERAGE_NONE ? ", no data" : ""));
    to->group = rs_perfetto_group(&to->perfetto, name, job, (int32_t)rank);
    free(name);
    for (size_t i = 0; i < RS_COUNT_OF(tables); i++)
        rs_scanner_seek(&to->scanners[i], to->process);
    for (struct rs_scanner *rows; (rows = rs_scanner_earliest(to->scanners, RS_COUNT_OF(tables))) &&
                                  rs_scanner_span(rows).start < to->time.end;
         rows->next++)
        if (rs_scanner_span(rows).end >= to->time.start)
            put_row(to, rows);
    rs_slice_stacks(&to->stacks, to->process, to->time, put_function, to);
    RS_VECTOR_EACH (track, &to->tracks)
        rs_track_close(&to->perfetto, track);
    rs_vector_free(&to->tracks);
    rs_map_free(&to->track_numbers);
}

rs_status rs_export_perfetto(const struct rs_trace *trace, const struct rs_selection *selection,
                             FILE *out) {
    rs_status status = RS_OK;
    struct exporting to = {trace, selection->time, .perfetto.out = out, .texts.trace = trace};
    for (size_t i = 0; i < RS_COUNT_OF(tables); i++)
        to.scanners[i] = rs_scanner_of(trace, tables[i], RS_ALL_BITS, &status);
    to.stacks = rs_scanner_of(trace, rs_table_stacks, RS_ALL_BITS, &status);
    char *name = rs_non_null(rs_text_utf8(basename(trace->path)));
    uint64_t job = rs_perfetto_group(&to.perfetto, name, 0, 0);
    free(name);
    for (; to.process < trace->process_count && status == RS_OK && !ferror(out); to.process++)
        if (rs_selects_process(trace, selection, to.process))
            put_process(&to, job);
    for (size_t i = 0; i < RS_COUNT_OF(tables); i++)
        rs_scanner_free(&to.scanners[i]);
    rs_scanner_free(&to.stacks);
    rs_perfetto_free(&to.perfetto);
    rs_texts_free(&to.texts);
    return status;
}
