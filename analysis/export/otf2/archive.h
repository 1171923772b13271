/* An OTF2 archive that is being written. Events come first, and the definitions that they have used
 * last. One thread. */
#pragma once

#include "analysis/export/otf2/conventions.h"
#include "analysis/trace/scanner.h"
#include "base/set.h"

struct rs_otf2_location {
    OTF2_LocationRef id;
    OTF2_LocationType type;
    OTF2_StringRef name;
    OTF2_LocationGroupRef group;
    uint64_t events;
};

struct rs_otf2_region {
    enum rs_table_id table;
    int64_t name; /* in the trace; a copy's kind, and 0 for a fill */
};

/* One process's use of a GPU. Their location groups follow those of the processes. */
struct rs_otf2_accelerator {
    size_t process;
    int64_t gpu;
};

struct rs_otf2_archive {
    const struct rs_trace *trace;
    OTF2_Archive *archive;
    rs_status status;      /* of reading the trace */
    struct rs_set strings; /* those after the trace's */
    RS_VECTOR(struct rs_otf2_location) locations;
    RS_VECTOR(struct rs_otf2_accelerator) accelerators;
    RS_VECTOR(struct rs_otf2_region) regions;
    RS_VECTOR(int64_t) comms; /* rows of /communicators; the first is the world, or -1 */
    struct rs_map region_numbers, comm_numbers;
    OTF2_TimeStamp last_time;
};

OTF2_StringRef rs_otf2_string(struct rs_otf2_archive *archive, const char *text);

/* Also the number of its member of a metric, whose own is its table's. */
OTF2_AttributeRef rs_otf2_attribute(enum rs_table_id table, size_t column);
OTF2_Type rs_otf2_column_type(const struct rs_column *column);

/* definitions.c. The location with a process's number is its thread of MPI. */
void rs_otf2_write_definitions(struct rs_otf2_archive *archive);
