#include "format/scan_records.h"

#include "base/secrets.h"
#include "base/text.h"

enum { MOST_STRING_NUMBER = 1 << 22, MOST_MEMBERSHIPS = 1 << 20 };

size_t rs_definition_strings(enum rs_definition kind) {
    static const size_t counts[RS_DEFINITION_KINDS] = {[RS_DEFINE_GPU] = 4,
                                                       [RS_DEFINE_SITE] = 2,
                                                       [RS_DEFINE_COMMUNICATOR] = 1,
                                                       [RS_DEFINE_ATTRIBUTE] = 2,
                                                       [RS_DEFINE_FRAME] = 2};
    return counts[kind];
}

static rs_status malformed(const struct rs_record *record) {
    return rs_fail("a record of type %u is malformed", record->type);
}

static rs_status copy_out(const struct rs_record *record, void *to, size_t size) {
    if (record->size < size)
        return malformed(record);
    memcpy(to, record->content, size);
    return RS_OK;
}

static rs_status add_string(struct rs_spool_scanner *scanner, size_t local, const char *raw) {
    struct rs_scan *scan = scanner->scan;
    char *text = raw ? rs_text_utf8(raw) : NULL;
    if (text)
        rs_hide_url_secrets(text);
    int64_t number =
        text ? rs_set_add(&scanner->catalog->sets[RS_DEFINE_STRING], text, strlen(text)) : -1;
    free(text);
    if (number < 0)
        return RS_FAILED;
    if (local >= RS_FIRST_PASSING_STRING) {
        scan->first_passing_string = (int64_t)(local - scan->passing_strings.count);
        return rs_vector_push(&scan->passing_strings, (int32_t)number);
    }
    __typeof__(&scan->numbers[0]) numbers = &scan->numbers[RS_DEFINE_STRING];
    while (numbers->count <= local)
        if (rs_vector_push(numbers, 0) != RS_OK)
            return RS_FAILED;
    numbers->items[local] = (int32_t)number;
    return RS_OK;
}

static bool can_be_defined(const struct rs_scan *scan, int64_t local) {
    int64_t count = (int64_t)scan->passing_strings.count;
    if (local < RS_FIRST_PASSING_STRING)
        return local <= MOST_STRING_NUMBER;
    return !count || local == scan->first_passing_string + count;
}

static rs_status define_string(struct rs_spool_scanner *scanner, const struct rs_record *record) {
    uint32_t local;
    if (copy_out(record, &local, sizeof local) != RS_OK || !can_be_defined(scanner->scan, local))
        return malformed(record);

    char *raw = rs_text_format("%.*s", (int)(record->size - sizeof local),
                               (const char *)record->content + sizeof local);
    rs_status status = add_string(scanner, local, raw);
    free(raw);
    return status;
}

int32_t rs_spool_scanner_string(struct rs_spool_scanner *scanner, const char *text) {
    size_t local = scanner->scan->numbers[RS_DEFINE_STRING].count + 1;
    return add_string(scanner, local, text) == RS_OK ? (int32_t)local : -1;
}

static rs_status define(struct rs_spool_scanner *scanner, enum rs_definition kind,
                        const struct rs_record *record, size_t size) {
    scanner->scratch.count = 0;
    if (record->size < size)
        return malformed(record);
    if (rs_bytes_append(&scanner->scratch, record->content, size) != RS_OK)
        return RS_FAILED;
    int32_t *strings = (int32_t *)scanner->scratch.items;
    for (size_t i = 0; i < rs_definition_strings(kind); i++)
        strings[i] = rs_scan_number(scanner->scan, RS_DEFINE_STRING, strings[i]);
    int64_t number = rs_set_add(&scanner->catalog->sets[kind], strings, size);
    return number < 0 ? RS_FAILED : rs_vector_push(&scanner->scan->numbers[kind], (int32_t)number);
}

/* The spool is private, but the file is not. The catalog's own text is changed, so that none of
 * its strings holds the secrets. */
