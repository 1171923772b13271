/* An archive that rankscope wrote: takes every row back as it was. See export/otf2/conventions.h.
 */
#include "analysis/import/otf2/archive.h"
#include "analysis/support/allocation.h"
#include "analysis/support/progress.h"

/* Which column an attribute is. The members of metrics have the same numbers. */
struct column {
    enum rs_table_id table;
    size_t number;
};

struct reading {
    struct rs_otf2_source *source;
    RS_DEFINITIONS(struct column) columns;
    RS_VECTOR(int64_t) job[RS_TABLE_COUNT]; /* row after row */

    struct rs_imported_process *process;
    struct rs_map numbers; /* by role and row of the job's table: that in the spool, plus 2 */
    int32_t sites, comms, memberships;
};

static void find_columns(struct reading *reading) {
    const struct rs_otf2_source *source = reading->source;
    for (size_t id = 0; id < source->attributes.count; id++) {
        const OTF2_StringRef *name = RS_DEFINED(&source->attributes, id);
        const char *text = name ? rs_otf2_text(source, *name) : "", *slash = strchrnul(text, '/');
        for (enum rs_table_id table = 0; *slash && table < RS_TABLE_COUNT; table++) {
            if (strncmp(text, rs_tables[table].name, (size_t)(slash - text)) != 0 ||
                rs_tables[table].name[slash - text])
                continue;
            for (size_t i = 0; i < rs_tables[table].column_count; i++)
                if (strcmp(slash + 1, rs_tables[table].columns[i].name) == 0)
                    RS_ITEM_AT(&reading->columns.numbers, rs_otf2_key(id), &reading->columns,
                               (struct column){table, i});
        }
    }
}

/* NULL past the table's end. */
static const int64_t *job_row(const struct reading *reading, enum rs_table_id table, int64_t row) {
    size_t width = rs_tables[table].column_count;
    return (size_t)row < reading->job[table].count / width
               ? reading->job[table].items + (size_t)row * width
               : NULL;
}

static int32_t string_of(struct reading *reading, int64_t number) {
    return rs_spool_string(&reading->process->spool,
                           rs_otf2_text(reading->source, (OTF2_StringRef)number));
}

/* The place of a rank in a communicator, or -1. */
static int32_t place_in(const struct reading *reading, const int64_t *comm, int64_t rank) {
    for (int32_t place = 0; comm && rank >= 0 && place < comm[rs_communicators_size]; place++) {
        const int64_t *member =
            job_row(reading, rs_table_members, comm[rs_communicators_first_member] + place);
        if (!member || *member == rank)
            return member ? place : -1;
    }
    return -1;
}

static int32_t define_communicator(struct reading *reading, int64_t row, bool is_nccl) {
    const int64_t *comm = job_row(reading, rs_table_communicators, row);
    int32_t size = (int32_t)comm[rs_communicators_size],
            remote = (int32_t)comm[rs_communicators_remote_size];
    const int64_t *members =
        job_row(reading, rs_table_members, comm[rs_communicators_first_member]);
    int32_t place = place_in(reading, comm, reading->process->rank),
            kind = string_of(reading, comm[rs_communicators_kind]);
    size_t count = (size_t)size + (size_t)remote;
    if (size < 1 || remote < 0 || !members || (is_nccl && (place < 0 || remote)) ||
        !job_row(reading, rs_table_members,
                 comm[rs_communicators_first_member] + (int64_t)count - 1))
        return -1;
    int32_t *ranks = RS_NEW(int32_t, count);
    for (size_t i = 0; i < count; i++)
        ranks[i] = (int32_t)members[i];
    struct rs_membership_record nccl = {reading->memberships, kind, size, place, (uint64_t)row};
    struct rs_communicator_definition mpi = {kind, size, remote, .identity = (uint64_t)row};
    if (is_nccl)
        rs_spool_define(&reading->process->spool, RS_RECORD_MEMBERSHIP, &nccl, sizeof nccl, ranks,
                        count);
    else
        rs_spool_define(&reading->process->spool, RS_RECORD_COMMUNICATOR, &mpi, sizeof mpi, ranks,
                        count);
    free(ranks);
    return is_nccl ? reading->memberships++ : reading->comms++;
}

