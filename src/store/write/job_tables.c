#include "store/write/job_tables.h"

#include "store/write/definitions.h"

struct rs_process_summary rs_partition_summarise(const struct rs_partition *partition,
                                                 size_t index) {
    const struct rs_process *process = &partition->processes[index];
    const struct rs_scan *scan = &process->scan;
    struct rs_process_summary summary;
    int64_t *row = summary.row;
    rs_record_unpack(&rs_tables[rs_table_processes], NULL, 0, 0, row);
    row[rs_processes_rank] = rs_partition_rank(partition, index);
    row[rs_processes_parent] = process->parent;
    if (scan->coverage != RS_COVERAGE_NONE) {
        row[rs_processes_host] =
            rs_partition_number_of(partition, scan, RS_DEFINE_STRING, scan->identity.host);
        row[rs_processes_command] =
            rs_partition_number_of(partition, scan, RS_DEFINE_STRING, scan->identity.command);
        row[rs_processes_last_cpu_use] = scan->last_cpu_use;
        row[rs_processes_pid] = scan->identity.pid;
        row[rs_processes_local_rank] = scan->identity.local_rank;
        row[rs_processes_application] = scan->identity.application;
        row[rs_processes_coverage] = scan->coverage;
        row[rs_processes_first_time] = rs_partition_time(partition, process, scan->first_ticks);
        row[rs_processes_last_time] = rs_partition_time(partition, process, scan->last_ticks);
        row[rs_processes_clock_error] = process->clock_error_ns;
        row[rs_processes_dropped] = scan->dropped;
        row[rs_processes_invalid] = scan->invalid;
    }
    memcpy(summary.rows, scan->rows, sizeof summary.rows);
    summary.rows[rs_table_clock] = (int64_t)process->clock_rows.count;
    return summary;
}

static rs_status next_process(void *state, const int64_t **row, int64_t *count) {
    const struct rs_process_summary **next = state;
    *row = (*next)++->row;
    *count = 1;
    return RS_OK;
}

static rs_status write_processes(hid_t file, int64_t count,
                                 const struct rs_process_summary *summaries,
                                 struct rs_portion_of_table *portion) {
    struct rs_team alone = rs_team_of(MPI_COMM_NULL);
    *portion =
        (struct rs_portion_of_table){.table = rs_table_processes, .count = count, .total = count};
    return rs_columns_write(&alone, file, (struct rs_row_source){next_process, &summaries},
                            portion);
}

static rs_status describe(hid_t place, const char *name, const char *unit,
                          const char *description) {
    hid_t object = H5Oopen(place, name, H5P_DEFAULT);
    bool ok = rs_hdf5_check(object) == RS_OK &&
              (!unit || rs_hdf5_set_text(object, "unit", unit) == RS_OK) &&
              rs_hdf5_set_text(object, "description", description) == RS_OK;
    rs_hdf5_release(object);
    return ok ? RS_OK : RS_FAILED;
}