static rs_status define_attribute(struct rs_spool_scanner *scanner,
                                  const struct rs_record *record) {
    struct rs_attribute_record attribute;
    if (copy_out(record, &attribute, sizeof attribute) != RS_OK)
        return RS_FAILED;
    int32_t name = rs_scan_number(scanner->scan, RS_DEFINE_STRING, attribute.name);
    int32_t value = rs_scan_number(scanner->scan, RS_DEFINE_STRING, attribute.value);
    const char *key = rs_catalog_text(scanner->catalog, name);
    if (strcmp(key, RS_COMMAND_ATTRIBUTE) == 0 || strcmp(key, RS_JOB_NAME_ATTRIBUTE) == 0)
        rs_hide_command_secrets((char *)rs_catalog_text(scanner->catalog, value));
    return define(scanner, RS_DEFINE_ATTRIBUTE, record, sizeof attribute);
}

static rs_status define_communicator(struct rs_spool_scanner *scanner,
                                     const struct rs_record *record) {
    struct rs_communicator_definition comm;
    if (copy_out(record, &comm, sizeof comm) != RS_OK || comm.size < 0 || comm.remote_size < 0 ||
        comm.has_memberships)
        return malformed(record);
    size_t members = (size_t)comm.size + (size_t)comm.remote_size;
    return define(scanner, RS_DEFINE_COMMUNICATOR, record, sizeof comm + members * sizeof(int32_t));
}

static rs_status define_frame(struct rs_spool_scanner *scanner, const struct rs_record *record) {
    struct rs_frame_record frame;
    if (copy_out(record, &frame, sizeof frame) != RS_OK)
        return RS_FAILED;
    frame.caller = rs_scan_number(scanner->scan, RS_DEFINE_FRAME, frame.caller);
    if (frame.kind == RS_FRAME_NAMED)
        frame.function = rs_scan_number(scanner->scan, RS_DEFINE_STRING, frame.function);
    return define(scanner, RS_DEFINE_FRAME,
                  &(struct rs_record){record->type, sizeof frame, (unsigned char *)&frame},
                  sizeof frame);
}

static rs_status define_membership(struct rs_spool_scanner *scanner,
                                   const struct rs_record *record) {
    struct rs_scan *scan = scanner->scan;
    struct rs_membership_record membership;
    if (copy_out(record, &membership, sizeof membership) != RS_OK ||
        (uint32_t)membership.number > MOST_MEMBERSHIPS || membership.size > MOST_MEMBERSHIPS ||
        membership.place < 0 || membership.place >= membership.size)
        return malformed(record);
    struct rs_communicator_definition comm = {
        rs_scan_number(scan, RS_DEFINE_STRING, membership.kind), membership.size,
        .has_memberships = true, .identity = membership.identity};
    size_t size = sizeof comm + (size_t)membership.size * sizeof(int32_t);
    if (rs_vector_reserve(&scanner->scratch, size) != RS_OK)
        return RS_FAILED;
    memcpy(memset(scanner->scratch.items, -1, size), &comm, sizeof comm);
    if (record->size - sizeof membership == size - sizeof comm)
        memcpy(scanner->scratch.items + sizeof comm, record->content + sizeof membership,
               size - sizeof comm);
    int64_t number =
        rs_set_add(&scanner->catalog->sets[RS_DEFINE_COMMUNICATOR], scanner->scratch.items, size);
    rs_status status = number < 0 ? RS_FAILED : RS_OK;
    while (status == RS_OK && scan->memberships.count <= (size_t)membership.number)
        status = rs_vector_push(&scan->memberships, (struct rs_nccl_membership){.comm = -1});
    if (status == RS_OK)
        scan->memberships.items[membership.number] =
            (struct rs_nccl_membership){(int32_t)number, membership.place};
    return status;
}

rs_status rs_spool_scanner_add_pair(struct rs_spool_scanner *scanner,
                                    struct rs_clock_pair_record pair) {
    if (pair.clock >= RS_PAIR_CLOCKS || !rs_is_reading(pair.ticks) || !rs_is_reading(pair.other_ns))
        return rs_fail("a clock reading is malformed");
    rs_clock_pairs *pairs = &scanner->scan->pairs[pair.clock];
    if (pairs->count && pair.ticks <= pairs->items[pairs->count - 1].ticks)
        return RS_OK;
    scanner->scan->first_ticks = RS_MIN(scanner->scan->first_ticks, pair.ticks);
    return rs_vector_push(pairs, pair);
}

