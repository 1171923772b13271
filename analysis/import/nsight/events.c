/* Nsight Systems' SQLite export. Its ranks are those of MPI, or else the processes with kernels. */
#include "analysis/import/common/readers.h"
#include "analysis/import/nsight/database.h"
#include "analysis/support/allocation.h"
#include "analysis/support/phrases.h"
#include "base/text.h"

#define EACH_ROW(row, nsight, ...) \
    for (sqlite3_stmt *row = rs_nsight_select(nsight, __VA_ARGS__); rs_nsight_next(nsight, &(row));)
#define NUMBER(column) rs_nsight_number(row, column, 0)

/* GPU work and synchronisations begin with these. */
#define WORK "start end globalPid deviceId contextId streamId correlationId "
enum { OWNER = 2, DEVICE, CONTEXT, STREAM, CORRELATION, OWN };

#define GPU_WORK(time, own) \
    .start = (time).start, .duration = rs_span_length(time), \
    .gpu = rs_import_gpu((own)->process, NUMBER(DEVICE), \
                         (struct rs_gpus_record){.visible = (int32_t)NUMBER(DEVICE)}), \
    .context = (uint32_t)NUMBER(CONTEXT), .stream = (uint32_t)NUMBER(STREAM), \
    .correlation = (uint32_t)NUMBER(CORRELATION)

/* Without MPI, every process with kernels is a rank. */
static struct rs_nsight_process *owner_of_kernel(struct rs_nsight *nsight, sqlite3_stmt *row) {
    bool has_mpi = nsight->processes.count && nsight->processes.items->process->rank >= 0;
    struct rs_nsight_process *own = rs_nsight_process(nsight, NUMBER(OWNER), !has_mpi);
    if (!own)
        nsight->processes.items->process->lacks |= RS_LACKS_OTHER_PROCESSES;
    return own;
}

static void read_kernels(struct rs_nsight *nsight) {
    enum {
        NAME = OWN,
        SHORT_NAME,
        GRID,
        BLOCK = GRID + 3,
        REGISTERS = BLOCK + 3,
        STATIC,
        DYNAMIC,
        GRAPH,
        NODE
    };
    EACH_ROW (row, nsight, "CUPTI_ACTIVITY_KIND_KERNEL",
              WORK
              "demangledName shortName gridX gridY gridZ blockX blockY blockZ registersPerThread "
              "staticSharedMemory dynamicSharedMemory graphId graphNodeId",
              "ORDER BY start") {
        struct rs_nsight_process *own = owner_of_kernel(nsight, row);
        struct rs_span time = rs_nsight_time(nsight, row);
        if (!own)
            continue;
        if (!own->process->gpus.count) /* ranks are usually in the order of their GPUs */
            own->process->order += NUMBER(DEVICE) % 1024 * (1LL << RS_NSIGHT_THREAD_BITS);
        rs_import_kernel(
            &own->cuda, rs_nsight_string(nsight, row, NUMBER(NAME) ? NAME : SHORT_NAME),
            (struct rs_kernels_record){
                GPU_WORK(time, own), .grid_x = (int32_t)NUMBER(GRID),
                .grid_y = (uint16_t)NUMBER(GRID + 1), .grid_z = (uint16_t)NUMBER(GRID + 2),
                .block_x = (uint16_t)NUMBER(BLOCK), .block_y = (uint16_t)NUMBER(BLOCK + 1),
                .block_z = (uint16_t)NUMBER(BLOCK + 2), .registers = (uint16_t)NUMBER(REGISTERS),
                .shared_memory = (int32_t)(NUMBER(STATIC) + NUMBER(DYNAMIC)),
                .graph = (uint32_t)NUMBER(GRAPH), .graph_node = NUMBER(NODE)},
            NULL);
    }
}

