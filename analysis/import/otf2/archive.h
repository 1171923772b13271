/* An OTF2 archive that is being read, and its definitions. Its ids can be any numbers, so each kind
 * of definition has a map. One thread. */
#pragma once

#include "analysis/export/otf2/conventions.h"
#include "analysis/import/common/job.h"

#define RS_DEFINITIONS(type) \
    struct { \
        type *items; \
        size_t count, capacity; \
        struct rs_map numbers; \
    }

static inline uint64_t rs_otf2_key(uint64_t id) {
    return id + (id != UINT64_MAX);
}

/* NULL if it is not defined. */
#define RS_DEFINED(definitions, id) \
    ({ \
        const struct rs_map_slot *slot_ = rs_map_find(&(definitions)->numbers, rs_otf2_key(id)); \
        slot_ ? &(definitions)->items[slot_->value.number - 1] : NULL; \
    })

struct rs_event_location {
    OTF2_LocationRef id;
    OTF2_LocationType type;
    OTF2_StringRef name;
    OTF2_LocationGroupRef group, process; /* the second is the group's creator, or itself */
    uint64_t events;
};

struct rs_source_group {
    OTF2_LocationGroupRef creator;
    OTF2_SystemTreeNodeRef node;
    int32_t rank; /* in MPI, or -1 */
};

struct rs_source_region {
    OTF2_StringRef name, symbol;
    OTF2_RegionRole role;
    OTF2_Paradigm paradigm;
};

struct rs_source_members {
    RS_VECTOR(int32_t) ranks; /* empty for MPI_COMM_SELF */
    bool has_world_ranks;     /* events name those, and not places */
};

struct rs_source_property {
    OTF2_StringRef name, value;
};

struct rs_otf2_source {
    struct rs_imported_job *job;
    const char *path;
    OTF2_Reader *reader;
    bool is_own, is_eztrace;
    uint64_t ticks_per_second, first_tick;
    int64_t start_unix_ns; /* of that tick, or 0 */
    int32_t world_size;

    RS_DEFINITIONS(char *) strings;
    RS_DEFINITIONS(OTF2_StringRef) nodes, attributes; /* their names */
    RS_DEFINITIONS(struct rs_source_group) groups;
    RS_DEFINITIONS(struct rs_source_region) regions;
    RS_DEFINITIONS(struct rs_source_members) members; /* of MPI's groups */
    RS_DEFINITIONS(OTF2_GroupRef) comms;
    RS_DEFINITIONS(OTF2_MetricMemberRef) metrics; /* their first members */
    RS_VECTOR(struct rs_source_property) properties;
    RS_VECTOR(struct rs_event_location) locations; /* by process, threads first */
};

/* Empty if it is not defined. */
const char *rs_otf2_text(const struct rs_otf2_source *source, OTF2_StringRef string);

/* Times begin here, since a clock's correction can put an event before the archive's start. */
#define RS_OTF2_EPOCH_NS (3600 * RS_SECOND)
int64_t rs_otf2_time(const struct rs_otf2_source *source, OTF2_TimeStamp tick);

rs_status rs_otf2_read_events(struct rs_otf2_source *source,
                              const struct rs_event_location *location,
                              const OTF2_EvtReaderCallbacks *callbacks, void *context);

struct rs_imported_process *rs_otf2_add_process(const struct rs_otf2_source *source);

/* The locations from `first` on that are of its process. */
size_t rs_otf2_count_of_process(const struct rs_otf2_source *source, size_t first);

/* events.c reads any tool's archive, and own_rows.c rankscope's. */
rs_status rs_otf2_read_processes(struct rs_otf2_source *source);
rs_status rs_otf2_read_own_rows(struct rs_otf2_source *source);

#define RS_UNUSED __attribute__((unused))

/* How every callback for an event begins. */
#define RS_OTF2_EVENT \
    RS_UNUSED OTF2_LocationRef location, RS_UNUSED OTF2_TimeStamp tick, \
        RS_UNUSED uint64_t position, void *context, RS_UNUSED OTF2_AttributeList *attributes
