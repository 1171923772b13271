#include "store/read/reader.h"

#include "base/numbers.h"
#include "base/text.h"
#include "base/vector.h"
#include "format/spool.h"
#include "store/hdf5/calls.h"
#include "store/hdf5/column_sum.h"
#include "system/memory.h"
#include "system/path.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* 36 years; sums of a few such times cannot overflow. */
#define MOST_TIME_NS (INT64_C(1) << 60)

void rs_rows_free(struct rs_rows *rows) {
    for (size_t i = 0; i < RS_MOST_COLUMNS; i++)
        free(rows->column[i]);
    *rows = (struct rs_rows){0};
}

struct range {
    int64_t least, greatest;
};

static struct range allowed(const struct rs_trace *trace, enum rs_role role) {
    switch (role) {
    case RS_ROLE_TIME:
        return (struct range){-MOST_TIME_NS, MOST_TIME_NS};
    case RS_ROLE_DURATION:
        return (struct range){0, MOST_TIME_NS};
    case RS_ROLE_STRING:
        return (struct range){0, (int64_t)trace->string_count - 1};
    case RS_ROLE_COMM:
        return (struct range){-1, trace->row_count[rs_table_communicators] - 1};
    case RS_ROLE_GPU:
        return (struct range){-1, trace->row_count[rs_table_gpus] - 1};
    case RS_ROLE_SITE:
        return (struct range){-1, trace->row_count[rs_table_sites] - 1};
    case RS_ROLE_FRAME:
        return (struct range){-1, trace->row_count[rs_table_frames] - 1};
    case RS_ROLE_RANK:
        return (struct range){-1, trace->row_count[rs_table_processes] - 1};
    case RS_ROLE_EVENT:
        return (struct range){0, RS_EVENT_COUNT - 1};
    default:
        return (struct range){INT64_MIN, INT64_MAX};
    }
}

/* In place and from the end. Several times faster than letting HDF5 convert. */
static void widen(int64_t *values, size_t count, enum rs_file_type type) {
    const unsigned char *narrow = (const unsigned char *)values;
    for (size_t i = count; type < RS_TYPE_I64 && i-- > 0;) {
        int32_t word;
        if (type == RS_TYPE_I8)
            word = (int32_t)(narrow[i] ^ 0x80U) - 0x80;
        else
            memcpy(&word, narrow + i * sizeof word, sizeof word);
        values[i] = type == RS_TYPE_U32 ? (int64_t)(uint32_t)word : word;
    }
}

static bool begins_process(const struct rs_trace *trace, enum rs_table_id table, int64_t row) {
    const int64_t *offsets = trace->offsets[table];
    size_t low = RS_BISECT(i, 0, trace->process_count, offsets[i] < row);
    return offsets[low] == row;
}

static rs_status read_column(const struct rs_trace *trace, enum rs_table_id table, size_t index,
                             int64_t first, struct rs_rows *rows) {
    const struct rs_column *column = &rs_tables[table].columns[index];
    if (rows->count > rows->capacity[index] &&
        rs_vector_grow(&rows->column[index], &rows->capacity[index], rows->count,
                       sizeof(int64_t)) != RS_OK)
        return RS_FAILED;
    int64_t *values = rows->column[index];
    if (trace->datasets[table][index] < 0) {
        for (size_t i = 0; i < rows->count; i++)
            values[i] = column->fallback;
        return RS_OK;
    }
    if (rs_hdf5_read(trace->datasets[table][index], rs_hdf5_type(column->type), first,
                     (int64_t)rows->count, values) != RS_OK)
        return RS_FAILED;
    if (trace->sums)
        trace->sums[table][index] +=
            rs_column_sum(values, column->type, first, (int64_t)rows->count);
    widen(values, rows->count, column->type);
    struct range range = allowed(trace, column->role);
    for (size_t i = 0; i < rows->count; i++)
        if (values[i] < range.least || values[i] > range.greatest)
            return rs_fail("row %" PRId64 " holds %" PRId64 ", which is out of range",
                           first + (int64_t)i, values[i]);
    for (size_t i = 1; column->role == RS_ROLE_TIME && i < rows->count; i++)
        if (values[i] < values[i - 1] && !begins_process(trace, table, first + (int64_t)i))
            return rs_fail("row %" PRId64 " is out of order", first + (int64_t)i);
    return RS_OK;
}

