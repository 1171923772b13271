/* The events: a location for each thread and stream, and one for the other rows of each process. */
#include "analysis/export/otf2/otf2.h"

#include "analysis/export/otf2/messages.h"
#include "analysis/support/allocation.h"
#include "analysis/support/phrases.h"
#include "analysis/support/progress.h"
#include "base/hash.h"

struct open_region {
    OTF2_RegionRef region;
    OTF2_TimeStamp end;
    bool is_mpi;
};

/* A location of the current process. */
struct lane {
    size_t location;
    OTF2_EvtWriter *out;
    OTF2_TimeStamp time; /* of its last event */
    RS_VECTOR(struct open_region) open;
    RS_VECTOR(struct rs_otf2_message) messages; /* of its open MPI call */
    int64_t call_start_ns;
    int32_t function;
};

struct writing {
    struct rs_otf2_archive archive;
    struct rs_otf2_messages messages;
    OTF2_AttributeList *attributes;
    size_t process, first_accelerator;
    RS_VECTOR(struct lane) lanes;
    struct rs_map lane_numbers;
};

enum { METRICS_LANE = 1 };

static struct lane *add_lane(struct writing *writing, uint64_t key, OTF2_LocationType type,
                             size_t group, const char *name) {
    struct rs_otf2_archive *archive = &writing->archive;
    OTF2_LocationRef id = (uint64_t)writing->lanes.count << 32 | writing->process;
    struct lane *lane = RS_ITEM_AT(&writing->lane_numbers, key, &writing->lanes,
                                   (struct lane){.location = archive->locations.count});
    RS_PUSH(&archive->locations,
            (struct rs_otf2_location){id, type, rs_otf2_string(archive, name), (uint32_t)group, 0});
    lane->out = OTF2_Archive_GetEvtWriter(archive->archive, id);
    return lane;
}

static struct lane *find_lane(struct writing *writing, uint64_t key) {
    const struct rs_map_slot *slot = rs_map_find(&writing->lane_numbers, key);
    return slot ? &writing->lanes.items[slot->value.number - 1] : NULL;
}

static struct lane *lane_of_thread(struct writing *writing, int64_t thread) {
    uint64_t key = rs_map_key32(thread) << 1;
    struct lane *lane = find_lane(writing, key);
    return lane ? lane
                : add_lane(writing, key, OTF2_LOCATION_TYPE_CPU_THREAD, writing->process,
                           writing->lanes.count ? rs_phrase("Thread %d", (int)thread).text
                                                : "Master thread");
}

static struct lane *lane_of_stream(struct writing *writing, const struct rs_scanner *rows) {
    struct rs_otf2_archive *archive = &writing->archive;
    const int64_t gpu = rs_scanner_get(rows, rs_kernels_gpu),
                  stream = rs_scanner_get(rows, rs_kernels_stream);
    const int64_t parts[] = {gpu, rs_scanner_get(rows, rs_kernels_context), stream};
    uint64_t key = rs_hash_bytes(0, parts, sizeof parts) | UINT64_C(1) << 63;
    struct lane *lane = find_lane(writing, key);
    if (lane)
        return lane;
    size_t own = writing->first_accelerator;
    while (own < archive->accelerators.count && archive->accelerators.items[own].gpu != gpu)
        own++;
    if (own == archive->accelerators.count)
        RS_PUSH(&archive->accelerators, (struct rs_otf2_accelerator){writing->process, gpu});
    return add_lane(writing, key, OTF2_LOCATION_TYPE_ACCELERATOR_STREAM,
                    archive->trace->process_count + own,
                    rs_phrase("CUDA[%d:%u]", (int)gpu, (unsigned)stream).text);
}

/* A location's times must not fall. */
static OTF2_TimeStamp advance(struct writing *writing, struct lane *lane, int64_t time_ns) {
    lane->time = RS_MAX(lane->time, (OTF2_TimeStamp)RS_MAX(time_ns, 0));
    writing->archive.last_time = RS_MAX(writing->archive.last_time, lane->time);
    return lane->time;
}

static void leave(struct writing *writing, struct lane *lane, OTF2_TimeStamp at_latest) {
    struct open_region region = lane->open.items[--lane->open.count];
    OTF2_TimeStamp time = advance(writing, lane, (int64_t)RS_MIN(region.end, at_latest));
    for (size_t i = 0; region.is_mpi && i < lane->messages.count; i++)
        rs_otf2_end_message(&writing->messages, lane->out, time, &lane->messages.items[i]);
    lane->messages.count = region.is_mpi ? 0 : lane->messages.count;
    OTF2_EvtWriter_Leave(lane->out, NULL, time, region.region);
}

static void add_attributes(OTF2_AttributeList *list, const struct rs_scanner *rows,
                           OTF2_TimeStamp time) {
    const struct rs_table *table = &rs_tables[rows->table];
    for (size_t i = 0; i < table->column_count; i++) {
        const struct rs_column *column = &table->columns[i];
        int64_t value = rs_scanner_get(rows, (int)i);
        OTF2_AttributeRef attribute = rs_otf2_attribute(rows->table, i);
        if (i != RS_COLUMN_DURATION &&
            value == (i == RS_COLUMN_START ? (int64_t)time : column->fallback))
            continue;
        if (column->role == RS_ROLE_STRING)
            OTF2_AttributeList_AddStringRef(list, attribute, (OTF2_StringRef)value);
        else
            OTF2_AttributeList_AddInt64(list, attribute, value);
    }
}

