/* Reads a spool once: checks its blocks, keeps its definitions and clock readings, and notes where
 * each table's rows lie. Memory grows with definitions and blocks, not with rows. One thread. */
#pragma once

#include "base/set.h"
#include "format/spool.h"

/* The kinds of definition. Each but a string begins with some string numbers. */
enum rs_definition {
    RS_DEFINE_STRING,
    RS_DEFINE_GPU,          /* struct rs_gpus_record */
    RS_DEFINE_SITE,         /* struct rs_sites_record */
    RS_DEFINE_COMMUNICATOR, /* struct rs_communicator_definition and its members */
    RS_DEFINE_ATTRIBUTE,    /* struct rs_attribute_record */
    RS_DEFINE_FRAME, /* struct rs_frame_record, until store/write/frames.h has replaced them */
    RS_DEFINITION_KINDS
};

size_t rs_definition_strings(enum rs_definition kind);

/* The definitions of many spools, each held once. String 0 is the empty one. */
struct rs_catalog {
    struct rs_set sets[RS_DEFINITION_KINDS];
};

static inline const char *rs_catalog_text(const struct rs_catalog *catalog, int64_t string) {
    return rs_set_member(&catalog->sets[RS_DEFINE_STRING], (size_t)string, NULL);
}

enum { RS_EXTENT_ADDED = -1 };

/* A block that holds rows of one table. */
struct rs_extent {
    int64_t offset; /* of its header in the file; RS_EXTENT_ADDED for the scan's added rows */
    int32_t thread;
    uint32_t rows;
    int64_t first_start;     /* the least, as recorded */
    int64_t delivered_ticks; /* the block was written before this */
};

typedef RS_VECTOR(struct rs_extent) rs_extents;
typedef RS_VECTOR(struct rs_clock_pair_record) rs_clock_pairs;

struct rs_nccl_membership {
    int32_t comm, place; /* comm is the catalog's number, or -1 */
};

struct rs_scan {
    const char *path;
    enum rs_coverage coverage;
    struct rs_identity_record identity; /* with local string numbers */
    int32_t last_cpu_use;
    int64_t dropped, invalid;
    int64_t first_ticks, last_ticks;

    /* From the process's own numbers to the catalog's. */
    RS_VECTOR(int32_t) numbers[RS_DEFINITION_KINDS];
    RS_VECTOR(int32_t) passing_strings; /* the same, from `first_passing_string` on */
    int64_t first_passing_string;
    RS_VECTOR(struct rs_nccl_membership) memberships;
    rs_clock_pairs pairs[RS_PAIR_CLOCKS];
    RS_VECTOR(struct rs_clock_probe_record) probes;
    rs_extents extents[RS_TABLE_COUNT];
    int64_t rows[RS_TABLE_COUNT];
    rs_bytes added; /* rows that are in no block: what was still open, and gaps in the spool */
};

/* Keeps every whole block whose definitions are there, and adds a gap for what it lacks. `note`,
 * unless NULL, becomes a gap at the end. `path` must outlive the scan, which must be freed after a
 * failure too. */
rs_status rs_scan_spool(const char *path, const char *note, struct rs_catalog *catalog,
                        struct rs_scan *scan);

/* The catalog's number for one of the process's; the empty string or -1 for one never defined. */
static inline int32_t rs_scan_number(const struct rs_scan *scan, enum rs_definition kind,
                                     int64_t local) {
    if (local >= 0 && (size_t)local < scan->numbers[kind].count)
        return scan->numbers[kind].items[local];
    if (kind != RS_DEFINE_STRING)
        return -1;
    size_t passing = (size_t)(local - scan->first_passing_string);
    return passing < scan->passing_strings.count ? scan->passing_strings.items[passing] : 0;
}

void rs_scan_free(struct rs_scan *scan);
void rs_catalog_free(struct rs_catalog *catalog);
