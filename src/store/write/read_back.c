#include "store/write/read_back.h"

#include "format/kernel_names.h"
#include "store/hdf5/column_sum.h"
#include "store/write/definitions.h"

#include <string.h>

/* Opening a large file takes hundreds of small reads, so only as many writers read as have this
 * many rows each. */
enum { ROWS_PER_READER = 1 << 18, SLICE_ROWS = 1 << 16 };

typedef uint64_t column_sums[RS_TABLE_COUNT][RS_MOST_COLUMNS];

static void add_up(const struct rs_team *team, column_sums sums) {
    rs_team_reduce(team, (int64_t *)sums, RS_TABLE_COUNT * RS_MOST_COLUMNS, MPI_SUM);
}

/* The readers have no strings, so the writers that hold them tell which are communication
 * kernels. */
static rs_status find_communication(const struct rs_partition *partition, struct rs_set *numbers) {
    const struct rs_set *strings = &partition->catalog.sets[RS_DEFINE_STRING];
    rs_status status = RS_OK;
    for (size_t i = 0; i < rs_set_count(strings) && status == RS_OK; i++)
        if (rs_is_communication_kernel(rs_set_member(strings, i, NULL)) &&
            rs_set_add(numbers, &partition->numberings[RS_DEFINE_STRING].numbers[i],
                       sizeof(int32_t)) < 0)
            status = RS_FAILED;
    return rs_team_agree(&partition->team, status) == RS_OK
               ? rs_team_unite(&partition->team, numbers)
               : RS_FAILED;
}

static rs_status build_overview(const struct rs_team *readers, const struct rs_trace *trace,
                                const struct rs_set *communication, struct rs_overview *overview) {
    bool *is_communication = rs_allocate(trace->string_count, sizeof(bool));
    for (size_t i = 0; is_communication && i < rs_set_count(communication); i++) {
        size_t number = (size_t) * (const int32_t *)rs_set_member(communication, i, NULL);
        if (number < trace->string_count)
            is_communication[number] = true;
    }
    rs_status status = rs_team_agree(readers, is_communication ? RS_OK : RS_FAILED);
    if (status == RS_OK)
        status = rs_overview_build(readers, trace, is_communication, rs_trace_extent(trace),
                                   rs_overview_usual_bins(trace), overview);
    free(is_communication);
    return status;
}

/* Only for its sum. What cannot be read leaves that wrong. */
static void read_share_of_column(const struct rs_team *readers, const struct rs_trace *trace,
                                 enum rs_table_id table, size_t column) {
    size_t slices = (size_t)(trace->row_count[table] + SLICE_ROWS - 1) / SLICE_ROWS;
    size_t end = rs_team_first(readers, readers->rank + 1, slices);
    void *values =
        rs_allocate((size_t)RS_MIN(trace->row_count[table], SLICE_ROWS), sizeof(int64_t));
    enum rs_file_type type = rs_tables[table].columns[column].type;
    trace->sums[table][column] = 0;
    for (size_t slice = rs_team_first(readers, readers->rank, slices);
         values && slice < end && rs_team_check_time(readers) == RS_OK; slice++) {
        int64_t first = (int64_t)slice * SLICE_ROWS,
                count = RS_MIN(trace->row_count[table] - first, SLICE_ROWS);
        if (rs_hdf5_read(trace->datasets[table][column], rs_hdf5_type(type), first, count,
                         values) == RS_OK)
            trace->sums[table][column] += rs_column_sum(values, type, first, count);
    }
    free(values);
}

/* Reads each column whose sum is not yet right. */
static rs_status verify_columns(const struct rs_team *readers, const struct rs_trace *trace,
                                column_sums written) {
    column_sums read;
    memcpy(read, trace->sums, sizeof read);
    add_up(readers, read);
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT; table++)
        for (size_t i = 0; i < rs_tables[table].column_count; i++)
            if (read[table][i] != written[table][i])
                read_share_of_column(readers, trace, table, i);
    add_up(readers, trace->sums);
    if (rs_team_agree(readers, RS_OK) != RS_OK)
        return RS_FAILED;
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT; table++)
        for (size_t i = 0; i < rs_tables[table].column_count; i++)
            if (trace->sums[table][i] != written[table][i])
                return rs_fail("/%s/%s" RS_NOT_AS_WRITTEN, rs_tables[table].name,
                               rs_tables[table].columns[i].name);
    return RS_OK;
}

static rs_status read_columns(const struct rs_team *readers, struct rs_trace *trace,
                              column_sums written, const struct rs_set *communication,
                              struct rs_overview *overview) {
    column_sums sums = {{0}};
    trace->sums = sums;
    rs_status status = build_overview(readers, trace, communication, overview);
    /* After a failure too, since it names the likely cause. */
    if (verify_columns(readers, trace, written) != RS_OK)
        status = RS_FAILED;
    trace->sums = NULL;
    return status;
}

/* Of size 0 on the other writers. */
static struct rs_team choose_readers(const struct rs_team *team,
                                     const struct rs_portion_of_table *portions) {
    int64_t rows = 0;
    for (size_t table = 0; table < RS_TABLE_COUNT; table++)
        rows += rs_tables[table].layout == RS_LAYOUT_PROCESS ? portions[table].total : 0;
    int count = (int)RS_MAX(RS_MIN(rows / ROWS_PER_READER, team->size), 1),
        stride = team->size / count;
    bool reads = team->rank % stride == 0 && team->rank / stride < count;
    MPI_Comm comm = MPI_COMM_NULL;
    if (count > 1)
        MPI_Comm_split(team->comm, reads ? 0 : MPI_UNDEFINED, team->rank, &comm);
    struct rs_team readers = rs_team_of(comm);
    readers.size *= reads;
    readers.deadline_ns = team->deadline_ns;
    return readers;
}

rs_status rs_read_back(const char *path, const struct rs_partition *partition,
                       const struct rs_portion_of_table portions[RS_TABLE_COUNT],
                       struct rs_overview *overview) {
    column_sums written;
    for (size_t table = 0; table < RS_TABLE_COUNT; table++)
        memcpy(written[table], portions[table].checksums, sizeof written[table]);
    add_up(&partition->team, written);
    struct rs_set communication = {0};
    rs_status status = find_communication(partition, &communication);
    struct rs_team readers = choose_readers(&partition->team, portions);
    struct rs_trace trace = {.file = -1};
    bool opens = status == RS_OK && readers.size;
    if (opens)
        status = rs_team_agree(&readers, rs_trace_open_bare(path, &trace));
    if (opens && status == RS_OK)
        status = read_columns(&readers, &trace, written, &communication, overview);
    status = rs_definitions_verify(partition, trace.file, status);
    if (opens)
        rs_trace_close(&trace);
    if (readers.comm != MPI_COMM_NULL)
        MPI_Comm_free(&readers.comm);
    rs_set_free(&communication);
    /* Then nobody has the file open. */
    return rs_team_agree(&partition->team, status);
}