/* Regions must nest. One ends early where it would outlast the region around it, or where the next
 * cannot lie inside it: a stream runs one thing at a time, and MPI's calls do not nest. */
static void enter(struct writing *writing, struct lane *lane, const struct rs_scanner *rows,
                  int64_t name) {
    struct rs_span span = rs_scanner_span(rows);
    bool is_mpi = rows->table == rs_table_mpi;
    if (is_mpi)
        span.end -= RS_MIN(rs_scanner_get(rows, rs_mpi_outside), rs_span_length(span));
    OTF2_TimeStamp start = (OTF2_TimeStamp)RS_MAX(span.start, 0),
                   end = (OTF2_TimeStamp)RS_MAX(span.end, 0);
    size_t kept =
        rs_tables[rows->table].time_source == RS_TIME_GPU && rows->table != rs_table_cuda_calls
            ? 0
            : lane->open.count;
    for (size_t i = kept; is_mpi && i-- > 0;)
        kept = lane->open.items[i].is_mpi ? i : kept;
    while (lane->open.count > kept || (lane->open.count && RS_LAST(&lane->open)->end <= start))
        leave(writing, lane, start);
    struct rs_otf2_archive *archive = &writing->archive;
    const struct rs_otf2_region *region =
        RS_ITEM_AT(&archive->region_numbers, rs_map_key32(name) << 8 | rows->table,
                   &archive->regions, (struct rs_otf2_region){rows->table, name});
    struct open_region open = {(uint32_t)(region - archive->regions.items),
                               lane->open.count ? RS_MIN(end, RS_LAST(&lane->open)->end) : end,
                               is_mpi};
    RS_PUSH(&lane->open, open);
    add_attributes(writing->attributes, rows, advance(writing, lane, span.start));
    OTF2_EvtWriter_Enter(lane->out, writing->attributes, lane->time, open.region);
}

static void write_metric(struct writing *writing, enum rs_table_id table,
                         const struct rs_rows *rows, size_t row) {
    struct lane *lane = find_lane(writing, METRICS_LANE);
    OTF2_Type types[RS_MOST_COLUMNS];
    OTF2_MetricValue values[RS_MOST_COLUMNS];
    for (size_t i = 0; i < rs_tables[table].column_count; i++) {
        types[i] = rs_otf2_column_type(&rs_tables[table].columns[i]);
        values[i].signed_int = rows->column[i][row];
    }
    bool is_timed = rs_tables[table].layout == RS_LAYOUT_PROCESS;
    OTF2_EvtWriter_Metric(lane->out, NULL,
                          advance(writing, lane, is_timed ? values->signed_int : 0), table,
                          (uint8_t)rs_tables[table].column_count, types, values);
}

static void add_message(struct writing *writing, struct lane *lane, const struct rs_scanner *rows) {
    if (writing->process >= writing->archive.trace->rank_count)
        return;
    RS_PUSH(&lane->messages, rs_otf2_message_in(rows, (int32_t)writing->process, lane->function));
    rs_otf2_begin_message(&writing->messages, lane->out, lane->time, RS_LAST(&lane->messages));
}

static void write_row(struct writing *writing, const struct rs_scanner *rows) {
    struct lane *lane;
    switch (rows->table) {
    case rs_table_mpi:
        lane = lane_of_thread(writing, rs_scanner_get(rows, rs_mpi_thread));
        enter(writing, lane, rows, rs_scanner_get(rows, rs_mpi_function));
        lane->function = (int32_t)rs_scanner_get(rows, rs_mpi_function);
        lane->call_start_ns = rs_scanner_get(rows, RS_COLUMN_START);
        add_message(writing, lane, rows);
        return;
    case rs_table_cuda_calls:
        enter(writing, lane_of_thread(writing, rs_scanner_get(rows, rs_cuda_calls_thread)), rows,
              rs_scanner_get(rows, rs_cuda_calls_function));
        return;
    case rs_table_kernels:
    case rs_table_copies:
    case rs_table_memsets:
        enter(writing, lane_of_stream(writing, rows), rows,
              rows->table == rs_table_memsets ? 0 : rs_scanner_get(rows, rs_kernels_name));
        return;
    case rs_table_nvtx:
        if (rs_scanner_get(rows, rs_nvtx_depth) < 0)
            break;
        enter(writing, lane_of_thread(writing, rs_scanner_get(rows, rs_nvtx_thread)), rows,
              rs_scanner_get(rows, rs_nvtx_name));
        return;
    case rs_table_requests:
        lane = lane_of_thread(writing, rs_scanner_get(rows, rs_requests_thread));
        if (lane->messages.count && lane->call_start_ns == rs_scanner_get(rows, RS_COLUMN_START))
            add_message(writing, lane, rows);
        break;
    default:
        break;
    }
    write_metric(writing, rows->table, &rows->rows, (size_t)(rows->next - rows->first));
}
_Static_assert((int)rs_kernels_name == rs_copies_kind, "both name the region");

