/* An unstructured grid of quads, because ParaView 5.11 misreads the cell data of an image. */
#include "store/write/vtk.h"

#include "base/hash.h"
#include "store/hdf5/calls.h"

#include <string.h>

enum { VTK_QUAD = 9, CORNERS = 4, AXES = 3, CHUNK_ROWS = 1 << 16 };

/* x is in seconds. y is scaled to this share of the width, so that any job fills the window. */
#define HEIGHT 0.6

enum type { BYTE, INT, LONG, FLOAT, DOUBLE };
enum extent { ONE, POINTS, CELLS, CELL_BORDERS, CELL_CORNERS };

struct array {
    const char *name;
    enum type type;
    enum extent extent;
    double (*value)(const struct rs_overview *overview, size_t index, int variant);
    int variant;
    const char *unit, *description;
};

static size_t rows_in(const struct rs_overview *overview, enum extent extent) {
    size_t cells = overview->ranks * overview->bins;
    const size_t rows[] = {[ONE] = 1,
                           [POINTS] = (overview->ranks + 1) * (overview->bins + 1),
                           [CELLS] = cells,
                           [CELL_BORDERS] = cells + 1,
                           [CELL_CORNERS] = CORNERS * cells};
    return rows[extent];
}

static double count_of(const struct rs_overview *overview, size_t index, int extent) {
    (void)index;
    return (double)rows_in(overview, (enum extent)extent);
}

static double coordinate(const struct rs_overview *overview, size_t index, int variant) {
    (void)variant;
    size_t row = index / AXES / (overview->bins + 1), edge = index / AXES % (overview->bins + 1);
    double height_ns = HEIGHT * (double)rs_span_length(overview->time);
    const double place_ns[AXES] = {(double)rs_overview_edge(overview, edge),
                                   height_ns * (double)row / (double)overview->ranks, 0};
    return place_ns[index % AXES] / 1e9;
}

static double corner(const struct rs_overview *overview, size_t index, int variant) {
    (void)variant;
    size_t cell = index / CORNERS, width = overview->bins + 1, point = cell + cell / overview->bins;
    const size_t steps[CORNERS] = {0, 1, width + 1, width};
    return (double)(point + steps[index % CORNERS]);
}

static double multiple(const struct rs_overview *overview, size_t index, int factor) {
    (void)overview;
    return (double)index * factor;
}

static double constant(const struct rs_overview *overview, size_t index, int value) {
    (void)overview, (void)index;
    return value;
}

static double rank_of(const struct rs_overview *overview, size_t cell, int variant) {
    (void)variant;
    size_t rank = cell / overview->bins;
    return (double)rank;
}

static double start_of(const struct rs_overview *overview, size_t cell, int variant) {
    (void)variant;
    return (double)rs_overview_edge(overview, cell % overview->bins) / 1e9;
}

static const struct array arrays[] = {
    {"NumberOfPoints", LONG, ONE, count_of, POINTS, "", "for VTK"},
    {"NumberOfCells", LONG, ONE, count_of, CELLS, "", "for VTK"},
    {"NumberOfConnectivityIds", LONG, ONE, count_of, CELL_CORNERS, "", "for VTK"},
    {"Points", DOUBLE, POINTS, coordinate, 0, "s", "x is the time; y grows with the rank"},
    {"Connectivity", INT, CELL_CORNERS, corner, 0, "", "for VTK"},
    {"Offsets", INT, CELL_BORDERS, multiple, CORNERS, "", "for VTK"},
    {"Types", BYTE, CELLS, constant, VTK_QUAD, "", "for VTK"},
    {"CellData/rank", INT, CELLS, rank_of, 0, "", "the cell's rank"},
    {"CellData/time", DOUBLE, CELLS, start_of, 0, "s", "when the cell's bin begins"},
    {"CellData/gpu_compute", FLOAT, CELLS, rs_overview_share, RS_DOING_COMPUTE, "share",
     "a compute kernel runs"},
    {"CellData/copies", FLOAT, CELLS, rs_overview_share, RS_DOING_COPIES, "share",
     "else a copy or fill runs"},
    {"CellData/mpi", FLOAT, CELLS, rs_overview_share, RS_DOING_MPI, "share",
     "else the rank is in MPI, or a communication kernel runs"},
    {"CellData/unrecorded", FLOAT, CELLS, rs_overview_share, RS_DOING_UNRECORDED, "share",
     "else records are missing"},
    {"CellData/idle", FLOAT, CELLS, rs_overview_share, RS_DOING_IDLE, "share",
     "else the GPU is idle, and the rank is in host code"},
    {"CellData/waiting", FLOAT, CELLS, rs_overview_wait, RS_LAYER_WAITING, "share",
     "the rank waits for another; NaN if that is not known"},
    {"CellData/blame", FLOAT, CELLS, rs_overview_wait, RS_LAYER_BLAME, "ranks",
     "the waiting that goes back to this cell's work, divided by the bin's length; NaN likewise"}};

static size_t array_count(const struct rs_overview *overview) {
    return RS_COUNT_OF(arrays) - (overview->waits_ns ? 0 : RS_WAIT_LAYERS);
}

static hid_t type_of(const struct array *array) {
    const hid_t types[] = {[BYTE] = H5T_NATIVE_UINT8,
                           [INT] = H5T_NATIVE_INT32,
                           [LONG] = H5T_NATIVE_INT64,
                           [FLOAT] = H5T_NATIVE_FLOAT,
                           [DOUBLE] = H5T_NATIVE_DOUBLE};
    return types[array->type];
}

