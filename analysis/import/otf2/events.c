/* The events of Score-P and EZTrace. Regions become MPI's calls, CUDA's calls, kernels, or ranges.
 */
#include "analysis/import/common/cuda_rows.h"
#include "analysis/import/common/mpi_rows.h"
#include "analysis/import/otf2/archive.h"
#include "analysis/import/otf2/launches.h"
#include "analysis/support/allocation.h"
#include "analysis/support/progress.h"
#include "base/text.h"
#include "symbols/demangle.h"

#include <ctype.h>
#include <fnmatch.h>

enum region_kind { IGNORED, RANGE, MPI_CALL, CUDA_CALL, GPU_WORK };

struct open_region {
    OTF2_RegionRef id;
    const struct rs_source_region *region;
    enum region_kind kind;
    int64_t start_ns;
    uint64_t stream;
};

struct reading {
    struct rs_otf2_source *source;
    OTF2_AttributeRef stream_attribute;

    struct rs_imported_process *process;
    struct rs_mpi_rows mpi;
    struct rs_cuda_rows cuda;
    struct rs_map memberships; /* by OTF2's communicator, plus 2 */
    struct rs_map alike;       /* how many communicators with those members it has used */
    struct rs_map range_names; /* by region */
    rs_timed_works calls, work;
    uint32_t correlation;
    bool was_paused;

    const struct rs_event_location *location;
    int32_t thread;
    int64_t last_ns;
    RS_VECTOR(struct open_region) open;
    int depths[GPU_WORK + 1];
    RS_VECTOR(struct rs_mpi_event) events; /* of the open MPI call */
    struct rs_timed_work copy;             /* that has begun */
};

static const char *name_of(const struct reading *reading, const struct rs_source_region *region) {
    return rs_otf2_text(reading->source, region->name);
}

static bool is_stream(const struct reading *reading) {
    return reading->location->type == OTF2_LOCATION_TYPE_ACCELERATOR_STREAM;
}

/* A program's own function may have such a name too. To EZTrace, every region is the user's. */
static bool is_mpi_call(const struct reading *reading, const struct rs_source_region *region) {
    return strncasecmp(name_of(reading, region), "MPI_", 4) == 0 &&
           (reading->source->is_eztrace ||
            (region->paradigm != OTF2_PARADIGM_USER && region->paradigm != OTF2_PARADIGM_COMPILER));
}

static enum region_kind kind_of(const struct reading *reading,
                                const struct rs_source_region *region) {
    const char *name = region ? name_of(reading, region) : "";
    if (!region || region->role == OTF2_REGION_ROLE_ARTIFICIAL ||
        (reading->source->is_eztrace &&
         (!strcmp(name, "Working") || !strcmp(name, "EZTrace finalize"))))
        return IGNORED;
    enum region_kind kind =
        is_stream(reading)             ? GPU_WORK
        : is_mpi_call(reading, region) ? MPI_CALL
        : region->paradigm == OTF2_PARADIGM_CUDA || region->paradigm == OTF2_PARADIGM_HIP
            ? CUDA_CALL
            : RANGE;
    return kind != RANGE && reading->depths[kind] ? IGNORED : kind;
}

static OTF2_CallbackCode on_enter(RS_OTF2_EVENT, OTF2_RegionRef id) {
    struct reading *reading = context;
    struct open_region open = {id, RS_DEFINED(&reading->source->regions, id),
                               .stream = RS_ANY_STREAM};
    open.kind = kind_of(reading, open.region);
    open.start_ns = reading->last_ns = rs_otf2_time(reading->source, tick);
    if (open.kind == CUDA_CALL &&
        OTF2_AttributeList_TestAttributeByID(attributes, reading->stream_attribute))
        OTF2_AttributeList_GetLocationRef(attributes, reading->stream_attribute, &open.stream);
    if (open.kind == MPI_CALL)
        reading->events.count = 0;
    reading->depths[open.kind]++;
    RS_PUSH(&reading->open, open);
    return OTF2_CALLBACK_SUCCESS;
}

/* A stream is named as "CUDA[0:7]". */
static void add_work(struct reading *reading, struct rs_timed_work work) {
    const char *numbers = strchrnul(rs_otf2_text(reading->source, reading->location->name), '[');
    int32_t device = *numbers ? (int32_t)strtol(numbers + 1, NULL, 10) : 0;
    work.gpu = rs_import_gpu(reading->process, device, (struct rs_gpus_record){.visible = device});
    work.stream = reading->location->id;
    work.stream_number = (uint32_t)reading->thread;
    RS_PUSH(&reading->work, work);
}