static rs_status read_rows(const struct rs_trace *trace, enum rs_table_id table, int64_t first,
                           int64_t count, uint32_t columns, struct rs_rows *rows) {
    rows->count = (size_t)count;
    for (size_t i = 0; i < rs_tables[table].column_count; i++)
        if ((columns & RS_BIT(i)) && read_column(trace, table, i, first, rows) != RS_OK)
            return rs_fail("/%s/%s: %s", rs_tables[table].name, rs_tables[table].columns[i].name,
                           rs_failure());
    return RS_OK;
}

rs_status rs_trace_damaged(const struct rs_trace *trace, rs_status status) {
    return status == RS_OK || strstr(rs_failure(), RS_NO_MEMORY)
               ? status
               : rs_fail("%s is damaged: %s", trace->path, rs_failure());
}

rs_status rs_trace_read_slice(const struct rs_trace *trace, enum rs_table_id table, int64_t first,
                              int64_t count, uint32_t columns, struct rs_rows *rows) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL); /* which a thread-safe HDF5 keeps for each thread */
    rs_status status = read_rows(trace, table, first, count, columns, rows);
    pthread_mutex_unlock(&lock);
    return rs_trace_damaged(trace, status);
}

rs_status rs_trace_read(const struct rs_trace *trace, enum rs_table_id table, size_t process,
                        uint32_t columns, struct rs_rows *rows) {
    return rs_trace_read_slice(trace, table, trace->offsets[table][process],
                               rs_trace_rows_of(trace, table, process), columns, rows);
}

struct rs_span rs_trace_extent(const struct rs_trace *trace) {
    struct rs_span time = {0, 1};
    for (size_t i = 0; i < trace->process_count; i++)
        time.end =
            RS_MAX(time.end, RS_MIN(RS_JOB(trace, processes, last_time)[i], RS_ALL_TIME.end));
    return time;
}

bool rs_trace_is_described(const struct rs_trace *trace, enum rs_table_id table, size_t column) {
    hid_t dataset = trace->datasets[table][column];
    return dataset < 0 || (H5Aexists(dataset, "unit") > 0 && H5Aexists(dataset, "description") > 0);
}

/* Opens a one-dimensional dataset of the given type. The caller closes it, after a failure too. */
static rs_status open_list(hid_t file, const char *path, hid_t type, hid_t *dataset,
                           int64_t *length) {
    *dataset = path ? H5Dopen2(file, path, H5P_DEFAULT) : -1;
    if (*dataset < 0)
        return path ? rs_fail("%s is missing", path) : RS_FAILED;
    hid_t space = H5Dget_space(*dataset), stored = H5Dget_type(*dataset);
    bool is_list = H5Sget_simple_extent_ndims(space) == 1;
    bool right_type =
        H5Tis_variable_str(type) > 0 ? H5Tis_variable_str(stored) > 0 : H5Tequal(stored, type) > 0;
    *length = H5Sget_simple_extent_npoints(space);
    /* Deflate gains at most 1032 to 1, so more rows than this cannot be there. */
    bool stored_whole = (hsize_t)*length / 1100 <= H5Dget_storage_size(*dataset);
    rs_hdf5_release(stored);
    rs_hdf5_release(space);
    if (!is_list || !right_type)
        return rs_fail("%s has the wrong %s", path, is_list ? "type" : "shape");
    return stored_whole ? RS_OK : rs_fail("%s claims rows that were never written", path);
}

enum { MANY_STRINGS = 100000, BYTES_BY_STRING = 100 };

static rs_status check_room_for_strings(const struct rs_trace *trace, int64_t count) {
    struct rs_free_memory memory = rs_memory_free();
    if (count * BYTES_BY_STRING <= RS_MIN(memory.shared_bytes, memory.own_bytes))
        return RS_OK;
    return rs_fail(RS_NO_MEMORY ": %s has %" PRId64 " names, which take about %" PRId64
                                " MiB; use a larger node",
                   trace->path, count, count * BYTES_BY_STRING / RS_MIB);
}