static size_t values_in(const struct rs_overview *overview, const struct array *array) {
    return rows_in(overview, array->extent) * (array->extent == POINTS ? AXES : 1);
}

static void fill(const struct rs_overview *overview, const struct array *array, void *values) {
    for (size_t i = 0, count = values_in(overview, array); i < count; i++) {
        double value = array->value(overview, i, array->variant);
        if (array->type == BYTE)
            ((uint8_t *)values)[i] = (uint8_t)value;
        else if (array->type == INT)
            ((int32_t *)values)[i] = (int32_t)value;
        else if (array->type == LONG)
            ((int64_t *)values)[i] = (int64_t)value;
        else if (array->type == FLOAT)
            ((float *)values)[i] = (float)value;
        else
            ((double *)values)[i] = value;
    }
}

static rs_status write_array(hid_t group, const struct rs_overview *overview,
                             const struct array *array, const void *values) {
    int dimensions = array->extent == POINTS ? 2 : 1;
    hsize_t shape[] = {rows_in(overview, array->extent), AXES};
    hsize_t chunk[] = {RS_MIN(shape[0], CHUNK_ROWS), AXES};
    hid_t space = H5Screate_simple(dimensions, shape, NULL);
    hid_t creation = rs_hdf5_creation(dimensions, array->extent == ONE ? NULL : chunk);
    hid_t dataset =
        H5Dcreate2(group, array->name, type_of(array), space, H5P_DEFAULT, creation, H5P_DEFAULT);
    bool ok = rs_hdf5_check(dataset) == RS_OK &&
              rs_hdf5_check(H5Dwrite(dataset, type_of(array), H5S_ALL, H5S_ALL, H5P_DEFAULT,
                                     values)) == RS_OK &&
              rs_hdf5_set_text(dataset, "unit", array->unit) == RS_OK &&
              rs_hdf5_set_text(dataset, "description", array->description) == RS_OK;
    rs_hdf5_release(dataset);
    rs_hdf5_release(creation);
    rs_hdf5_release(space);
    return ok ? RS_OK : RS_FAILED;
}

/* VTK reads only fixed-length ASCII of exactly the text's length. */
static rs_status set_ascii(hid_t object, const char *name, const char *text) {
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, strlen(text));
    H5Tset_strpad(type, H5T_STR_NULLPAD);
    rs_status status = rs_hdf5_set(object, name, type, 0, text);
    rs_hdf5_release(type);
    return status;
}

static rs_status write_groups(hid_t file, const struct rs_overview *overview, hid_t *group) {
    const int64_t version[] = {1, 0}, time[] = {overview->time.start, overview->time.end};
    *group = H5Gcreate2(file, "VTKHDF", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    hid_t cell_data = H5Gcreate2(*group, "CellData", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    bool ok = rs_hdf5_check(cell_data) == RS_OK &&
              rs_hdf5_set(*group, "Version", H5T_NATIVE_INT64, 2, version) == RS_OK &&
              set_ascii(*group, "Type", "UnstructuredGrid") == RS_OK &&
              rs_hdf5_set(*group, "time_ns", H5T_NATIVE_INT64, 2, time) == RS_OK &&
              rs_hdf5_set_number(*group, "bins", (int64_t)overview->bins) == RS_OK &&
              set_ascii(cell_data, "Scalars", "gpu_compute") == RS_OK;
    rs_hdf5_release(cell_data);
    return ok ? RS_OK : RS_FAILED;
}

static uint64_t checksum_of(const struct rs_overview *overview, const struct array *array,
                            uint64_t seed, const void *values) {
    return rs_checksum(seed, values, values_in(overview, array) * H5Tget_size(type_of(array)));
}

static rs_status read_back(const char *path, const struct rs_overview *overview, void *values,
                           uint64_t written) {
    hid_t file;
    rs_status status = rs_hdf5_open(path, H5F_ACC_RDONLY, &file);
    hid_t group = H5Gopen2(file, "VTKHDF", H5P_DEFAULT);
    uint64_t checksum = 0;
    for (size_t i = 0; i < array_count(overview) && status == RS_OK; i++) {
        hid_t dataset = H5Dopen2(group, arrays[i].name, H5P_DEFAULT);
        status = rs_hdf5_check(
            H5Dread(dataset, type_of(&arrays[i]), H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
        checksum = checksum_of(overview, &arrays[i], checksum, values);
        rs_hdf5_release(dataset);
    }
    rs_hdf5_release(group);
    if (rs_hdf5_close(file, status) != RS_OK || checksum != written)
        return rs_fail("/VTKHDF" RS_NOT_AS_WRITTEN);
    return RS_OK;
}

rs_status rs_vtk_write(const char *path, bool create, const struct rs_overview *overview) {
    void *values = rs_allocate(rows_in(overview, POINTS), AXES * sizeof(double)); /* the largest */
    if (!values)
        return RS_FAILED;
    hid_t file, group = -1;
    rs_status status = rs_hdf5_open(path, create ? H5F_ACC_TRUNC : H5F_ACC_RDWR, &file);
    if (status == RS_OK)
        status = write_groups(file, overview, &group);
    uint64_t checksum = 0;
    for (size_t i = 0; i < array_count(overview) && status == RS_OK; i++) {
        fill(overview, &arrays[i], values);
        checksum = checksum_of(overview, &arrays[i], checksum, values);
        status = write_array(group, overview, &arrays[i], values);
    }
    rs_hdf5_release(group);
    status = rs_hdf5_close(file, status);
    if (status == RS_OK)
        status = read_back(path, overview, values, checksum);
    free(values);
    return status;
}