static void add_cuda_call(struct reading *reading, const struct open_region *open,
                          struct rs_span time) {
    const char *name = name_of(reading, open->region);
    struct rs_cuda_calls_record call = {
        time.start, rs_span_length(time), .correlation = ++reading->correlation,
        .thread = reading->thread, .by_mpi = (int8_t)(reading->depths[MPI_CALL] > 0)};
    bool copies = strstr(name, "Memcpy");
    if (rs_import_cuda_call(reading->process, name, call) && (copies || strstr(name, "Launch")))
        RS_PUSH(&reading->calls,
                (struct rs_timed_work){time, copies ? RS_WORK_COPY : RS_WORK_KERNEL, open->stream,
                                       .correlation = call.correlation});
}

static void add_mpi_call(struct reading *reading, const char *name, struct rs_span time) {
    /* EZTrace has Fortran's names as they are, and some calls without their messages. */
    char function[64];
    snprintf(function, sizeof function, "MPI_%s", name + 4);
    function[4] = (char)toupper((unsigned char)function[4]);
    if (function[strlen(function) - 1] == '_')
        function[strlen(function) - 1] = '\0';
    if (!reading->events.count && reading->source->is_eztrace &&
        fnmatch("MPI_@(*[sS]end*|*[rR]ecv*|Start*)", function, FNM_EXTMATCH) == 0)
        reading->process->has_unseen_messages = true;
    if (!reading->events.count && reading->source->is_eztrace &&
        fnmatch("MPI_@(Sendrecv*|Wait*)", function, FNM_EXTMATCH) == 0) {
        RS_PUSH(&reading->events,
                (struct rs_mpi_event){RS_EVENT_COMPLETED, true, .request = UINT64_MAX});
        reading->process->lacks |= RS_LACKS_ARGUMENTS;
    }
    rs_import_mpi_call(&reading->mpi, function, time, reading->thread, reading->events.items,
                       reading->events.count);
}

/* The analysis takes a number at a range's end for a count, so "loop @main.c:12" gets brackets. */
static int32_t name_range(struct reading *reading, const struct open_region *open) {
    union rs_word *known = rs_map_at(&reading->range_names, rs_map_key32(open->id));
    if (known->number)
        return known->halves[0];
    char *name = rs_non_null(rs_demangle(name_of(reading, open->region))),
         *place = strrchr(name, '@');
    char *text =
        rs_non_null(place ? rs_text_format("%.*s (%s)",
                                           (int)(place - name - (place > name && place[-1] == ' ')),
                                           name, place + 1)
                          : strdup(name));
    known->halves[0] = rs_spool_string(&reading->process->spool, text);
    free(text);
    free(name);
    return known->halves[0];
}

static void close_region(struct reading *reading, int64_t end_ns) {
    struct open_region open = reading->open.items[--reading->open.count];
    struct rs_spool_writer *spool = &reading->process->spool;
    struct rs_span time = {open.start_ns, end_ns};
    reading->depths[open.kind]--;
    if (open.kind == IGNORED)
        return;
    const char *name = name_of(reading, open.region);
    if (open.kind == MPI_CALL)
        add_mpi_call(reading, name, time);
    else if (open.kind == CUDA_CALL)
        add_cuda_call(reading, &open, time);
    else if (open.kind == GPU_WORK)
        add_work(reading, (struct rs_timed_work){time,
                                                 open.region->role == OTF2_REGION_ROLE_DATA_TRANSFER
                                                     ? RS_WORK_COPY
                                                     : RS_WORK_KERNEL,
                                                 .name = name});
    else
        RS_SPOOL_ROW(
            spool, nvtx,
            &((struct rs_nvtx_record){time.start, rs_span_length(time), name_range(reading, &open),
                                      .depth = (int16_t)RS_MIN(reading->depths[RANGE], INT16_MAX),
                                      .thread = reading->thread}));
}

/* It also ends the regions inside it that were never left. */
static OTF2_CallbackCode on_leave(RS_OTF2_EVENT, OTF2_RegionRef id) {
    enum { MOST_UNLEFT = 16 };
    struct reading *reading = context;
    reading->last_ns = rs_otf2_time(reading->source, tick);
    for (size_t inner = 0; inner < RS_MIN(reading->open.count, MOST_UNLEFT); inner++) {
        if (RS_LAST(&reading->open)[-(ptrdiff_t)inner].id != id)
            continue;
        for (size_t i = 0; i <= inner; i++)
            close_region(reading, reading->last_ns);
        break;
    }
    return OTF2_CALLBACK_SUCCESS;
}