static rs_status read_strings(struct rs_trace *trace, bool is_bare) {
    hid_t type = rs_hdf5_text_type(), dataset;
    int64_t count = 0;
    rs_status status = open_list(trace->file, "/strings", type, &dataset, &count);
    if (status == RS_OK && !is_bare && count > MANY_STRINGS)
        status = check_room_for_strings(trace, count);
    if (status == RS_OK && !is_bare &&
        !(trace->strings = rs_allocate((size_t)count, sizeof(char *))))
        status = RS_FAILED;
    if (status == RS_OK && !is_bare)
        status = rs_hdf5_read(dataset, type, 0, count, trace->strings);
    if (status == RS_OK)
        trace->string_count = (size_t)count;
    for (size_t i = 0; trace->strings && i < trace->string_count; i++) {
        char *stored = trace->strings[i];
        if (!(trace->strings[i] = rs_text_utf8(stored ? stored : "")))
            status = RS_FAILED;
        H5free_memory(stored);
    }
    rs_hdf5_release(dataset);
    rs_hdf5_release(type);
    return status;
}

/* Tables and columns are only ever appended. So a table that a file lacks has no rows, and columns
 * past the last that it has take their defaults. A gap among the columns is damage. */
static size_t count_stored_columns(const struct rs_trace *trace, enum rs_table_id id) {
    const struct rs_table *table = &rs_tables[id];
    if (H5Lexists(trace->file, table->name, H5P_DEFAULT) <= 0)
        return 0;
    size_t count = table->column_count;
    for (char path[128]; count > 1; count--) {
        snprintf(path, sizeof path, "/%s/%s", table->name, table->columns[count - 1].name);
        if (H5Lexists(trace->file, path, H5P_DEFAULT) > 0)
            break;
    }
    return count;
}

static rs_status open_columns(struct rs_trace *trace, enum rs_table_id id) {
    const struct rs_table *table = &rs_tables[id];
    rs_status status = RS_OK;
    for (size_t i = 0, count = count_stored_columns(trace, id); i < count && status == RS_OK; i++) {
        char *path = rs_text_format("/%s/%s", table->name, table->columns[i].name);
        int64_t length = 0;
        status = open_list(trace->file, path, rs_hdf5_type(table->columns[i].type),
                           &trace->datasets[id][i], &length);
        if (status == RS_OK && i > 0 && length != trace->row_count[id])
            status = rs_fail("%s is not as long as the table's other columns", path);
        trace->row_count[id] = length;
        free(path);
    }
    return status;
}

static rs_status read_offsets(struct rs_trace *trace, enum rs_table_id table) {
    size_t count = trace->process_count;
    int64_t length = 0, *offsets = trace->offsets[table] = rs_allocate(count + 1, sizeof *offsets);
    if (offsets && trace->datasets[table][0] < 0)
        return RS_OK;
    char *path = rs_text_format("/%s/offsets", rs_tables[table].name);
    hid_t dataset;
    rs_status status = open_list(trace->file, path, H5T_NATIVE_INT64, &dataset, &length);
    bool sound = status == RS_OK && offsets && length == (int64_t)count + 1 &&
                 rs_hdf5_read(dataset, H5T_NATIVE_INT64, 0, length, offsets) == RS_OK &&
                 offsets[0] == 0 && offsets[count] == trace->row_count[table];
    for (size_t i = 0; sound && i < count; i++)
        sound = offsets[i] <= offsets[i + 1];
    if (status == RS_OK && !sound)
        status = rs_fail("%s does not divide the rows among the processes", path);
    rs_hdf5_release(dataset);
    free(path);
    return status;
}

/* The ranks come first, in order, and each child names one of them. */
static rs_status count_ranks(struct rs_trace *trace) {
    const int64_t *parents = RS_JOB(trace, processes, parent),
                  *ranks = RS_JOB(trace, processes, rank);
    while (trace->rank_count < trace->process_count && parents[trace->rank_count] < 0)
        trace->rank_count++;
    for (size_t row = 0; row < trace->process_count; row++) {
        int64_t coverage = RS_JOB(trace, processes, coverage)[row];
        if (coverage < RS_COVERAGE_NONE || coverage > RS_COVERAGE_WHOLE)
            return rs_fail("/processes: row %zu has an unknown coverage", row);
        if (row < trace->rank_count && ranks[row] != (int64_t)row)
            return rs_fail("/processes: row %zu is not rank %zu", row, row);
        if (row >= trace->rank_count &&
            (parents[row] < 0 || parents[row] >= (int64_t)trace->rank_count ||
             ranks[row] != parents[row]))
            return rs_fail("/processes: row %zu is no rank's child", row);
    }
    return RS_OK;
}