static void close_lanes(struct writing *writing) {
    RS_VECTOR_EACH (lane, &writing->lanes) {
        while (lane->open.count)
            leave(writing, lane, INT64_MAX);
        OTF2_EvtWriter_GetNumberOfEvents(lane->out,
                                         &writing->archive.locations.items[lane->location].events);
        OTF2_Archive_CloseEvtWriter(writing->archive.archive, lane->out);
        rs_vector_free(&lane->open);
        rs_vector_free(&lane->messages);
    }
    writing->lanes.count = 0;
    rs_map_free(&writing->lane_numbers);
}

/* In a tie the earlier scanner comes first: a range before the call in it, and that before its
 * requests. */
static void write_process(struct writing *writing, struct rs_scanner *tables, size_t count) {
    const struct rs_trace *trace = writing->archive.trace;
    for (size_t i = 0; i < count; i++)
        rs_scanner_seek(&tables[i], writing->process);
    struct rs_scanner *calls = &tables[1];
    writing->first_accelerator = writing->archive.accelerators.count;
    lane_of_thread(writing, rs_scanner_has(calls)
                                ? rs_scanner_get(calls, rs_mpi_thread)
                                : RS_JOB(trace, processes, pid)[writing->process]);
    add_lane(writing, METRICS_LANE, OTF2_LOCATION_TYPE_METRIC, writing->process,
             "rankscope's tables");
    for (enum rs_table_id table = 0; !writing->process && table < RS_TABLE_COUNT; table++)
        for (size_t row = 0;
             rs_tables[table].layout == RS_LAYOUT_JOB && row < trace->job[table].count; row++)
            write_metric(writing, table, &trace->job[table], row);
    for (struct rs_scanner *rows; (rows = rs_scanner_earliest(tables, count)); rows->next++)
        write_row(writing, rows);
    close_lanes(writing);
}

static void write_events(struct writing *writing) {
    const struct rs_trace *trace = writing->archive.trace;
    rs_status *status = &writing->archive.status;
    struct rs_scanner tables[RS_TABLE_COUNT] = {
        rs_scanner_of(trace, rs_table_nvtx, RS_ALL_BITS, status),
        rs_scanner_of(trace, rs_table_mpi, RS_ALL_BITS, status)};
    size_t count = 2;
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT; table++)
        if (rs_tables[table].layout == RS_LAYOUT_PROCESS && trace->row_count[table] &&
            table != rs_table_nvtx && table != rs_table_mpi && table != rs_table_clock)
            tables[count++] = rs_scanner_of(trace, table, RS_ALL_BITS, status);
    OTF2_Archive_OpenEvtFiles(writing->archive.archive);
    for (; writing->process < trace->process_count; writing->process++) {
        rs_progress("writing", writing->process, trace->process_count);
        write_process(writing, tables, count);
    }
    OTF2_Archive_CloseEvtFiles(writing->archive.archive);
    for (size_t i = 0; i < count; i++)
        rs_scanner_free(&tables[i]);
}

static OTF2_FlushType always_flush(void *context, OTF2_FileType type, OTF2_LocationRef location,
                                   void *caller, bool is_last) {
    (void)context, (void)type, (void)location, (void)caller, (void)is_last;
    return OTF2_FLUSH;
}

rs_status rs_export_otf2(const struct rs_trace *trace, const char *folder, const char *name) {
    static const OTF2_FlushCallbacks flushing = {always_flush, NULL};
    rs_otf2_exit_on_error(name);
    struct writing writing = {
        .archive = {trace, .archive = OTF2_Archive_Open(
                               folder, "traces", OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
                               OTF2_CHUNK_SIZE_MIN + 10 * (trace->rank_count + RS_MIB / 10),
                               OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE)}};
    struct rs_otf2_archive *archive = &writing.archive;
    OTF2_Archive_SetFlushCallbacks(archive->archive, &flushing, NULL);
    OTF2_Archive_SetSerialCollectiveCallbacks(archive->archive);
    OTF2_Archive_SetCreator(archive->archive, RS_OTF2_CREATOR " " RS_VERSION);
    writing.attributes = rs_non_null(OTF2_AttributeList_New());
    rs_otf2_messages_open(archive, &writing.messages);
    write_events(&writing);
    rs_otf2_messages_close(&writing.messages);
    if (archive->status == RS_OK)
        rs_otf2_write_definitions(archive);
    OTF2_Archive_Close(archive->archive);
    OTF2_AttributeList_Delete(writing.attributes);
    rs_vector_free(&writing.lanes);
    rs_set_free(&archive->strings);
    rs_vector_free(&archive->locations);
    rs_vector_free(&archive->accelerators);
    rs_vector_free(&archive->regions);
    rs_vector_free(&archive->comms);
    rs_map_free(&archive->region_numbers);
    rs_map_free(&archive->comm_numbers);
    return archive->status;
}