static int32_t place_of(const struct rs_source_members *group, int64_t rank) {
    for (size_t place = 0; place < group->ranks.count; place++)
        if (group->ranks.items[place] == rank)
            return (int32_t)place;
    return -1;
}

/* Under EZTrace each member has an id of its own for a communicator. */
static int32_t join(struct reading *reading, OTF2_CommRef comm,
                    const struct rs_source_members *group) {
    int32_t rank = reading->process->rank;
    struct rs_membership membership = {rs_hash_combine(comm, (uint64_t)rank), .size = 1};
    if (group->ranks.count)
        membership = (struct rs_membership){comm, (int32_t)group->ranks.count,
                                            .place = place_of(group, rank)};
    if (group->ranks.count && reading->source->is_eztrace) {
        uint64_t members =
            rs_hash_bytes(0, group->ranks.items, group->ranks.count * sizeof rank) | 1;
        membership.identity =
            comm ? members + 1 + rs_map_at(&reading->alike, members)->number++ : members;
    }
    return membership.place < 0 ? -1 : rs_import_membership(reading->process, membership);
}

static OTF2_CallbackCode add_event(struct reading *reading, struct rs_mpi_event event) {
    if (reading->depths[MPI_CALL])
        RS_PUSH(&reading->events, event);
    else
        reading->process->has_unseen_messages = true;
    return OTF2_CALLBACK_SUCCESS;
}

static struct rs_mpi_event addressed(struct reading *reading, enum rs_event kind, OTF2_CommRef comm,
                                     uint32_t peer, uint32_t tag, uint64_t bytes) {
    const OTF2_GroupRef *id = RS_DEFINED(&reading->source->comms, comm);
    const struct rs_source_members *group = id ? RS_DEFINED(&reading->source->members, *id) : NULL;
    struct rs_mpi_event event = {
        kind, .has_envelope = true, -1, -1, (int32_t)RS_MAX((int32_t)tag, -1), (int64_t)bytes};
    if (!group)
        return event;
    union rs_word *known = rs_map_at(&reading->memberships, rs_map_key32(comm));
    if (!known->number)
        known->number = (uint64_t)((int64_t)join(reading, comm, group) + 2);
    event.membership = (int32_t)known->number - 2;
    event.peer = group->has_world_ranks ? place_of(group, peer) : RS_MAX((int32_t)peer, -1);
    return event;
}

static struct rs_mpi_event of_request(struct rs_mpi_event event, uint64_t request) {
    event.has_request = true;
    event.request = request;
    return event;
}

#define ENVELOPE uint32_t peer, OTF2_CommRef comm, uint32_t tag, uint64_t bytes
#define MESSAGE(kind) addressed(context, kind, comm, peer, tag, bytes)

static OTF2_CallbackCode on_send(RS_OTF2_EVENT, ENVELOPE) {
    return add_event(context, MESSAGE(RS_EVENT_SENT));
}

static OTF2_CallbackCode on_receive(RS_OTF2_EVENT, ENVELOPE) {
    return add_event(context, MESSAGE(RS_EVENT_RECEIVED));
}

static OTF2_CallbackCode on_send_begun(RS_OTF2_EVENT, ENVELOPE, uint64_t request) {
    return add_event(context, of_request(MESSAGE(RS_EVENT_SENT), request));
}

static OTF2_CallbackCode on_receive_done(RS_OTF2_EVENT, ENVELOPE, uint64_t request) {
    return add_event(context, of_request(MESSAGE(RS_EVENT_RECEIVED), request));
}

#define ON_REQUEST(name, kind) \
    static OTF2_CallbackCode name(RS_OTF2_EVENT, uint64_t request) { \
        return add_event(context, of_request((struct rs_mpi_event){.event = (kind)}, request)); \
    }
ON_REQUEST(on_receive_begun, RS_EVENT_POSTED)
ON_REQUEST(on_collective_begun, RS_EVENT_COLLECTIVE)
ON_REQUEST(on_send_done, RS_EVENT_COMPLETED)
ON_REQUEST(on_cancelled, RS_EVENT_CANCELLED)

#define COLLECTIVE \
    OTF2_CollectiveOp operation, OTF2_CommRef comm, uint32_t root, uint64_t sent, uint64_t received

