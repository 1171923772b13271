#include "analysis/graph/build/memory_need.h"

#include "analysis/support/phrases.h"
#include "system/memory.h"

#include <stdio.h>

/* At the analysis's peak, for each row, in the dearest of the traces in docs/measurements.md. An
 * MPI call that can wait for another rank takes more, and so does work that can queue for a GPU. */
static const int64_t bytes_by_table[RS_TABLE_COUNT] = {
    [rs_table_mpi] = 72,    [rs_table_requests] = 64,         [rs_table_kernels] = 96,
    [rs_table_copies] = 96, [rs_table_memsets] = 88,          [rs_table_cuda_calls] = 72,
    [rs_table_nccl] = 96,   [rs_table_synchronizations] = 16, [rs_table_nvtx] = 16};
enum { BYTES_BY_PARTNER = 95, BYTES_BY_TURN = 110, BYTES_BY_STRING = 60 };
#define OTHER_BYTES (64 * RS_MIB)

/* Lists grow by doubling, and a second thread reserves a heap. Little of that is touched. */
#define ADDRESSES_BY_BYTE 1.3
#define OTHER_ADDRESSES (224 * RS_MIB)

/* One read for each step, so the process's rows are not read. */
static int64_t first_row_from(const struct rs_trace *trace, enum rs_table_id table, size_t process,
                              int64_t time_ns) {
    struct rs_rows rows = {0};
    const int64_t *offsets = trace->offsets[table] + process;
    size_t first = RS_BISECT(row, (size_t)offsets[0], (size_t)offsets[1],
                             rs_trace_read_slice(trace, table, (int64_t)row, 1,
                                                 RS_BIT(RS_COLUMN_START), &rows) == RS_OK &&
                                 rows.column[RS_COLUMN_START][0] < time_ns);
    rs_rows_free(&rows);
    return (int64_t)first;
}

/* The share of MPI calls that have partners, from slices all over the table. */
static double share_with_partners(const struct rs_trace *trace) {
    enum { SLICES = 16, SLICE_ROWS = 1000 };
    int64_t all = trace->row_count[rs_table_mpi], found = 0;
    if (trace->rank_count == 1 || all < (int64_t)SLICES * SLICE_ROWS)
        return trace->rank_count > 1;
    struct rs_rows rows = {0};
    for (int64_t slice = 0; slice < SLICES; slice++) {
        bool is_read = rs_trace_read_slice(trace, rs_table_mpi, all / SLICES * slice, SLICE_ROWS,
                                           RS_BIT(rs_mpi_event), &rows) == RS_OK;
        for (size_t i = 0; i < SLICE_ROWS; i++) {
            int64_t event = is_read ? rows.column[rs_mpi_event][i] : RS_EVENT_SENT;
            found += event == RS_EVENT_SENT || event == RS_EVENT_RECEIVED ||
                     event == RS_EVENT_COLLECTIVE;
        }
    }
    rs_rows_free(&rows);
    return (double)found / (SLICES * SLICE_ROWS);
}

static bool has_more_users_than_gpus(const struct rs_trace *trace) {
    int64_t users = 0;
    for (size_t process = 0; process < trace->process_count; process++)
        users += rs_trace_rows_of(trace, rs_table_kernels, process) > 0;
    return users > trace->row_count[rs_table_gpus];
}

struct estimate {
    const struct rs_graph *graph;
    double with_partners;
    bool shares_gpus;
};

static double row_bytes(const struct estimate *estimate, enum rs_table_id table) {
    bool is_work =
        table == rs_table_kernels || table == rs_table_copies || table == rs_table_memsets;
    return (double)bytes_by_table[table] +
           (table == rs_table_mpi ? estimate->with_partners * BYTES_BY_PARTNER : 0) +
           (is_work && estimate->shares_gpus ? BYTES_BY_TURN : 0);
}

static bool is_own(const struct rs_graph *graph, size_t process) {
    return graph->ranks[RS_JOB(graph->trace, processes, rank)[process]].owner == graph->team->rank;
}

static double bytes_of(const struct estimate *estimate, size_t process, struct rs_span time) {
    const struct rs_trace *trace = estimate->graph->trace;
    double bytes = 0;
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT; table++) {
        if (!bytes_by_table[table])
            continue;
        const int64_t *offsets = trace->offsets[table] + process;
        int64_t first =
            time.start <= 0 ? offsets[0] : first_row_from(trace, table, process, time.start);
        int64_t end = time.end >= RS_ALL_TIME.end ? offsets[1]
                                                  : first_row_from(trace, table, process, time.end);
        bytes += (double)RS_MAX(end - first, 0) * row_bytes(estimate, table);
    }
    return bytes;
}