static rs_status add_probe(struct rs_scan *scan, const struct rs_record *record) {
    struct rs_clock_probe_record probe;
    if (copy_out(record, &probe, sizeof probe) != RS_OK || !rs_is_reading(probe.sent_ticks) ||
        !rs_is_reading(probe.peer_ticks) || !rs_is_reading(probe.returned_ticks))
        return malformed(record);
    return rs_vector_push(&scan->probes, probe);
}

uint64_t rs_row_key(const struct rs_record *record) {
    struct {
        int64_t start, duration;
        uint32_t what;
    } row = {0};
    memcpy(&row, record->content, RS_MIN(record->size, sizeof row));
    return rs_hash_combine(rs_hash_combine(record->type, (uint64_t)row.start), row.what) | 1;
}

static rs_status add_losses(struct rs_scan *scan, const struct rs_record *record) {
    int64_t row[rs_gaps_columns];
    rs_record_unpack(&rs_tables[rs_table_gaps], record->content, record->size, 0, row);
    if (__builtin_add_overflow(scan->dropped, row[rs_gaps_dropped], &scan->dropped) ||
        __builtin_add_overflow(scan->invalid, row[rs_gaps_invalid], &scan->invalid))
        return malformed(record);
    return RS_OK;
}

static rs_status add_row(struct rs_spool_scanner *scanner, const struct rs_record *record) {
    struct rs_scan *scan = scanner->scan;
    int64_t span[2];
    if (copy_out(record, span, sizeof span) != RS_OK || !rs_is_reading(span[RS_COLUMN_START]) ||
        record->type == rs_table_clock)
        return malformed(record);
    rs_extents *extents = &scan->extents[record->type];
    if ((!extents->count || extents->items[extents->count - 1].offset != scanner->block.offset) &&
        rs_vector_push(extents, scanner->block) != RS_OK)
        return RS_FAILED;
    struct rs_extent *extent = &extents->items[extents->count - 1];
    extent->first_start = RS_MIN(extent->first_start, span[RS_COLUMN_START]);
    extent->rows++;
    scan->rows[record->type]++;
    if (rs_tables[record->type].time_source == RS_TIME_HOST)
        scan->first_ticks = RS_MIN(scan->first_ticks, span[RS_COLUMN_START]);
    struct rs_map_slot *open =
        scanner->open_rows.count ? rs_map_find(&scanner->open_rows, rs_row_key(record)) : NULL;
    if (open)
        rs_map_remove(&scanner->open_rows, open);
    return record->type == rs_table_gaps ? add_losses(scan, record) : RS_OK;
}

rs_status rs_spool_scanner_add(struct rs_spool_scanner *scanner, const struct rs_record *record) {
    struct rs_scan *scan = scanner->scan;
    if (record->type < RS_TABLE_COUNT && rs_tables[record->type].layout == RS_LAYOUT_PROCESS)
        return add_row(scanner, record);
    struct rs_clock_pair_record pair;
    switch (record->type) {
    case rs_table_gpus:
        return define(scanner, RS_DEFINE_GPU, record, sizeof(struct rs_gpus_record));
    case rs_table_sites:
        return define(scanner, RS_DEFINE_SITE, record, sizeof(struct rs_sites_record));
    case RS_RECORD_STRING:
        return define_string(scanner, record);
    case RS_RECORD_ATTRIBUTE:
        return define_attribute(scanner, record);
    case RS_RECORD_COMMUNICATOR:
        return define_communicator(scanner, record);
    case RS_RECORD_FRAME:
        return define_frame(scanner, record);
    case RS_RECORD_MEMBERSHIP:
        return define_membership(scanner, record);
    case RS_RECORD_IDENTITY:
        return copy_out(record, &scan->identity, sizeof scan->identity);
    case RS_RECORD_CLOCK_PAIR:
        return copy_out(record, &pair, sizeof pair) == RS_OK
                   ? rs_spool_scanner_add_pair(scanner, pair)
                   : RS_FAILED;
    case RS_RECORD_CLOCK_PROBE:
        return add_probe(scan, record);
    default:
        return rs_fail("it has records of the unknown type %u; use a newer rankscope",
                       record->type);
    }
}