static rs_status write_whole(hid_t place, const char *name, hid_t type, hsize_t count,
                             const void *values, const char *description) {
    hid_t space = H5Screate_simple(1, &count, NULL);
    hid_t dataset = H5Dcreate2(place, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    rs_status status = rs_hdf5_check(
        dataset < 0 ? dataset : H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    rs_hdf5_release(dataset);
    rs_hdf5_release(space);
    return status == RS_OK ? describe(place, name, "", description) : RS_FAILED;
}

static rs_status write_offsets(hid_t group, enum rs_table_id table, size_t count,
                               const struct rs_process_summary *summaries) {
    int64_t *offsets = rs_allocate(count + 1, sizeof *offsets);
    if (!offsets)
        return RS_FAILED;
    for (size_t i = 0; i < count; i++)
        offsets[i + 1] = offsets[i] + summaries[i].rows[table];
    rs_status status = write_whole(group, "offsets", H5T_NATIVE_INT64, count + 1, offsets,
                                   "rows offsets[p] to offsets[p + 1] belong to process p");
    free(offsets);
    return status;
}

static rs_status finish_table(hid_t file, enum rs_table_id id, size_t process_count,
                              const struct rs_process_summary *summaries) {
    const struct rs_table *table = &rs_tables[id];
    rs_status status = describe(file, table->name, NULL, table->description);
    hid_t group = H5Gopen2(file, table->name, H5P_DEFAULT);
    for (size_t i = 0; i < table->column_count && status == RS_OK; i++) {
        const struct rs_column *column = &table->columns[i];
        status = describe(group, column->name,
                          column->role == RS_ROLE_STRING ? "index in /strings" : column->unit,
                          column->description);
    }
    if (status == RS_OK && table->layout == RS_LAYOUT_PROCESS)
        status = write_offsets(group, id, process_count, summaries);
    rs_hdf5_release(group);
    return status;
}

static rs_status write_attributes(hid_t file, const struct rs_partition *partition,
                                  const struct rs_process_summary *summaries,
                                  const struct rs_write_request *request) {
    bool complete = !request->is_snapshot;
    for (int64_t rank = 0; rank < partition->job_processes; rank++)
        complete &= summaries[rank].row[rs_processes_coverage] == RS_COVERAGE_WHOLE;
    bool ok = rs_hdf5_set_number(file, "format_version", RS_FORMAT_VERSION) == RS_OK &&
              rs_hdf5_set_number(file, "complete", complete) == RS_OK &&
              rs_hdf5_set_number(file, "start_unix_ns", partition->start_unix_ns) == RS_OK &&
              rs_hdf5_set_text(file, "writer", request->writer) == RS_OK &&
              (!request->is_snapshot || rs_hdf5_set_number(file, "snapshot", 1) == RS_OK) &&
              (!request->ranks_from ||
               rs_hdf5_set_text(file, RS_RANKS_FROM_ATTRIBUTE, request->ranks_from) == RS_OK) &&
              rs_hdf5_set_text(file, "job_id", request->job) == RS_OK &&
              rs_hdf5_set_text(file, "hdf5_version", H5_VERSION) == RS_OK;
    return ok ? RS_OK : RS_FAILED;
}

static rs_status finish_file(hid_t file, const struct rs_partition *partition,
                             const struct rs_process_summary *summaries,
                             const struct rs_write_request *request) {
    rs_status status =
        describe(file, "strings", "", "the text of every name column; entry 0 is empty");
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT && status == RS_OK; table++)
        status = finish_table(file, table, (size_t)partition->job_processes, summaries);
    return status == RS_OK ? write_attributes(file, partition, summaries, request) : RS_FAILED;
}

static rs_status gather_summaries(const struct rs_partition *partition, rs_bytes *all) {
    struct rs_process_summary *own = rs_allocate(partition->count, sizeof *own);
    for (size_t i = 0; own && i < partition->count; i++)
        own[i] = rs_partition_summarise(partition, i);
    rs_status status = rs_team_agree(&partition->team, own ? RS_OK : RS_FAILED);
    if (status == RS_OK)
        status = rs_team_gather(&partition->team, own, partition->count * sizeof *own, all);
    free(own);
    return status;
}

rs_status rs_job_tables_write(const char *path, const struct rs_partition *partition,
                              const struct rs_write_request *request,
                              struct rs_portion_of_table portions[RS_TABLE_COUNT]) {
    int64_t added_bytes = rs_definitions_size(partition);
    rs_team_reduce(&partition->team, &added_bytes, 1, MPI_SUM);
    rs_bytes all = {0};
    rs_status status = gather_summaries(partition, &all);
    const struct rs_process_summary *summaries = (const struct rs_process_summary *)all.items;
    bool writes = partition->team.rank == 0;
    hid_t file = -1;
    if (status == RS_OK && writes)
        status = rs_hdf5_open_to_add(path, added_bytes, &file);
    if (status == RS_OK && writes)
        status = write_processes(file, partition->job_processes, summaries,
                                 &portions[rs_table_processes]);
    status = rs_definitions_write(partition, file, status, portions);
    if (status == RS_OK && writes)
        status = finish_file(file, partition, summaries, request);
    rs_vector_free(&all);
    return rs_team_agree(&partition->team, rs_hdf5_close(file, status));
}