/* For this process's ranks. How much of their rows lies in the time is taken from a few of them. */
static double need_bytes(const struct estimate *estimate, struct rs_span time) {
    enum { MOST_SAMPLED = 8 };
    const struct rs_graph *graph = estimate->graph;
    const struct rs_trace *trace = graph->trace;
    size_t own = 0, seen = 0;
    for (size_t process = 0; process < trace->process_count; process++)
        own += is_own(graph, process);
    double all = 0, sampled = 0, sampled_in_time = 0;
    for (size_t process = 0; process < trace->process_count; process++) {
        if (!is_own(graph, process))
            continue;
        double bytes = bytes_of(estimate, process, RS_ALL_TIME);
        all += bytes;
        if (seen++ % (own / MOST_SAMPLED + 1) == 0) {
            sampled += bytes;
            sampled_in_time += bytes_of(estimate, process, time);
        }
    }
    return sampled > 0 ? all * sampled_in_time / sampled : all;
}

static int processes_on_host(const struct rs_team *team) {
    MPI_Comm host;
    int count = 1;
    if (team->size > 1 && MPI_Comm_split_type(team->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
                                              &host) == MPI_SUCCESS) {
        MPI_Comm_size(host, &count);
        MPI_Comm_free(&host);
    }
    return count;
}

/* What is left for the rows. */
static double room_bytes(const struct rs_graph *graph) {
    struct rs_free_memory memory = rs_memory_free();
    double shared = (double)memory.shared_bytes / processes_on_host(graph->team) - OTHER_BYTES;
    double own = ((double)memory.own_bytes - OTHER_ADDRESSES) / ADDRESSES_BY_BYTE;
    return RS_MIN(shared, own) - (double)graph->trace->string_count * BYTES_BY_STRING;
}

static bool fits(const struct estimate *estimate, struct rs_span time, double room) {
    int64_t all_fit = need_bytes(estimate, time) <= room;
    rs_team_reduce(estimate->graph->team, &all_fit, 1, MPI_MIN);
    return all_fit;
}

/* A part from the middle, in whole milliseconds; empty if none fits. It leaves a margin, since free
 * memory changes. */
static struct rs_span find_part(const struct estimate *estimate, struct rs_span time, double room) {
    int64_t middle_ns = (time.start + time.end) / 2 / RS_MS * RS_MS;
    for (int64_t half_ms = rs_span_length(time) / 2 / RS_MS * 3 / 4; half_ms > 0;
         half_ms = half_ms * 3 / 4) {
        struct rs_span part = {middle_ns - half_ms * RS_MS, middle_ns + half_ms * RS_MS};
        if (fits(estimate, part, 0.9 * room))
            return part;
    }
    return (struct rs_span){0, 0};
}

rs_status rs_check_memory_need(const struct rs_graph *graph, struct rs_span time,
                               const char *leaner_option) {
    double room = room_bytes(graph);
    /* A small trace may yet fit where the estimate for all else does not. */
    room = RS_MAX(room, 16 * RS_MIB);
    struct estimate *estimate =
        &(struct estimate){graph, 1, has_more_users_than_gpus(graph->trace)};
    if (fits(estimate, RS_ALL_TIME, room))
        return RS_OK;
    estimate->with_partners = share_with_partners(graph->trace);
    if (fits(estimate, time, room))
        return RS_OK;
    int64_t need = rs_round(need_bytes(estimate, time));
    rs_team_reduce(graph->team, &need, 1, MPI_SUM);
    struct rs_span part =
        find_part(estimate, rs_span_clip(time, rs_trace_extent(graph->trace)), room);
    char advice[128] = "";
    if (leaner_option)
        snprintf(advice, sizeof advice, "Add %s to do without. ", leaner_option);
    else if (rs_span_length(part))
        snprintf(advice, sizeof advice, "Add --time %.3fs:%.3fs for a part that fits. ",
                 (double)part.start / 1e9, (double)part.end / 1e9);
    return rs_fail(
        "analysing %s takes about %s of memory, and there is room for %s. %sFor all of it, "
        "use a larger node%s",
        graph->trace->path, rs_phrase_bytes((double)need).text,
        rs_phrase_bytes(room * graph->team->size).text, advice,
        graph->rank_count > 1 ? ", or several: mpirun -n K rankscope ..." : "");
}
