#include "store/write/columns.h"

#include "base/numbers.h"
#include "store/hdf5/column_sum.h"

/* A chunk of 8-byte values fits HDF5's default chunk cache of 1 MiB. */
enum { CHUNK_ROWS = 1 << 16, SLICE_ROWS = 4 * CHUNK_ROWS };

/* Slices end on chunk borders, so that a writer compresses each of its chunks once. */
static int64_t slice_rows(const struct rs_portion_of_table *portion, int64_t done) {
    return RS_MIN(SLICE_ROWS - (portion->first + done) % CHUNK_ROWS, portion->count - done);
}

static int64_t slice_count(const struct rs_portion_of_table *portion) {
    if (!portion->count)
        return 0;
    return (portion->first % CHUNK_ROWS + portion->count + SLICE_ROWS - 1) / SLICE_ROWS;
}

static void *allocate_slice(const struct rs_portion_of_table *portion, enum rs_file_type type) {
    return rs_allocate((size_t)RS_MIN(portion->count, SLICE_ROWS), rs_file_type_size(type));
}

struct output {
    const struct rs_table *table;
    size_t count; /* of columns */
    hid_t group, transfer;
    hid_t datasets[RS_MOST_COLUMNS];
    void *slices[RS_MOST_COLUMNS];
};

static rs_status create_datasets(hid_t file, int64_t total, struct output *output) {
    hsize_t rows = (hsize_t)total, chunk = (hsize_t)RS_MIN(total, CHUNK_ROWS);
    hid_t space = H5Screate_simple(1, &rows, NULL),
          creation = rs_hdf5_creation(1, total ? &chunk : NULL);
    output->group = H5Gcreate2(file, output->table->name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    rs_status status = rs_hdf5_check(output->group);
    /* These calls are collective, so they go on after a failure. */
    for (size_t i = 0; i < output->count; i++) {
        const struct rs_column *column = &output->table->columns[i];
        output->datasets[i] = H5Dcreate2(output->group, column->name, rs_hdf5_type(column->type),
                                         space, H5P_DEFAULT, creation, H5P_DEFAULT);
        if (status == RS_OK)
            status = rs_hdf5_check(output->datasets[i]);
    }
    rs_hdf5_release(creation);
    rs_hdf5_release(space);
    return status;
}

static void fill_column(void *part, enum rs_file_type type, const int64_t *values, size_t stride,
                        int64_t count) {
    if (type >= RS_TYPE_I64)
        for (int64_t i = 0; i < count; i++, values += stride)
            ((int64_t *)part)[i] = *values;
    else if (type == RS_TYPE_I8)
        for (int64_t i = 0; i < count; i++, values += stride)
            ((uint8_t *)part)[i] = (uint8_t)*values;
    else
        for (int64_t i = 0; i < count; i++, values += stride)
            ((uint32_t *)part)[i] = (uint32_t)*values;
}

static rs_status fill_slice(struct output *output, struct rs_row_source source,
                            struct rs_portion_of_table *portion, int64_t done, int64_t count) {
    enum { CACHED_ROWS = 128 };
    for (int64_t at = 0, given; at < count; at += given) {
        const int64_t *rows;
        given = RS_MIN(count - at, CACHED_ROWS);
        if (source.next(source.state, &rows, &given) != RS_OK)
            return RS_FAILED;
        if (!rows)
            return rs_fail("a spool has changed while it was being read");
        for (size_t i = 0; i < output->count; i++) {
            enum rs_file_type type = output->table->columns[i].type;
            void *part = (char *)output->slices[i] + (size_t)at * rs_file_type_size(type);
            fill_column(part, type, rows + i, output->count, given);
            portion->checksums[i] += rs_column_sum(part, type, portion->first + done + at, given);
        }
    }
    return RS_OK;
}

/* A writer with no rows left still makes every call. */
static rs_status write_slice(const struct output *output, const struct rs_portion_of_table *portion,
                             int64_t done, int64_t count) {
    hid_t memory, file;
    rs_status status =
        rs_hdf5_select(output->datasets[0], portion->first + done, count, &memory, &file);
    for (size_t i = 0; i < output->count; i++) {
        enum rs_file_type type = output->table->columns[i].type;
        herr_t result = H5Dwrite(output->datasets[i], rs_hdf5_type(type), memory, file,
                                 output->transfer, output->slices[i]);
        if (status == RS_OK)
            status = rs_hdf5_check(result);
    }
    rs_hdf5_release(file);
    rs_hdf5_release(memory);
    return status;
}

rs_status rs_columns_write(const struct rs_team *team, hid_t file, struct rs_row_source source,
                           struct rs_portion_of_table *portion) {
    struct output output = {.table = &rs_tables[portion->table],
                            .count = rs_tables[portion->table].column_count,
                            .transfer = H5Pcreate(H5P_DATASET_XFER)};
    if (team->size > 1)
        H5Pset_dxpl_mpio(output.transfer, H5FD_MPIO_COLLECTIVE);
    rs_status status = create_datasets(file, portion->total, &output);
    for (size_t i = 0; i < output.count && status == RS_OK; i++)
        if (!(output.slices[i] = allocate_slice(portion, output.table->columns[i].type)))
            status = RS_FAILED;

    int64_t slices = slice_count(portion);
    rs_team_reduce(team, &slices, 1, MPI_MAX);
    for (int64_t done = 0; slices > 0; slices--) {
        int64_t count = slice_rows(portion, done);
        status = rs_team_agree(
            team, status == RS_OK ? fill_slice(&output, source, portion, done, count) : status);
        if (status != RS_OK)
            break;
        status = write_slice(&output, portion, done, count);
        done += count;
    }

    for (size_t i = 0; i < output.count; i++) {
        free(output.slices[i]);
        /* Closing flushes the last chunks. */
        herr_t result = output.datasets[i] < 0 ? 0 : H5Dclose(output.datasets[i]);
        if (status == RS_OK)
            status = rs_hdf5_check(result);
    }
    rs_hdf5_release(output.group);
    rs_hdf5_release(output.transfer);
    return rs_team_agree(team, status);
}