static rs_status check_members(const struct rs_trace *trace) {
    for (int64_t row = 0; row < trace->row_count[rs_table_communicators]; row++) {
        int64_t first = RS_JOB(trace, communicators, first_member)[row];
        int64_t size = RS_JOB(trace, communicators, size)[row];
        int64_t remote_size = RS_JOB(trace, communicators, remote_size)[row];
        if (first < 0 || size < 0 || remote_size < 0 ||
            first > trace->row_count[rs_table_members] - size - remote_size)
            return rs_fail("/communicators: the members of row %" PRId64 " are not in /members",
                           row);
    }
    return RS_OK;
}

static rs_status check_callers(const struct rs_trace *trace) {
    for (int64_t row = 0; row < trace->row_count[rs_table_frames]; row++)
        if (RS_JOB(trace, frames, caller)[row] >= row)
            return rs_fail("/frames: the caller of row %" PRId64 " is no earlier row", row);
    return RS_OK;
}

static rs_status read_tables(struct rs_trace *trace, bool is_bare) {
    rs_status status = read_strings(trace, is_bare);
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT && status == RS_OK; table++)
        status = open_columns(trace, table);
    trace->process_count = (size_t)trace->row_count[rs_table_processes];
    trace->gpu_count = (size_t)trace->row_count[rs_table_gpus];
    if (status == RS_OK && !trace->process_count)
        status = rs_fail("/processes is empty");
    for (enum rs_table_id table = 0; table < RS_TABLE_COUNT && status == RS_OK; table++)
        if (rs_tables[table].layout == RS_LAYOUT_PROCESS)
            status = read_offsets(trace, table);
        else if (!is_bare || table == rs_table_processes)
            status = read_rows(trace, table, 0, trace->row_count[table], RS_ALL_BITS,
                               &trace->job[table]);
    if (status != RS_OK || count_ranks(trace) != RS_OK)
        return RS_FAILED;
    return is_bare ? RS_OK : check_members(trace) == RS_OK ? check_callers(trace) : RS_FAILED;
}

static bool read_number(hid_t file, const char *name, int64_t *number) {
    hid_t attribute = H5Aopen(file, name, H5P_DEFAULT), space = H5Aget_space(attribute);
    bool found = H5Sget_simple_extent_npoints(space) == 1 &&
                 H5Aread(attribute, H5T_NATIVE_INT64, number) >= 0;
    rs_hdf5_release(space);
    rs_hdf5_release(attribute);
    return found;
}

static rs_status explain_missing(const char *path) {
    int error = errno;
    char *spool = rs_text_format("%s" RS_SPOOL_ENDING, path), *word = rs_text_shell_word(path);
    if (error == ENOENT && spool && word && access(spool, F_OK) == 0)
        rs_failure_set("%s has not been written, and its job may still be running. If that has "
                       "ended or was killed, run: rankscope recover %s",
                       path, word);
    else
        rs_failure_set("cannot read %s: %s", path, strerror(error));
    free(word);
    free(spool);
    return RS_FAILED;
}

#define NOT_HDF5 "signature not found"

static rs_status open_file(struct rs_trace *trace) {
    const char *path = trace->path;
    struct stat facts;
    if (!rs_path_exists(path) || stat(path, &facts) != 0 || access(path, R_OK) != 0)
        return explain_missing(path);
    if (!S_ISREG(facts.st_mode))
        return rs_fail("%s is %s", path,
                       S_ISDIR(facts.st_mode) ? "a folder" : "not a regular file");
    if (facts.st_size == 0)
        return rs_fail("%s is empty", path);
    if (rs_hdf5_open(path, H5F_ACC_RDONLY, &trace->file) == RS_OK)
        return RS_OK;
    if (strstr(rs_failure(), NOT_HDF5))
        return rs_fail("%s is not an HDF5 file, so it is not a rankscope trace", path);
    if (strstr(rs_failure(), "truncated"))
        return rs_fail("%s is truncated at %" PRId64 " bytes; copy it again", path,
                       (int64_t)facts.st_size);
    return rs_fail("%s is damaged or truncated: %s", path, rs_failure());
}

