#include "store/writer.h"

#include "base/path.h"
#include "base/text.h"
#include "store/align.h"
#include "store/cursor.h"
#include "store/job_tables.h"
#include "store/numbering.h"
#include "store/publish.h"
#include "store/vtk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct writing {
    const struct rs_write_order *order;
    struct rs_share share;
    char *temporary, **written;
    int temporary_file; /* on writer 0 */
    struct rs_portion_of_table portions[RS_TABLE_COUNT];
};

static rs_status scan_spools(struct writing *writing) {
    const struct rs_write_order *order = writing->order;
    struct rs_share *share = &writing->share;
    share->first_process = share->job_processes = (int64_t)order->spool_count;
    rs_team_sum_before(&share->team, &share->first_process, 1);
    rs_team_reduce(&share->team, &share->job_processes, 1, MPI_SUM);
    share->processes = rs_allocate(order->spool_count, sizeof *share->processes);
    share->count = share->processes ? order->spool_count : 0;
    rs_status status = share->processes ? RS_OK : RS_FAILED;
    for (size_t i = 0; i < share->count && status == RS_OK; i++) {
        const struct rs_spool_source *spool = &order->spools[i];
        const char *note =
            spool->live && !order->is_snapshot
                ? "a child process was still running; when it ends, it gets a file of its own"
                : NULL;
        share->processes[i].parent = spool->parent;
        if (spool->path)
            status = rs_scan_spool(spool->path, note, &share->catalog, &share->processes[i].scan);
    }
    return rs_team_agree(&share->team, status);
}

static rs_status number_definitions(struct writing *writing) {
    return rs_share_number(&writing->share);
}

static rs_status align_clocks(struct writing *writing) {
    return rs_share_align(&writing->share);
}

/* On a full disk MPI-IO reports success or hangs, so room is made sure of first. Writer 0 makes
 * the file and all must see it, which fails cleanly where the folder is not shared. */
static rs_status reserve_file(struct writing *writing) {
    const struct rs_share *share = &writing->share;
    int64_t bytes = 0;
    for (size_t i = 0; i < share->count; i++)
        bytes += share->processes[i].scan.bytes;
    rs_team_reduce(&share->team, &bytes, 1, MPI_SUM);
    /* Named by the job, so that `recover` takes over what a killed writer has left. */
    char *target = rs_path_target(writing->order->output);
    writing->temporary =
        target ? rs_text_format("%s.%s.partial", target, writing->order->job) : NULL;
    free(target);
    rs_status status = writing->temporary ? RS_OK : RS_FAILED;
    if (status == RS_OK && share->team.rank == 0 &&
        (rs_path_check_output(writing->order->output) != RS_OK ||
         (writing->temporary_file = rs_temporary_create(writing->temporary, bytes)) < 0))
        status = RS_FAILED;
    if (rs_team_agree(&share->team, status) != RS_OK)
        return RS_FAILED;
    int file = open(writing->temporary, O_RDWR | O_CLOEXEC);
    if (file < 0)
        status = rs_fail("rank %d cannot open it (%s); its folder must be shared by all nodes",
                         share->team.rank, strerror(errno));
    else
        close(file);
    return rs_team_agree(&share->team, status);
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

static rs_status write_process_table(const struct rs_share *share, hid_t file,
                                     struct rs_portion_of_table *portion) {
    if (portion->table == rs_table_clock) {
        struct clock_rows rows = {.process = share->processes};
        return rs_columns_write(&share->team, file, (struct rs_row_source){next_clock_row, &rows},
                                portion);
    }
    struct rs_cursor cursor;
    rs_cursor_open(share, portion->table, &cursor);
    rs_status status = rs_columns_write(
        &share->team, file, (struct rs_row_source){next_spooled_rows, &cursor}, portion);
    rs_cursor_close(&cursor);
    return status;
}

static void place_portions(struct writing *writing) {
    const struct rs_share *share = &writing->share;
    int64_t counts[RS_TABLE_COUNT] = {0}, firsts[RS_TABLE_COUNT], totals[RS_TABLE_COUNT];
    for (size_t i = 0; i < share->count; i++) {
        struct rs_process_summary summary = rs_share_summarise(share, i);
        for (size_t table = 0; table < RS_TABLE_COUNT; table++)
            counts[table] += summary.rows[table];
    }
    memcpy(firsts, counts, sizeof counts);
    memcpy(totals, counts, sizeof counts);
    rs_team_sum_before(&share->team, firsts, RS_TABLE_COUNT);
    rs_team_reduce(&share->team, totals, RS_TABLE_COUNT, MPI_SUM);
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT; table++)
        writing->portions[table] = (struct rs_portion_of_table){
            .table = table, .first = firsts[table], .count = counts[table], .total = totals[table]};
}

static rs_status write_events(struct writing *writing) {
    const struct rs_team *team = &writing->share.team;
    place_portions(writing);
    hid_t access = rs_hdf5_access();
    H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);
    if (team->size > 1)
        H5Pset_fapl_mpio(access, team->comm, MPI_INFO_NULL);
    /* Each column has an index of its chunks, and the usual node would take 2 KB. */
    hid_t creation = H5Pcreate(H5P_FILE_CREATE);
    H5Pset_istore_k(creation, 6);
    hid_t file = H5Fcreate(writing->temporary, H5F_ACC_TRUNC, creation, access);
    rs_status status = rs_team_agree(team, rs_hdf5_check(file));
    rs_hdf5_release(creation);
    rs_hdf5_release(access);
    if (status != RS_OK)
        return RS_FAILED; /* closing is collective, and not every writer has it open */
    for (size_t table = 0; table < RS_TABLE_COUNT && status == RS_OK; table++)
        if (rs_tables[table].layout == RS_LAYOUT_PROCESS)
            status = write_process_table(&writing->share, file, &writing->portions[table]);
    return rs_team_agree(team, rs_hdf5_close(file, status));
}