/* Callers come before their frames. */
static int32_t define_frame(struct reading *reading, int64_t row) {
    RS_VECTOR(const int64_t *) chain = {0};
    for (const int64_t *frame; (frame = job_row(reading, rs_table_frames, row));
         row = frame[rs_frames_caller] < row ? frame[rs_frames_caller] : -1)
        RS_PUSH(&chain, frame);
    int32_t number = -1;
    for (size_t i = chain.count; i-- > 0;) {
        const int64_t *frame = chain.items[i];
        struct rs_frame_record record = {
            .caller = number, .kind = RS_FRAME_NAMED, .address = frame[rs_frames_line]};
        record.name = string_of(reading, frame[rs_frames_function]);
        record.path = string_of(reading, frame[rs_frames_file]);
        record.function = string_of(reading, frame[rs_frames_module]);
        number = rs_spool_frame(&reading->process->spool, record);
    }
    rs_vector_free(&chain);
    return number;
}

static int32_t define(struct reading *reading, enum rs_table_id table, int64_t number,
                      bool is_nccl) {
    if (table == rs_table_communicators)
        return define_communicator(reading, number, is_nccl);
    if (table == rs_table_frames)
        return define_frame(reading, number);
    int64_t row[RS_MOST_COLUMNS];
    union {
        struct rs_gpus_record gpu;
        struct rs_sites_record site;
    } record;
    for (size_t i = 0; i < rs_tables[table].column_count; i++) {
        row[i] = job_row(reading, table, number)[i];
        row[i] = rs_tables[table].columns[i].role == RS_ROLE_STRING ? string_of(reading, row[i])
                                                                    : row[i];
    }
    size_t size = rs_record_pack(&rs_tables[table], row, &record);
    if (table == rs_table_gpus)
        return rs_import_gpu(reading->process, number, record.gpu);
    rs_spool_define(&reading->process->spool, table, &record, size, NULL, 0);
    return reading->sites < INT16_MAX ? reading->sites++ : -1;
}

static int64_t translate(struct reading *reading, enum rs_role role, int64_t value, bool is_nccl) {
    enum rs_table_id table = role == RS_ROLE_COMM    ? rs_table_communicators
                             : role == RS_ROLE_GPU   ? rs_table_gpus
                             : role == RS_ROLE_SITE  ? rs_table_sites
                             : role == RS_ROLE_FRAME ? rs_table_frames
                                                     : RS_TABLE_COUNT;
    if (table == RS_TABLE_COUNT)
        return role == RS_ROLE_STRING ? string_of(reading, value)
               : role == RS_ROLE_TIME ? value + RS_OTF2_EPOCH_NS
                                      : value;
    if (!job_row(reading, table, value))
        return -1;
    union rs_word *known = rs_map_at(&reading->numbers, rs_map_key32(value) << 8 | table << 1 |
                                                            (is_nccl && role == RS_ROLE_COMM));
    if (!known->number)
        known->number = (uint64_t)((int64_t)define(reading, table, value, is_nccl) + 2);
    return (int64_t)known->number - 2;
}

static void take_row(struct reading *reading, enum rs_table_id id, int64_t *row) {
    const struct rs_table *table = &rs_tables[id];
    if (!reading->process && table->layout == RS_LAYOUT_JOB)
        for (size_t i = 0; i < table->column_count; i++)
            RS_PUSH(&reading->job[id], row[i]);
    if (!reading->process || table->layout == RS_LAYOUT_JOB || id == rs_table_clock)
        return;
    if (id == rs_table_nccl)
        row[rs_nccl_peer] =
            place_in(reading, job_row(reading, rs_table_communicators, row[rs_nccl_comm]),
                     row[rs_nccl_peer]);
    for (size_t i = 0; i < table->column_count; i++)
        row[i] = translate(reading, table->columns[i].role, row[i], id == rs_table_nccl);
    int64_t record[RS_MOST_COLUMNS];
    rs_spool_row(&reading->process->spool, id, record, rs_record_pack(table, row, record));
}

