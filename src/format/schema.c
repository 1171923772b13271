#include "format/schema.h"

#include "base/numbers.h"

#define DESCRIBE_COLUMN(table, name, spool_type, file_type, role, fallback, unit, description) \
    {#name, unit, description, RS_TYPE_##file_type, RS_ROLE_##role, fallback},

#define DESCRIBE_COLUMNS(table, ...) \
    _Static_assert((int)rs_##table##_columns <= (int)RS_MOST_COLUMNS, "too many columns"); \
    static const struct rs_column table##_columns[] = {RS_COLUMNS_##table(DESCRIBE_COLUMN, table)};
RS_TABLES(DESCRIBE_COLUMNS)

#define DESCRIBE_TABLE(table, layout, clock, description) \
    {#table,          description,     RS_LAYOUT_##layout, \
     RS_TIME_##clock, table##_columns, RS_COUNT_OF(table##_columns)},
const struct rs_table rs_tables[RS_TABLE_COUNT] = {RS_TABLES(DESCRIBE_TABLE)};

size_t rs_file_type_size(enum rs_file_type type) {
    static const size_t sizes[] = {1, 4, 4, 8, 8};
    return sizes[type];
}

static int64_t bits_of(double value) {
    return (union rs_real){value}.bits;
}

static int64_t as_it_is(int64_t value) {
    return value;
}

#define UNPACK_COLUMN(table, name, spool_type, file_type, role, fallback, ...) \
    row[rs_##table##_##name] = \
        RS_SIZE_BEFORE(table, name) + sizeof(spool_type) <= size \
            ? _Generic((spool_type)0, double \
                       : bits_of, default \
                       : as_it_is)(((const struct rs_##table##_record *)record)->name) \
        : RS_ROLE_##role == RS_ROLE_THREAD ? thread \
                                           : (fallback);

#define UNPACK_TABLE(table, ...) \
    static void unpack_##table(const void *record, size_t size, int32_t thread, int64_t *row) { \
        RS_COLUMNS_##table(UNPACK_COLUMN, table) \
    }
RS_TABLES(UNPACK_TABLE)

void rs_record_unpack(const struct rs_table *table, const void *record, size_t size, int32_t thread,
                      int64_t *row) {
#define LIST_UNPACKER(table, ...) unpack_##table,
    static __typeof__(unpack_mpi) *const unpackers[] = {RS_TABLES(LIST_UNPACKER)};
    unpackers[table - rs_tables](record, size, thread, row);
}

static double real_of(int64_t bits) {
    return (union rs_real){.bits = bits}.value;
}

#define PACK_COLUMN(table, name, spool_type, ...) \
    ((struct rs_##table##_record *)record)->name = \
        (spool_type) _Generic((spool_type)0, double \
                              : real_of, default \
                              : as_it_is)(row[rs_##table##_##name]);

#define PACK_TABLE(table, ...) \
    static size_t pack_##table(const int64_t *row, void *record) { \
        RS_COLUMNS_##table(PACK_COLUMN, table) return sizeof(struct rs_##table##_record); \
    }
RS_TABLES(PACK_TABLE)

size_t rs_record_pack(const struct rs_table *table, const int64_t *row, void *record) {
#define LIST_PACKER(table, ...) pack_##table,
    static __typeof__(pack_mpi) *const packers[] = {RS_TABLES(LIST_PACKER)};
    return packers[table - rs_tables](row, record);
}