/* Unless asked for their nodes, Nsight records a graph as one piece. */
static void read_graphs(struct rs_nsight *nsight) {
    EACH_ROW (row, nsight, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", WORK "graphId", "ORDER BY start") {
        struct rs_nsight_process *own = owner_of_kernel(nsight, row);
        struct rs_span time = rs_nsight_time(nsight, row);
        if (!own)
            continue;
        own->process->lacks |= RS_LACKS_GRAPH_NODES;
        rs_import_kernel(
            &own->cuda, "CUDA graph",
            (struct rs_kernels_record){GPU_WORK(time, own), .graph = (uint32_t)NUMBER(OWN)}, NULL);
    }
}

static void read_copies(struct rs_nsight *nsight) {
    enum { BYTES = OWN, KIND, FROM, TO, PAGEABLE = 0, FIRST_MIGRATION = 11 };
    static const char *const kinds[] = {"",     "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                        "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"};
    EACH_ROW (row, nsight, "CUPTI_ACTIVITY_KIND_MEMCPY", WORK "bytes copyKind srcKind dstKind",
              "ORDER BY start") {
        struct rs_nsight_process *own = rs_nsight_process(nsight, NUMBER(OWNER), false);
        struct rs_span time = rs_nsight_time(nsight, row);
        if (!own)
            continue;
        const char *kind = (size_t)NUMBER(KIND) < RS_COUNT_OF(kinds)
                               ? rs_copy_kind(kinds[NUMBER(KIND)])
                           : NUMBER(KIND) == FIRST_MIGRATION + 1 ? RS_MIGRATION " to host"
                                                                 : RS_MIGRATION " to device";
        struct rs_copies_record copy = {
            GPU_WORK(time, own), .kind = rs_spool_string(&own->process->spool, kind),
            .bytes = NUMBER(BYTES),
            .pageable = (int8_t)(rs_nsight_number(row, FROM, -1) == PAGEABLE ||
                                 rs_nsight_number(row, TO, -1) == PAGEABLE)};
        RS_SPOOL_ROW(&own->process->spool, copies, &copy);
    }
    EACH_ROW (row, nsight, "CUPTI_ACTIVITY_KIND_MEMSET", WORK "bytes", "ORDER BY start") {
        struct rs_nsight_process *own = rs_nsight_process(nsight, NUMBER(OWNER), false);
        struct rs_span time = rs_nsight_time(nsight, row);
        if (own)
            RS_SPOOL_ROW(
                &own->process->spool, memsets,
                &((struct rs_memsets_record){GPU_WORK(time, own), .bytes = NUMBER(BYTES)}));
    }
}

static void read_calls(struct rs_nsight *nsight) {
    enum { THREAD = 2, NAME, CALL, RESULT };
    EACH_ROW (row, nsight, "CUPTI_ACTIVITY_KIND_RUNTIME",
              "start end globalTid nameId correlationId returnValue", "ORDER BY start") {
        struct rs_nsight_process *own = rs_nsight_process(nsight, NUMBER(THREAD), false);
        struct rs_span time = rs_nsight_time(nsight, row);
        if (own)
            rs_import_cuda_call(
                own->process, rs_nsight_string(nsight, row, NAME),
                (struct rs_cuda_calls_record){
                    time.start, rs_span_length(time), .correlation = (uint32_t)NUMBER(CALL),
                    .thread = rs_nsight_thread(NUMBER(THREAD)), .result = (int32_t)NUMBER(RESULT)});
    }
}

static void read_synchronizations(struct rs_nsight *nsight) {
    enum { EVENT = OWN, KIND };
    static const char *const kinds[] = {"unknown", "event", "stream on event", "stream", "context"};
    EACH_ROW (row, nsight, "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", WORK "eventId syncType",
              "ORDER BY start") {
        struct rs_nsight_process *own = rs_nsight_process(nsight, NUMBER(OWNER), false);
        struct rs_span time = rs_nsight_time(nsight, row);
        if (!own || (size_t)NUMBER(KIND) >= RS_COUNT_OF(kinds))
            continue;
        struct rs_synchronizations_record record = {
            time.start,
            rs_span_length(time),
            rs_spool_string(&own->process->spool, kinds[NUMBER(KIND)]),
            (uint32_t)NUMBER(CONTEXT),
            (uint32_t)NUMBER(STREAM),
            (uint32_t)NUMBER(CORRELATION),
            (uint32_t)NUMBER(EVENT)};
        RS_SPOOL_ROW(&own->process->spool, synchronizations, &record);
    }
    EACH_ROW (row, nsight, "CUPTI_ACTIVITY_KIND_CUDA_EVENT", WORK "eventId", "") {
        struct rs_nsight_process *own = rs_nsight_process(nsight, NUMBER(OWNER), false);
        if (own)
            rs_import_event_record(&own->cuda, (uint32_t)NUMBER(CORRELATION),
                                   (uint32_t)NUMBER(CONTEXT), (uint32_t)NUMBER(STREAM),
                                   (uint32_t)NUMBER(EVENT));
    }
}

/* PyTorch numbers each of its ranges, which would make every name a new one. */
static int32_t range_name(struct rs_spool_writer *spool, const char *text) {
    const char *numbers = strstr(text, ", seq = ");
    numbers = numbers ? numbers : strstr(text, ", op_id = ");
    char *name = rs_non_null(strndup(text, numbers ? (size_t)(numbers - text) : strlen(text)));
    int32_t number = rs_spool_string(spool, name);
    free(name);
    return number;
}

static void read_ranges(struct rs_nsight *nsight) {
    enum { THREAD = 2, TYPE, TEXT, TEXT_ID, DOMAIN };
    enum { MARK = 34, PUSHED = 59, STARTED = 60, NEW_DOMAIN = 75 };
    EACH_ROW (row, nsight, "NVTX_EVENTS", "start end globalTid eventType text textId domainId",
              "ORDER BY start, [end] DESC") {
        struct rs_nsight_process *own = rs_nsight_process(nsight, NUMBER(THREAD), false);
        int64_t type = rs_nsight_number(row, TYPE, PUSHED);
        if (!own || (type != MARK && type != PUSHED && type != STARTED && type != NEW_DOMAIN))
            continue;
        struct rs_spool_writer *spool = &own->process->spool;
        const char *text = *rs_nsight_text(row, TEXT) ? rs_nsight_text(row, TEXT)
                                                      : rs_nsight_string(nsight, row, TEXT_ID);
        int32_t name = range_name(spool, text);
        int32_t *domain = rs_map_at(&own->domains, rs_map_key32(NUMBER(DOMAIN)))->halves;
        struct rs_span time = rs_nsight_time(nsight, row);
        if (type == NEW_DOMAIN) {
            *domain = name;
            continue;
        }
        if (strncmp(text, "MPI_", 4) == 0 && !spool->rows[rs_table_mpi])
            own->process->lacks |= RS_LACKS_ARGUMENTS;
        rs_import_range(spool, &own->nesting,
                        (struct rs_nvtx_record){time.start, rs_span_length(time), name, *domain,
                                                (int16_t)(type == MARK      ? RS_NVTX_MARK
                                                          : type == STARTED ? RS_NVTX_START_END
                                                                            : 0),
                                                .thread = rs_nsight_thread(NUMBER(THREAD))});
    }
}

/* A process numbers its GPUs by itself. */
static void describe_gpus(struct rs_nsight *nsight, struct rs_imported_process *process) {
    struct rs_spool_writer *spool = &process->spool;
    EACH_ROW (device, nsight, "TARGET_INFO_CUDA_DEVICE", "cudaId gpuId pid",
              rs_phrase("WHERE pid = %d", process->identity.pid).text) {
        const struct rs_map_slot *used =
            rs_map_find(&process->gpu_numbers, rs_map_key32(rs_nsight_number(device, 0, -1)));
        EACH_ROW (row, nsight, "TARGET_INFO_GPU", "uuid name busLocation id",
                  rs_phrase("WHERE id = %d", (int)rs_nsight_number(device, 1, -1)).text) {
            if (!used)
                continue;
            struct rs_gpus_record *gpu = &process->gpus.items[used->value.number - 1];
            const char *uuid = rs_nsight_text(row, 0);
            gpu->model = rs_spool_string(spool, rs_nsight_text(row, 1));
            gpu->pci_bus = rs_spool_string(spool, rs_nsight_text(row, 2));
            if (!*uuid)
                continue;
            gpu->uuid = rs_spool_string(
                spool, rs_phrase("%s%s", strncmp(uuid, "GPU-", 4) ? "GPU-" : "", uuid).text);
            gpu->visible = -1;
        }
    }
}

/* Where Nsight was started for each rank, that rank is in its environment. */
static void read_launch(struct rs_nsight *nsight, struct rs_imported_process *process) {
    static const char *const ranks[] = {
        "SLURM_PROCID=", "PMI_RANK=", "OMPI_COMM_WORLD_RANK=", "RANK="};
    size_t best = 0;
    bool is_wanted = nsight->processes.count == 1 && process->rank < 0;
    EACH_ROW (row, nsight, "META_DATA_CAPTURE", "value name",
              "WHERE name = 'PROCESS_0:ENVIRONMENT_VARIABLE'") {
        const char *variable = rs_nsight_text(row, 0);
        for (size_t i = best; is_wanted && i < RS_COUNT_OF(ranks); i++) {
            if (rs_text_begins_with_any(variable, ranks + i, 1)) {
                const char *value = variable + strlen(ranks[i]);
                process->rank =
                    (int32_t)(strtol(value + (*value == '"'), NULL, 10) & RS_COUNTER_MASK);
                best = i;
            }
        }
    }
    EACH_ROW (row, nsight, "TARGET_INFO_SYSTEM_ENV", "value name", "WHERE name = 'Hostname'")
        process->identity.host = rs_spool_string(&process->spool, rs_nsight_text(row, 0));
}

static void read_database(struct rs_nsight *nsight) {
    sqlite3_db_config(nsight->database, SQLITE_DBCONFIG_ENABLE_VIEW, false, NULL);
    sqlite3_db_config(nsight->database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, false, NULL);
    /* A damaged schema would look like one without tables. */
    if (sqlite3_exec(nsight->database, "PRAGMA table_info(StringIds)", NULL, NULL, NULL) !=
        SQLITE_OK)
        nsight->status = rs_fail("%s", sqlite3_errmsg(nsight->database));
    nsight->string = rs_nsight_select(nsight, "StringIds", "value id", "WHERE id = ?");
    if (!nsight->string && nsight->status == RS_OK)
        nsight->status = rs_fail("it is a database, but no export of Nsight Systems");
    EACH_ROW (row, nsight, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs", "")
        nsight->start_unix_ns = NUMBER(0);
    rs_nsight_read_mpi(nsight);
    read_kernels(nsight);
    read_graphs(nsight);
    read_copies(nsight);
    read_calls(nsight);
    read_synchronizations(nsight);
    read_ranges(nsight);
    if (nsight->status == RS_OK && !nsight->processes.count)
        nsight->status = rs_fail("it has no kernels, and no MPI calls with their arguments");
}

rs_status rs_read_nsight(struct rs_imported_job *job, const char *path) {
    struct rs_nsight nsight = {.job = job, .path = path};
    /* SQLite would take a name that begins with "file:" for a URI. */
    char *plain = rs_non_null(rs_text_format("%s%s", *path == '/' ? "" : "./", path));
    if (sqlite3_open_v2(plain, &nsight.database, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX,
                        NULL) == SQLITE_OK)
        read_database(&nsight);
    else
        nsight.status = rs_fail("%s", sqlite3_errmsg(nsight.database));
    RS_VECTOR_EACH (own, &nsight.processes) {
        describe_gpus(&nsight, own->process);
        read_launch(&nsight, own->process);
        rs_cuda_rows_end(&own->cuda);
        rs_range_nesting_free(&own->nesting);
        rs_map_free(&own->domains);
        rs_import_rest(own->process);
    }
    sqlite3_finalize(nsight.string);
    sqlite3_close(nsight.database);
    rs_vector_free(&nsight.processes);
    rs_map_free(&nsight.process_numbers);
    free(plain);
    return nsight.status;
}