static OTF2_CallbackCode on_enter(RS_OTF2_EVENT, RS_UNUSED OTF2_RegionRef region) {
    struct reading *reading = context;
    enum rs_table_id table = RS_TABLE_COUNT;
    int64_t row[RS_MOST_COLUMNS];
    OTF2_AttributeRef id;
    OTF2_Type type;
    OTF2_AttributeValue value;
    while (OTF2_AttributeList_GetNumberOfElements(attributes) &&
           OTF2_AttributeList_PopAttribute(attributes, &id, &type, &value) == OTF2_SUCCESS) {
        const struct column *column = RS_DEFINED(&reading->columns, id);
        if (column && table == RS_TABLE_COUNT) {
            table = column->table;
            rs_record_unpack(&rs_tables[table], NULL, 0, 0, row);
            row[RS_COLUMN_START] = (int64_t)tick;
        }
        if (column && column->table == table)
            row[column->number] = type == OTF2_TYPE_STRING ? value.stringRef : value.int64;
    }
    if (table < RS_TABLE_COUNT)
        take_row(reading, table, row);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_metric(RS_OTF2_EVENT, OTF2_MetricRef metric, uint8_t count,
                                   RS_UNUSED const OTF2_Type *types,
                                   const OTF2_MetricValue *values) {
    struct reading *reading = context;
    const OTF2_MetricMemberRef *first = RS_DEFINED(&reading->source->metrics, metric);
    const struct column *column = first ? RS_DEFINED(&reading->columns, *first) : NULL;
    if (!column)
        return OTF2_CALLBACK_SUCCESS;
    int64_t row[RS_MOST_COLUMNS];
    rs_record_unpack(&rs_tables[column->table], NULL, 0, 0, row);
    for (size_t i = 0; i < RS_MIN(count, rs_tables[column->table].column_count); i++)
        row[i] = values[i].signed_int;
    take_row(reading, column->table, row);
    return OTF2_CALLBACK_SUCCESS;
}

static void begin_process(struct reading *reading, const int64_t *row, size_t number) {
    struct rs_otf2_source *source = reading->source;
    struct rs_imported_process *process = reading->process = rs_otf2_add_process(source);
    bool has_bound = row[rs_processes_clock_error] >= 0;
    process->rank = (int32_t)(row[rs_processes_rank] & RS_COUNTER_MASK);
    process->is_child = row[rs_processes_parent] >= 0;
    process->order = (int64_t)number;
    process->is_cut_short = row[rs_processes_coverage] == RS_COVERAGE_CUT_SHORT;
    process->spool.last_cpu_use = (int32_t)row[rs_processes_last_cpu_use];
    process->identity = (struct rs_identity_record){
        has_bound, .pid = (int32_t)row[rs_processes_pid],
        .local_rank = (int32_t)row[rs_processes_local_rank],
        .application = (int32_t)row[rs_processes_application],
        .clock_error_ns = (int32_t)RS_MIN(RS_MAX(row[rs_processes_clock_error], 0), INT32_MAX)};
    process->identity.host = string_of(reading, row[rs_processes_host]);
    process->identity.command = string_of(reading, row[rs_processes_command]);
    for (size_t i = 0; source->job->processes.count == 1 && i < source->properties.count; i++)
        rs_spool_attribute(&process->spool, rs_otf2_text(source, source->properties.items[i].name),
                           rs_otf2_text(source, source->properties.items[i].value));
    rs_map_free(&reading->numbers);
    reading->sites = reading->comms = reading->memberships = 0;
}

static rs_status read_processes(struct reading *reading, const OTF2_EvtReaderCallbacks *callbacks) {
    struct rs_otf2_source *source = reading->source;
    rs_status status = RS_OK;
    RS_VECTOR_EACH (location, &source->locations)
        if (!location->process && location->type == OTF2_LOCATION_TYPE_METRIC && status == RS_OK)
            status = rs_otf2_read_events(source, location, callbacks, reading);
    for (size_t first = 0, count; first < source->locations.count && status == RS_OK;
         first += count) {
        const struct rs_event_location *locations = &source->locations.items[first];
        const int64_t *row = job_row(reading, rs_table_processes, locations->process);
        count = rs_otf2_count_of_process(source, first);
        rs_progress("reading", first, source->locations.count);
        if (!row || row[rs_processes_coverage] == RS_COVERAGE_NONE)
            continue;
        begin_process(reading, row, locations->process);
        for (size_t i = 0; i < count && status == RS_OK; i++)
            status = rs_otf2_read_events(source, &locations[i], callbacks, reading);
        reading->process->spool.time = (struct rs_span){0, 0};
        rs_spool_cover(&reading->process->spool,
                       (struct rs_span){row[rs_processes_first_time] + RS_OTF2_EPOCH_NS,
                                        row[rs_processes_last_time] + RS_OTF2_EPOCH_NS});
        rs_import_rest(reading->process);
    }
    return status;
}

rs_status rs_otf2_read_own_rows(struct rs_otf2_source *source) {
    struct reading reading = {.source = source};
    source->job->is_whole = true;
    find_columns(&reading);
    OTF2_EvtReaderCallbacks *callbacks = rs_non_null(OTF2_EvtReaderCallbacks_New());
    OTF2_EvtReaderCallbacks_SetEnterCallback(callbacks, on_enter);
    OTF2_EvtReaderCallbacks_SetMetricCallback(callbacks, on_metric);
    rs_status status = read_processes(&reading, callbacks);
    OTF2_EvtReaderCallbacks_Delete(callbacks);
    for (size_t i = 0; i < RS_TABLE_COUNT; i++)
        rs_vector_free(&reading.job[i]);
    rs_vector_free(&reading.columns);
    rs_map_free(&reading.columns.numbers);
    rs_map_free(&reading.numbers);
    return status;
}