static rs_status write_job_tables(struct writing *writing) {
    const struct rs_share *share = &writing->share;
    struct rs_process_summary *own = rs_allocate(share->count, sizeof *own);
    for (size_t i = 0; own && i < share->count; i++)
        own[i] = rs_share_summarise(share, i);
    rs_bytes all = {0};
    rs_status status = rs_team_agree(&share->team, own ? RS_OK : RS_FAILED);
    if (status == RS_OK)
        status = rs_team_gather(&share->team, own, share->count * sizeof *own, &all);
    if (status == RS_OK && share->team.rank == 0) {
        hid_t file;
        status = rs_hdf5_open(writing->temporary, H5F_ACC_RDWR, &file);
        if (status == RS_OK)
            status = rs_job_tables_write(file, share, (const struct rs_process_summary *)all.items,
                                         writing->order, writing->portions);
        status = rs_hdf5_close(file, status);
    }
    rs_vector_free(&all);
    free(own);
    return rs_team_agree(&share->team, status);
}

static rs_status verify(const struct writing *writing, const uint32_t columns[RS_TABLE_COUNT]) {
    hid_t file;
    rs_status status = rs_hdf5_open(writing->temporary, H5F_ACC_RDONLY, &file);
    for (size_t table = 0; table < RS_TABLE_COUNT && status == RS_OK; table++)
        status = rs_columns_verify(file, &writing->portions[table], columns[table]);
    return rs_team_agree(&writing->share.team, rs_hdf5_close(file, status));
}

/* All but the columns that the overview is about to read. */
static rs_status read_back(struct writing *writing) {
    uint32_t columns[RS_TABLE_COUNT];
    for (size_t table = 0; table < RS_TABLE_COUNT; table++)
        columns[table] = ~rs_overview_columns[table];
    return verify(writing, columns);
}

/* Where the overview has not read exactly what this writer wrote, as with others' children. */
static rs_status read_back_rest(const struct writing *writing, uint64_t sums[][RS_MOST_COLUMNS]) {
    uint32_t columns[RS_TABLE_COUNT];
    for (size_t table = 0; table < RS_TABLE_COUNT; table++) {
        columns[table] = rs_overview_columns[table];
        for (size_t i = 0; i < RS_MOST_COLUMNS; i++)
            if (sums[table][i] == writing->portions[table].checksums[i])
                columns[table] &= ~RS_BIT(i);
    }
    return verify(writing, columns);
}

/* Made from the file, since it needs all tables side by side. Opening that also proves the strings
 * and the offsets. */
static rs_status add_overview(struct writing *writing) {
    const struct rs_team *team = &writing->share.team;
    struct rs_trace trace;
    struct rs_overview overview = {0};
    uint64_t sums[RS_TABLE_COUNT][RS_MOST_COLUMNS] = {{0}};
    rs_status status = rs_team_agree(team, rs_trace_open(writing->temporary, &trace));
    trace.sums = sums;
    if (status == RS_OK)
        status = rs_overview_build(team, &trace, NULL, rs_trace_extent(&trace),
                                   rs_overview_usual_bins(&trace), &overview);
    rs_trace_close(&trace);
    /* After a failure too, since it names the likely cause. Then nobody has the file open. */
    status = read_back_rest(writing, sums) == RS_OK ? rs_team_agree(team, status) : RS_FAILED;
    if (status == RS_OK && team->rank == 0)
        status = rs_vtk_write(writing->temporary, false, &overview);
    rs_overview_free(&overview);
    return rs_team_agree(team, status);
}

static rs_status publish(struct writing *writing) {
    rs_status status = RS_OK;
    if (writing->share.team.rank == 0)
        status = rs_temporary_publish(writing->order, writing->temporary, writing->temporary_file,
                                      writing->share.start_unix_ns, writing->written);
    return rs_team_agree(&writing->share.team, status);
}

rs_status rs_write_file(const struct rs_write_order *order, char **written) {
    /* Each step ends with all writers agreed on whether it failed. */
    static rs_status (*const steps[])(struct writing *) = {
        scan_spools,      number_definitions, align_clocks, reserve_file, write_events,
        write_job_tables, read_back,          add_overview, publish};
    struct writing writing = {
        .order = order, .share.team = order->team, .written = written, .temporary_file = -1};
    rs_status status = RS_OK;
    for (size_t i = 0; i < RS_COUNT_OF(steps) && status == RS_OK; i++)
        status = steps[i](&writing);
    if (status != RS_OK && writing.temporary_file >= 0)
        unlink(writing.temporary);
    if (writing.temporary_file >= 0)
        close(writing.temporary_file);
    free(writing.temporary);
    rs_share_free(&writing.share);
    return status == RS_OK ? RS_OK : rs_fail("cannot write %s: %s", order->output, rs_failure());
}
