#include "store/write/writer.h"

#include "store/hdf5/mpi_io.h"
#include "store/write/align.h"
#include "store/write/cursor.h"
#include "store/write/frames.h"
#include "store/write/job_tables.h"
#include "store/write/numbering.h"
#include "store/write/publish.h"
#include "store/write/read_back.h"
#include "store/write/vtk.h"
#include "system/timed_call.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Of spool, for one writer. */
enum { LEAST_NS_PER_BYTE = 16 };

struct writing {
    const struct rs_write_request *request;
    struct rs_partition partition;
    rs_bytes temporary; /* its path */
    char **written;
    struct rs_portion_of_table portions[RS_TABLE_COUNT];
};

static const char *path_of(const struct writing *writing) {
    return (const char *)writing->temporary.items;
}

static rs_status scan_spools(struct writing *writing) {
    const struct rs_write_request *request = writing->request;
    struct rs_partition *partition = &writing->partition;
    partition->first_process = partition->job_processes = (int64_t)request->spool_count;
    rs_team_sum_before(&partition->team, &partition->first_process, 1);
    rs_team_reduce(&partition->team, &partition->job_processes, 1, MPI_SUM);
    partition->processes = rs_allocate(request->spool_count, sizeof *partition->processes);
    partition->count = partition->processes ? request->spool_count : 0;
    partition->is_imported = strcmp(request->writer, "import") == 0;
    rs_status status = partition->processes ? RS_OK : RS_FAILED;
    for (size_t i = 0; i < partition->count && status == RS_OK; i++) {
        const struct rs_spool_source *spool = &request->spools[i];
        const char *note =
            spool->live && !request->is_snapshot
                ? "a child process was still running; when it ends, it gets a file of its own"
                : NULL;
        partition->processes[i].parent = spool->parent;
        status = rs_team_check_time(&partition->team);
        if (spool->path && status == RS_OK)
            status = rs_scan_spool(spool->path, note, &partition->catalog,
                                   &partition->processes[i].scan);
    }
    return rs_team_agree(&partition->team, status);
}

static rs_status name_frames(struct writing *writing) {
    return rs_frames_name(&writing->partition);
}

static rs_status number_definitions(struct writing *writing) {
    return rs_partition_number(&writing->partition);
}

static rs_status align_clocks(struct writing *writing) {
    return rs_partition_align(&writing->partition);
}

/* On a full disk MPI-IO reports success or hangs, so room is made sure of first. Nothing is begun
 * that the fastest writer could not end in time. */
static rs_status reserve_file(struct writing *writing) {
    const struct rs_write_request *request = writing->request;
    const struct rs_team *team = &writing->partition.team;
    int64_t bytes = 0;
    struct stat facts;
    for (size_t i = 0; i < request->spool_count; i++)
        if (request->spools[i].path && stat(request->spools[i].path, &facts) == 0)
            bytes += RS_MIN(facts.st_size, RS_MAX(facts.st_blocks * 512, facts.st_size / 8));
    int64_t end_ns = rs_clock_ns(CLOCK_MONOTONIC) + bytes * LEAST_NS_PER_BYTE;
    if (rs_team_agree(team, team->deadline_ns && end_ns > team->deadline_ns
                                ? rs_fail(RS_OUT_OF_TIME)
                                : RS_OK) != RS_OK)
        return RS_FAILED;
    rs_team_reduce(team, &bytes, 1, MPI_SUM);
    char *path = team->rank == 0 ? rs_temporary_create(request, bytes) : NULL;
    writing->temporary =
        (rs_bytes){(unsigned char *)path, path ? strlen(path) + 1 : 0, path ? strlen(path) + 1 : 0};
    if (rs_team_agree(team, path || team->rank ? RS_OK : RS_FAILED) != RS_OK ||
        rs_team_broadcast(team, &writing->temporary) != RS_OK)
        return RS_FAILED;
    return team->size > 1 ? rs_mpi_io_check(team, path_of(writing)) : RS_OK;
}

static rs_status next_spooled_rows(void *cursor, const int64_t **rows, int64_t *count) {
    rs_status status = rs_cursor_next(cursor, rows);
    *count = status == RS_OK && *rows ? 1 + rs_cursor_take_following(cursor, *count - 1) : 0;
    return status;
}

struct clock_rows {
    const struct rs_process *process;
    size_t given;
    int64_t row[rs_clock_columns];
};

static rs_status next_clock_row(void *state, const int64_t **row, int64_t *count) {
    struct clock_rows *rows = state;
    for (; rows->given == rows->process->clock_rows.count; rows->given = 0)
        rows->process++;
    rs_record_unpack(&rs_tables[rs_table_clock], &rows->process->clock_rows.items[rows->given++],
                     sizeof(struct rs_clock_record), 0, rows->row);
    *row = rows->row;
    *count = 1;
    return RS_OK;
}