static struct rs_mpi_event collective(struct reading *reading, enum rs_event kind, COLLECTIVE) {
    struct rs_mpi_event event = addressed(reading, kind, comm, root, UINT32_MAX, sent);
    int32_t members = event.membership < 0 || reading->source->is_eztrace
                          ? 1
                          : reading->process->memberships.items[event.membership].size;
    if (operation == OTF2_COLLECTIVE_OP_BCAST || operation == OTF2_COLLECTIVE_OP_SCATTER ||
        operation == OTF2_COLLECTIVE_OP_SCATTERV)
        event.bytes = (int64_t)received;
    else if (operation == OTF2_COLLECTIVE_OP_ALLREDUCE ||
             operation == OTF2_COLLECTIVE_OP_ALLGATHER ||
             operation == OTF2_COLLECTIVE_OP_ALLGATHERV)
        event.bytes /= members;
    return event;
}

static OTF2_CallbackCode on_collective(RS_OTF2_EVENT, COLLECTIVE) {
    return add_event(
        context, collective(context, RS_EVENT_COLLECTIVE, operation, comm, root, sent, received));
}

static OTF2_CallbackCode on_collective_done(RS_OTF2_EVENT, COLLECTIVE, uint64_t request) {
    return add_event(context, of_request(collective(context, RS_EVENT_COMPLETED, operation, comm,
                                                    root, sent, received),
                                         request));
}

/* To Score-P, a stream gets from its host and puts to it. */
static OTF2_CallbackCode begin_copy(struct reading *reading, OTF2_TimeStamp tick,
                                    const char *letters, uint64_t bytes) {
    if (is_stream(reading))
        reading->copy = (struct rs_timed_work){{rs_otf2_time(reading->source, tick), 0},
                                               RS_WORK_COPY,
                                               .name = rs_copy_kind(letters),
                                               .bytes = (int64_t)bytes};
    return OTF2_CALLBACK_SUCCESS;
}

#define ACCESS \
    RS_UNUSED OTF2_RmaWinRef window, uint32_t remote, uint64_t bytes, RS_UNUSED uint64_t matching

static OTF2_CallbackCode on_get(RS_OTF2_EVENT, ACCESS) {
    return begin_copy(context, tick, remote ? "DtoD" : "HtoD", bytes);
}

static OTF2_CallbackCode on_put(RS_OTF2_EVENT, ACCESS) {
    return begin_copy(context, tick, remote ? "DtoD" : "DtoH", bytes);
}

