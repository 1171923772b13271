#include "analysis/memory_need.h"

#include "analysis/phrases.h"
#include "base/memory.h"

#include <stdio.h>

/* At the analysis's peak, for each row; docs/measurements.md has the measurements. */
static const int64_t bytes_by_table[RS_TABLE_COUNT] = {
    [rs_table_mpi] = 100,    [rs_table_requests] = 30,         [rs_table_kernels] = 100,
    [rs_table_copies] = 100, [rs_table_memsets] = 100,         [rs_table_cuda_calls] = 80,
    [rs_table_nccl] = 100,   [rs_table_synchronizations] = 30, [rs_table_nvtx] = 16};
enum { BYTES_BY_STRING = 100 };
#define OTHER_BYTES (64 * RS_MIB)

/* Lists grow by doubling, and each thread reserves a heap and a stack. Little of that is touched.
 */
#define ADDRESSES_BY_BYTE 1.4
#define OTHER_ADDRESSES (192 * RS_MIB)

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

static bool is_own(const struct rs_graph *graph, size_t process) {
    return graph->ranks[RS_JOB(graph->trace, processes, rank)[process]].owner == graph->team->rank;
}

static double bytes_of(const struct rs_trace *trace, size_t process, struct rs_span time) {
    double bytes = 0;
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT; table++) {
        if (!bytes_by_table[table])
            continue;
        const int64_t *offsets = trace->offsets[table] + process;
        int64_t first =
            time.start <= 0 ? offsets[0] : first_row_from(trace, table, process, time.start);
        int64_t end = time.end >= RS_ALL_TIME.end ? offsets[1]
                                                  : first_row_from(trace, table, process, time.end);
        bytes += (double)(RS_MAX(end - first, 0) * bytes_by_table[table]);
    }
    return bytes;
}

/* For this process's ranks. How much of their rows lies in the time is taken from a few of them. */
static double need_bytes(const struct rs_graph *graph, struct rs_span time) {
    enum { MOST_SAMPLED = 8 };
    const struct rs_trace *trace = graph->trace;
    size_t own = 0, seen = 0;
    for (size_t process = 0; process < trace->process_count; process++)
        own += is_own(graph, process);
    double all = 0, sampled = 0, sampled_in_time = 0;
    for (size_t process = 0; process < trace->process_count; process++) {
        if (!is_own(graph, process))
            continue;
        double bytes = bytes_of(trace, process, RS_ALL_TIME);
        all += bytes;
        if (seen++ % (own / MOST_SAMPLED + 1) == 0) {
            sampled += bytes;
            sampled_in_time += bytes_of(trace, process, time);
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

static bool fits(const struct rs_graph *graph, struct rs_span time, double room) {
    int64_t all_fit = need_bytes(graph, time) <= room;
    rs_team_reduce(graph->team, &all_fit, 1, MPI_MIN);
    return all_fit;
}

/* A part from the middle, in whole milliseconds; empty if none fits. It leaves a margin, since free
 * memory changes. */
static struct rs_span find_part(const struct rs_graph *graph, struct rs_span time, double room) {
    int64_t middle_ns = (time.start + time.end) / 2 / RS_MS * RS_MS;
    for (int64_t half_ms = rs_span_length(time) / 2 / RS_MS * 3 / 4; half_ms > 0;
         half_ms = half_ms * 3 / 4) {
        struct rs_span part = {middle_ns - half_ms * RS_MS, middle_ns + half_ms * RS_MS};
        if (fits(graph, part, 0.9 * room))
            return part;
    }
    return (struct rs_span){0, 0};
}

rs_status rs_check_memory_need(const struct rs_graph *graph, struct rs_span time) {
    double room = room_bytes(graph);
    /* A small trace may yet fit where the estimate for all else does not. */
    room = RS_MAX(room, 16 * RS_MIB);
    if (fits(graph, RS_ALL_TIME, room) || fits(graph, time, room))
        return RS_OK;
    int64_t need = rs_round(need_bytes(graph, time));
    rs_team_reduce(graph->team, &need, 1, MPI_SUM);
    struct rs_span part = find_part(graph, rs_span_clip(time, rs_trace_extent(graph->trace)), room);
    char advice[128] = "";
    if (rs_span_length(part))
        snprintf(advice, sizeof advice, "Add --time %.3fs:%.3fs for a part that fits. ",
                 (double)part.start / 1e9, (double)part.end / 1e9);
    return rs_fail(
        "analysing %s takes about %s of memory, and there is room for %s. %sFor all of it, "
        "use a larger node%s",
        graph->trace->path, rs_phrase_bytes((double)need).text,
        rs_phrase_bytes(room * graph->team->size).text, advice,
        graph->rank_count > 1 ? ", or several: mpirun -n K rankscope ..." : "");
}
