#include "analysis/import/otf2/archive.h"

#include "analysis/import/common/readers.h"
#include "analysis/support/allocation.h"

#define DEFINE(definitions, id, ...) \
    RS_ITEM_AT(&(definitions)->numbers, rs_otf2_key(id), definitions, __VA_ARGS__)

struct reading {
    struct rs_otf2_source *source;
    RS_VECTOR(uint64_t) world; /* a location for each rank */
};

static struct rs_otf2_source *source_of(void *context) {
    return ((struct reading *)context)->source;
}

static OTF2_CallbackCode on_clock(void *context, uint64_t resolution, uint64_t offset,
                                  RS_UNUSED uint64_t length, uint64_t unix_ns) {
    struct rs_otf2_source *source = source_of(context);
    source->ticks_per_second = RS_MAX(resolution, 1);
    source->first_tick = offset;
    source->start_unix_ns =
        unix_ns > RS_OTF2_EPOCH_NS && unix_ns < INT64_MAX / 4 ? (int64_t)unix_ns : 0;
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_string(void *context, OTF2_StringRef id, const char *text) {
    struct rs_otf2_source *source = source_of(context);
    DEFINE(&source->strings, id, rs_non_null(strdup(text)));
    source->is_eztrace |= strcmp(text, "EZTrace finalize") == 0 || strcmp(text, "P#0T#0") == 0;
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_attribute(void *context, OTF2_AttributeRef id, OTF2_StringRef name,
                                      RS_UNUSED OTF2_StringRef description,
                                      RS_UNUSED OTF2_Type type) {
    DEFINE(&source_of(context)->attributes, id, name);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_metric(void *context, OTF2_MetricRef id, uint8_t count,
                                   const OTF2_MetricMemberRef *members,
                                   RS_UNUSED OTF2_MetricOccurrence occurrence,
                                   RS_UNUSED OTF2_RecorderKind kind) {
    if (count)
        DEFINE(&source_of(context)->metrics, id, *members);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_node(void *context, OTF2_SystemTreeNodeRef id, OTF2_StringRef name,
                                 RS_UNUSED OTF2_StringRef kind, OTF2_SystemTreeNodeRef parent) {
    if (parent != OTF2_UNDEFINED_SYSTEM_TREE_NODE) /* the root is the machine, or the program */
        DEFINE(&source_of(context)->nodes, id, name);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_location_group(void *context, OTF2_LocationGroupRef id,
                                           RS_UNUSED OTF2_StringRef name,
                                           OTF2_LocationGroupType type, OTF2_SystemTreeNodeRef node,
                                           OTF2_LocationGroupRef creator) {
    DEFINE(&source_of(context)->groups, id,
           (struct rs_source_group){type == OTF2_LOCATION_GROUP_TYPE_ACCELERATOR ? creator : id,
                                    node, -1});
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_property(void *context, RS_UNUSED OTF2_LocationGroupRef group,
                                     OTF2_StringRef name, OTF2_Type type,
                                     OTF2_AttributeValue value) {
    if (type == OTF2_TYPE_STRING)
        RS_PUSH(&source_of(context)->properties,
                (struct rs_source_property){name, value.stringRef});
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_location(void *context, OTF2_LocationRef id, OTF2_StringRef name,
                                     OTF2_LocationType type, uint64_t events,
                                     OTF2_LocationGroupRef group) {
    RS_PUSH(&source_of(context)->locations,
            (struct rs_event_location){id, type, name, group, group, events});
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_region(void *context, OTF2_RegionRef id, OTF2_StringRef name,
                                   OTF2_StringRef symbol, RS_UNUSED OTF2_StringRef description,
                                   OTF2_RegionRole role, OTF2_Paradigm paradigm,
                                   RS_UNUSED OTF2_RegionFlag flags, RS_UNUSED OTF2_StringRef file,
                                   RS_UNUSED uint32_t first_line, RS_UNUSED uint32_t last_line) {
    DEFINE(&source_of(context)->regions, id,
           (struct rs_source_region){name, symbol, role, paradigm});
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_group(void *context, OTF2_GroupRef id, RS_UNUSED OTF2_StringRef name,
                                  OTF2_GroupType type, OTF2_Paradigm paradigm, OTF2_GroupFlag flags,
                                  uint32_t count, const uint64_t *members) {
    struct reading *reading = context;
    if (paradigm != OTF2_PARADIGM_MPI)
        return OTF2_CALLBACK_SUCCESS;
    if (type == OTF2_GROUP_TYPE_COMM_LOCATIONS) {
        reading->world.count = 0;
        for (uint32_t i = 0; i < count; i++)
            RS_PUSH(&reading->world, members[i]);
        return OTF2_CALLBACK_SUCCESS;
    }
    struct rs_source_members *group = DEFINE(
        &reading->source->members, id,
        (struct rs_source_members){.has_world_ranks = flags & OTF2_GROUP_FLAG_GLOBAL_MEMBERS});
    group->ranks.count = 0;
    for (uint32_t i = 0; i < count; i++)
        RS_PUSH(&group->ranks, (int32_t)members[i]);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_comm(void *context, OTF2_CommRef id, RS_UNUSED OTF2_StringRef name,
                                 OTF2_GroupRef group, RS_UNUSED OTF2_CommRef parent,
                                 RS_UNUSED OTF2_CommFlag flags) {
    DEFINE(&source_of(context)->comms, id, group);
    return OTF2_CALLBACK_SUCCESS;
}

static int by_process(const struct rs_event_location *a, const struct rs_event_location *b) {
    return a->process != b->process ? RS_COMPARE(a->process, b->process)
           : a->type != b->type     ? RS_COMPARE(a->type, b->type)
                                    : RS_COMPARE(a->id, b->id);
}

static void place_locations(struct reading *reading) {
    struct rs_otf2_source *source = reading->source;
    struct rs_map ranks = {0};
    for (size_t rank = 0; rank < reading->world.count; rank++)
        rs_map_at(&ranks, rs_otf2_key(reading->world.items[rank]))->number = rank;
    source->world_size = (int32_t)RS_MIN(reading->world.count, INT32_MAX);
    RS_VECTOR_EACH (location, &source->locations) {
        struct rs_source_group *group = RS_DEFINED(&source->groups, location->group);
        const struct rs_map_slot *rank = rs_map_find(&ranks, rs_otf2_key(location->id));
        if (group && rank)
            group->rank = (int32_t)rank->value.number;
        if (group)
            location->process = group->creator;
        OTF2_Reader_SelectLocation(source->reader, location->id);
    }
    rs_vector_sort(&source->locations, by_process);
    rs_map_free(&ranks);
}

static void read_definitions(struct rs_otf2_source *source) {
    struct reading reading = {.source = source};
    OTF2_GlobalDefReader *definitions = OTF2_Reader_GetGlobalDefReader(source->reader);
    if (!definitions)
        return;
    OTF2_GlobalDefReaderCallbacks *callbacks = rs_non_null(OTF2_GlobalDefReaderCallbacks_New());
    OTF2_GlobalDefReaderCallbacks_SetClockPropertiesCallback(callbacks, on_clock);
    OTF2_GlobalDefReaderCallbacks_SetStringCallback(callbacks, on_string);
    OTF2_GlobalDefReaderCallbacks_SetAttributeCallback(callbacks, on_attribute);
    OTF2_GlobalDefReaderCallbacks_SetMetricClassCallback(callbacks, on_metric);
    OTF2_GlobalDefReaderCallbacks_SetSystemTreeNodeCallback(callbacks, on_node);
    OTF2_GlobalDefReaderCallbacks_SetLocationGroupCallback(callbacks, on_location_group);
    OTF2_GlobalDefReaderCallbacks_SetLocationGroupPropertyCallback(callbacks, on_property);
    OTF2_GlobalDefReaderCallbacks_SetLocationCallback(callbacks, on_location);
    OTF2_GlobalDefReaderCallbacks_SetRegionCallback(callbacks, on_region);
    OTF2_GlobalDefReaderCallbacks_SetGroupCallback(callbacks, on_group);
    OTF2_GlobalDefReaderCallbacks_SetCommCallback(callbacks, on_comm);
    OTF2_Reader_RegisterGlobalDefCallbacks(source->reader, definitions, callbacks, &reading);
    OTF2_GlobalDefReaderCallbacks_Delete(callbacks);
    uint64_t count;
    OTF2_Reader_ReadAllGlobalDefinitions(source->reader, definitions, &count);
    place_locations(&reading);
    rs_vector_free(&reading.world);
}

/* Close it after a failure too. */
static rs_status open_source(struct rs_otf2_source *source) {
    rs_otf2_catch_errors();
    source->ticks_per_second = RS_SECOND;
    source->reader = OTF2_Reader_Open(source->path);
    if (!source->reader)
        return rs_otf2_status() == RS_OK ? rs_fail("OTF2 cannot open it") : RS_FAILED;
    OTF2_Reader_SetSerialCollectiveCallbacks(source->reader);
    char *creator = NULL;
    OTF2_Reader_GetCreator(source->reader, &creator);
    source->is_own = creator && strncmp(creator, RS_OTF2_CREATOR " ", sizeof RS_OTF2_CREATOR) == 0;
    free(creator);
    read_definitions(source);
    OTF2_Reader_OpenDefFiles(source->reader);
    OTF2_Reader_OpenEvtFiles(source->reader);
    return rs_otf2_status();
}

#define FREE(definitions) (rs_vector_free(definitions), rs_map_free(&(definitions)->numbers))

static void close_source(struct rs_otf2_source *source) {
    if (source->reader)
        OTF2_Reader_Close(source->reader);
    RS_VECTOR_EACH (text, &source->strings)
        free(*text);
    RS_VECTOR_EACH (group, &source->members)
        rs_vector_free(&group->ranks);
    FREE(&source->strings);
    FREE(&source->nodes);
    FREE(&source->attributes);
    FREE(&source->groups);
    FREE(&source->regions);
    FREE(&source->members);
    FREE(&source->comms);
    FREE(&source->metrics);
    rs_vector_free(&source->properties);
    rs_vector_free(&source->locations);
}

const char *rs_otf2_text(const struct rs_otf2_source *source, OTF2_StringRef string) {
    char *const *text = RS_DEFINED(&source->strings, string);
    return text ? *text : "";
}

int64_t rs_otf2_time(const struct rs_otf2_source *source, OTF2_TimeStamp tick) {
    return RS_OTF2_EPOCH_NS + (int64_t)((__int128)(int64_t)(tick - source->first_tick) * RS_SECOND /
                                        source->ticks_per_second);
}

/* A location's own definitions are optional. They map its ids and its clock to the archive's. */
rs_status rs_otf2_read_events(struct rs_otf2_source *source,
                              const struct rs_event_location *location,
                              const OTF2_EvtReaderCallbacks *callbacks, void *context) {
    uint64_t count = 0;
    OTF2_EvtReader *events = OTF2_Reader_GetEvtReader(source->reader, location->id);
    if (!events)
        return location->events ? rs_otf2_status() : (rs_otf2_catch_errors(), RS_OK);
    OTF2_DefReader *definitions = OTF2_Reader_GetDefReader(source->reader, location->id);
    if (definitions) {
        OTF2_Reader_ReadAllLocalDefinitions(source->reader, definitions, &count);
        OTF2_Reader_CloseDefReader(source->reader, definitions);
    } else {
        rs_otf2_catch_errors();
    }
    OTF2_Reader_RegisterEvtCallbacks(source->reader, events, callbacks, context);
    OTF2_Reader_ReadAllLocalEvents(source->reader, events, &count);
    OTF2_Reader_CloseEvtReader(source->reader, events);
    if (rs_otf2_status() != RS_OK || count < location->events)
        return rs_fail("the events of location %llu are %s", (unsigned long long)location->id,
                       count < location->events ? "cut short or damaged" : "damaged");
    return RS_OK;
}

struct rs_imported_process *rs_otf2_add_process(const struct rs_otf2_source *source) {
    struct rs_imported_process *process = rs_import_process(source->job, source->path);
    process->world_size = source->world_size;
    process->wall_offset_ns = source->start_unix_ns ? source->start_unix_ns - RS_OTF2_EPOCH_NS : 0;
    /* A row of /mpi has only 16 bits for its function. */
    for (size_t i = 0; source->strings.count > INT16_MAX && i < source->strings.count; i++)
        if (strncmp(source->strings.items[i], "MPI_", 4) == 0)
            rs_spool_string(&process->spool, source->strings.items[i]);
    return process;
}

size_t rs_otf2_count_of_process(const struct rs_otf2_source *source, size_t first) {
    size_t end = first;
    while (end < source->locations.count &&
           source->locations.items[end].process == source->locations.items[first].process)
        end++;
    return end - first;
}

rs_status rs_read_otf2(struct rs_imported_job *job, const char *anchor_path) {
    struct rs_otf2_source source = {.job = job, .path = anchor_path};
    rs_status status = open_source(&source);
    if (status == RS_OK)
        status = source.is_own ? rs_otf2_read_own_rows(&source) : rs_otf2_read_processes(&source);
    close_source(&source);
    return status == RS_OK && !job->processes.count ? rs_fail("it has no process") : status;
}