static OTF2_CallbackCode on_access_done(RS_OTF2_EVENT, RS_UNUSED OTF2_RmaWinRef window,
                                        RS_UNUSED uint64_t matching) {
    struct reading *reading = context;
    reading->copy.time.end = rs_otf2_time(reading->source, tick);
    if (reading->copy.name)
        add_work(reading, reading->copy);
    reading->copy.name = NULL;
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_switch(RS_OTF2_EVENT, RS_UNUSED OTF2_MeasurementMode mode) {
    ((struct reading *)context)->was_paused = true;
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_EvtReaderCallbacks *make_callbacks(void) {
    OTF2_EvtReaderCallbacks *callbacks = rs_non_null(OTF2_EvtReaderCallbacks_New());
    OTF2_EvtReaderCallbacks_SetEnterCallback(callbacks, on_enter);
    OTF2_EvtReaderCallbacks_SetLeaveCallback(callbacks, on_leave);
    OTF2_EvtReaderCallbacks_SetMpiSendCallback(callbacks, on_send);
    OTF2_EvtReaderCallbacks_SetMpiRecvCallback(callbacks, on_receive);
    OTF2_EvtReaderCallbacks_SetMpiIsendCallback(callbacks, on_send_begun);
    OTF2_EvtReaderCallbacks_SetMpiIsendCompleteCallback(callbacks, on_send_done);
    OTF2_EvtReaderCallbacks_SetMpiIrecvRequestCallback(callbacks, on_receive_begun);
    OTF2_EvtReaderCallbacks_SetMpiIrecvCallback(callbacks, on_receive_done);
    OTF2_EvtReaderCallbacks_SetMpiRequestCancelledCallback(callbacks, on_cancelled);
    OTF2_EvtReaderCallbacks_SetMpiCollectiveEndCallback(callbacks, on_collective);
    OTF2_EvtReaderCallbacks_SetNonBlockingCollectiveRequestCallback(callbacks, on_collective_begun);
    OTF2_EvtReaderCallbacks_SetNonBlockingCollectiveCompleteCallback(callbacks, on_collective_done);
    OTF2_EvtReaderCallbacks_SetRmaGetCallback(callbacks, on_get);
    OTF2_EvtReaderCallbacks_SetRmaPutCallback(callbacks, on_put);
    OTF2_EvtReaderCallbacks_SetRmaOpCompleteBlockingCallback(callbacks, on_access_done);
    OTF2_EvtReaderCallbacks_SetMeasurementOnOffCallback(callbacks, on_switch);
    return callbacks;
}

static void write_work(struct reading *reading) {
    struct rs_spool_writer *spool = &reading->process->spool;
    rs_correlate(&reading->calls, &reading->work);
    RS_VECTOR_EACH (work, &reading->work) {
        struct rs_kernels_record kernel = RS_RECORD_DEFAULTS(kernels);
        kernel.start = work->time.start;
        kernel.duration = rs_span_length(work->time);
        kernel.gpu = work->gpu;
        kernel.stream = work->stream_number;
        kernel.correlation = work->correlation;
        if (work->kind == RS_WORK_KERNEL)
            rs_import_kernel(&reading->cuda, work->name, kernel, NULL);
        else
            RS_SPOOL_ROW(spool, copies,
                         &((struct rs_copies_record){kernel.start, kernel.duration, kernel.gpu, 0,
                                                     kernel.stream, kernel.correlation,
                                                     rs_spool_string(spool, work->name),
                                                     .bytes = work->bytes}));
    }
    rs_vector_free(&reading->calls);
    rs_vector_free(&reading->work);
}

static void begin_process(struct reading *reading, const struct rs_source_group *group,
                          OTF2_LocationGroupRef id) {
    struct rs_otf2_source *source = reading->source;
    struct rs_imported_process *process = reading->process = rs_otf2_add_process(source);
    const OTF2_StringRef *node = RS_DEFINED(&source->nodes, group->node);
    process->rank = group->rank;
    process->order = id;
    process->is_from_start = source->is_eztrace;
    process->identity.host =
        node ? rs_spool_string(&process->spool, rs_otf2_text(source, *node)) : 0;
    reading->mpi.process = reading->cuda.process = process;
    reading->was_paused = false;
    reading->thread = 0;
}

static void end_process(struct reading *reading) {
    write_work(reading);
    rs_cuda_rows_end(&reading->cuda);
    rs_mpi_rows_end(&reading->mpi);
    reading->process->is_from_start &= !reading->was_paused;
    rs_map_free(&reading->memberships);
    rs_map_free(&reading->alike);
    rs_map_free(&reading->range_names);
    rs_import_rest(reading->process);
}

rs_status rs_otf2_read_processes(struct rs_otf2_source *source) {
    struct reading reading = {source, .stream_attribute = OTF2_UNDEFINED_ATTRIBUTE};
    for (size_t i = 0; i < source->attributes.numbers.capacity; i++) {
        const struct rs_map_slot *slot = &source->attributes.numbers.slots[i];
        if (slot->key &&
            strcmp(rs_otf2_text(source, source->attributes.items[slot->value.number - 1]),
                   "CUDA_STREAM_REF") == 0)
            reading.stream_attribute = (OTF2_AttributeRef)(slot->key - 1);
    }
    OTF2_EvtReaderCallbacks *callbacks = make_callbacks();
    rs_status status = RS_OK;
    for (size_t first = 0, count; first < source->locations.count && status == RS_OK;
         first += count) {
        const struct rs_event_location *locations = &source->locations.items[first];
        const struct rs_source_group *group = RS_DEFINED(&source->groups, locations->process);
        count = rs_otf2_count_of_process(source, first);
        rs_progress("reading", first, source->locations.count);
        if (!group || (source->world_size && group->rank < 0))
            continue;
        begin_process(&reading, group, locations->process);
        for (size_t i = 0; i < count && status == RS_OK; i++) {
            reading.location = &locations[i];
            reading.thread++;
            if (locations[i].type != OTF2_LOCATION_TYPE_METRIC)
                status = rs_otf2_read_events(source, &locations[i], callbacks, &reading);
            while (reading.open.count)
                close_region(&reading, reading.last_ns);
        }
        end_process(&reading);
    }
    OTF2_EvtReaderCallbacks_Delete(callbacks);
    rs_vector_free(&reading.open);
    rs_vector_free(&reading.events);
    return status;
}