static rs_status write_process_table(const struct rs_partition *partition, hid_t file,
                                     struct rs_portion_of_table *portion) {
    if (portion->table == rs_table_clock) {
        struct clock_rows rows = {.process = partition->processes};
        return rs_columns_write(&partition->team, file,
                                (struct rs_row_source){next_clock_row, &rows}, portion);
    }
    struct rs_cursor cursor;
    rs_cursor_open(partition, portion->table, &cursor);
    rs_status status = rs_columns_write(
        &partition->team, file, (struct rs_row_source){next_spooled_rows, &cursor}, portion);
    rs_cursor_close(&cursor);
    return status;
}

static void place_portions(struct writing *writing) {
    const struct rs_partition *partition = &writing->partition;
    int64_t counts[RS_TABLE_COUNT] = {0}, firsts[RS_TABLE_COUNT], totals[RS_TABLE_COUNT];
    for (size_t i = 0; i < partition->count; i++) {
        struct rs_process_summary summary = rs_partition_summarise(partition, i);
        for (size_t table = 0; table < RS_TABLE_COUNT; table++)
            counts[table] += summary.rows[table];
    }
    memcpy(firsts, counts, sizeof counts);
    memcpy(totals, counts, sizeof counts);
    rs_team_sum_before(&partition->team, firsts, RS_TABLE_COUNT);
    rs_team_reduce(&partition->team, totals, RS_TABLE_COUNT, MPI_SUM);
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT; table++)
        writing->portions[table] = (struct rs_portion_of_table){
            .table = table, .first = firsts[table], .count = counts[table], .total = totals[table]};
}

static rs_status write_events(struct writing *writing) {
    const struct rs_team *team = &writing->partition.team;
    place_portions(writing);
    hid_t access = rs_hdf5_access();
    H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);
    if (team->size > 1) {
        MPI_Info hints = rs_mpi_io_hints();
        H5Pset_fapl_mpio(access, team->comm, hints);
        MPI_Info_free(&hints);
    }
    /* Each column has an index of its chunks, and the usual node would take 2 KB. */
    hid_t creation = H5Pcreate(H5P_FILE_CREATE);
    H5Pset_istore_k(creation, 6);
    hid_t file = H5Fcreate(path_of(writing), H5F_ACC_TRUNC, creation, access);
    struct rs_team untimed = *team; /* a file that all have opened must be closed */
    untimed.deadline_ns = 0;
    rs_status status = rs_team_agree(&untimed, rs_hdf5_check(file));
    rs_hdf5_release(creation);
    rs_hdf5_release(access);
    if (status != RS_OK)
        return RS_FAILED; /* closing is collective, and not every writer has it open */
    for (size_t table = 0; table < RS_TABLE_COUNT && status == RS_OK; table++)
        if (rs_tables[table].layout == RS_LAYOUT_PROCESS)
            status = write_process_table(&writing->partition, file, &writing->portions[table]);
    return rs_team_agree(team, rs_hdf5_close(file, status));
}

static rs_status write_job_tables(struct writing *writing) {
    return rs_job_tables_write(path_of(writing), &writing->partition, writing->request,
                               writing->portions);
}

static rs_status verify_and_add_overview(struct writing *writing) {
    const struct rs_team *team = &writing->partition.team;
    struct rs_overview overview = {0};
    rs_status status =
        rs_read_back(path_of(writing), &writing->partition, writing->portions, &overview);
    if (status == RS_OK && team->rank == 0)
        status = rs_vtk_write(path_of(writing), false, &overview);
    rs_overview_free(&overview);
    return rs_team_agree(team, status);
}

/* Once the file has its name, it is too late to fail for lack of time. */
static rs_status publish(struct writing *writing) {
    rs_status status = RS_OK;
    if (writing->partition.team.rank == 0)
        status = rs_temporary_publish(writing->request, path_of(writing),
                                      writing->partition.start_unix_ns, writing->written);
    return rs_team_agree(&writing->request->team, status);
}

rs_status rs_write_file(const struct rs_write_request *request, char **written) {
    /* Each step ends with all writers agreed on whether it failed. */
    static rs_status (*const steps[])(struct writing *) = {
        reserve_file, scan_spools,  name_frames,      number_definitions,
        align_clocks, write_events, write_job_tables, verify_and_add_overview,
        publish};
    struct writing writing = {
        .request = request, .partition.team = request->team, .written = written};
    writing.partition.team.deadline_ns = request->deadline_ns;
    rs_status status = RS_OK;
    for (size_t i = 0; i < RS_COUNT_OF(steps) && status == RS_OK; i++)
        status = steps[i](&writing);
    if (status != RS_OK && request->team.rank == 0 && path_of(&writing) &&
        !rs_timed_call_is_overdue())
        unlink(path_of(&writing));
    rs_vector_free(&writing.temporary);
    rs_partition_free(&writing.partition);
    return status == RS_OK ? RS_OK : rs_fail("cannot write %s: %s", request->output, rs_failure());
}