static rs_status open_trace(const char *path, bool is_bare, struct rs_trace *trace) {
    *trace = (struct rs_trace){.path = path, .file = -1};
    memset(trace->datasets, -1, sizeof trace->datasets);
    if (open_file(trace) != RS_OK)
        return RS_FAILED;
    int64_t version = 0, complete = 0;
    bool has_version = read_number(trace->file, "format_version", &version) && version >= 1;
    bool has_complete = read_number(trace->file, "complete", &complete);
    if (has_version && version > RS_FORMAT_VERSION)
        return rs_fail("%s has format version %" PRId64 ", and this rankscope reads up to %d; use "
                       "a newer rankscope",
                       path, version, RS_FORMAT_VERSION);
    if (!has_version || !has_complete)
        return rs_fail("%s is an HDF5 file, but not a rankscope trace: it has no %s attribute",
                       path, has_version ? "complete" : "format_version");
    trace->complete = complete != 0;
    trace->is_imported = H5Aexists(trace->file, RS_IMPORTED_ATTRIBUTE) > 0;
    trace->hides_waiting = H5Aexists(trace->file, RS_HIDES_WAITING_ATTRIBUTE) > 0;
    trace->hides_stages = H5Aexists(trace->file, RS_HIDES_STAGES_ATTRIBUTE) > 0;
    read_number(trace->file, "start_unix_ns", &trace->start_unix_ns);
    trace->is_snapshot = H5Aexists(trace->file, "snapshot") > 0;
    return rs_trace_damaged(trace, read_tables(trace, is_bare));
}

rs_status rs_trace_open(const char *path, struct rs_trace *trace) {
    return open_trace(path, false, trace);
}

rs_status rs_trace_open_bare(const char *path, struct rs_trace *trace) {
    return open_trace(path, true, trace);
}

char *rs_trace_attribute(const char *path, const char *name) {
    struct rs_trace trace = {.path = path, .file = -1};
    if (open_file(&trace) != RS_OK)
        return NULL;
    hid_t attribute = H5Aopen(trace.file, name, H5P_DEFAULT), space = H5Aget_space(attribute);
    hid_t type = rs_hdf5_text_type();
    char *stored = NULL;
    bool found = H5Sget_simple_extent_npoints(space) == 1 &&
                 H5Aread(attribute, type, &stored) >= 0 && stored;
    char *value = found ? rs_text_utf8(stored) : NULL;
    H5free_memory(stored);
    rs_hdf5_release(type);
    rs_hdf5_release(space);
    rs_hdf5_release(attribute);
    rs_hdf5_release(trace.file);
    return value;
}

bool rs_is_foreign_file(const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0 || facts.st_size == 0)
        return false;
    char *version = rs_trace_attribute(path, "rankscope_version");
    free(version);
    return !version;
}

bool rs_may_hold_data(const char *path) {
    struct stat facts;
    hid_t file;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size == 0)
        return false;
    if (rs_hdf5_open(path, H5F_ACC_RDONLY, &file) != RS_OK)
        return !strstr(rs_failure(), NOT_HDF5);
    bool may_hold =
        H5Aexists(file, "format_version") != 0 || H5Lexists(file, "VTKHDF", H5P_DEFAULT) <= 0;
    rs_hdf5_release(file);
    return may_hold;
}

bool rs_trace_has_attribute(const char *path, const char *name, const char *value) {
    char *stored = value ? rs_trace_attribute(path, name) : NULL;
    bool same = stored && strcmp(stored, value) == 0;
    free(stored);
    return same;
}

void rs_trace_close(struct rs_trace *trace) {
    for (size_t table = 0; table < RS_TABLE_COUNT; table++) {
        for (size_t i = 0; i < RS_MOST_COLUMNS; i++)
            rs_hdf5_release(trace->datasets[table][i]);
        free(trace->offsets[table]);
        rs_rows_free(&trace->job[table]);
    }
    for (size_t i = 0; trace->strings && i < trace->string_count; i++)
        free(trace->strings[i]);
    free(trace->strings);
    rs_hdf5_release(trace->file);
}
