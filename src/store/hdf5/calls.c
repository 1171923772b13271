#include "store/hdf5/calls.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static struct {
    H5E_auto2_t function;
    void *data;
} printer;

void rs_hdf5_silence(void) {
    /* After a failed H5Fclose, HDF5's exit handler crashes the process. */
    H5dont_atexit();
    H5Eget_auto2(H5E_DEFAULT, &printer.function, &printer.data);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

void rs_hdf5_restore(void) {
    H5Eset_auto2(H5E_DEFAULT, printer.function, printer.data);
}

static herr_t keep_innermost(unsigned depth, const H5E_error2_t *error, void *words) {
    if (depth == 0 && error->desc)
        snprintf(words, RS_MESSAGE_BYTES, "%s", error->desc);
    return 0;
}

rs_status rs_hdf5_check(int64_t result) {
    if (result >= 0)
        return RS_OK;
    char words[RS_MESSAGE_BYTES] = "HDF5 failed";
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, words);
    /* Of a failed system call, it also lists the time, the descriptor and the buffer. */
    const char *error = strstr(words, "errno = ");
    if (error)
        return rs_fail("%s", strerror((int)strtol(error + strlen("errno = "), NULL, 10)));
    for (char *end = strchr(words, '\n'); end; end = strchr(end, '\n'))
        *end = ' ';
    return rs_fail("%s", words);
}

hid_t rs_hdf5_type(enum rs_file_type type) {
    const hid_t types[] = {H5T_NATIVE_INT8, H5T_NATIVE_INT32, H5T_NATIVE_UINT32, H5T_NATIVE_INT64,
                           H5T_NATIVE_DOUBLE};
    return types[type];
}

hid_t rs_hdf5_text_type(void) {
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

hid_t rs_hdf5_access(void) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(access, false, true);
    /* HDF5 1's chunk cache. Columns are read in order, and HDF5 2 would keep 8 MiB of each. */
    H5Pset_cache(access, 0, 521, 1 << 20, 0.75);
    return access;
}

hid_t rs_hdf5_creation(int dimensions, const hsize_t *chunk) {
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_obj_track_times(creation, false);
    if (chunk) {
        H5Pset_chunk(creation, dimensions, chunk);
        H5Pset_shuffle(creation);
        H5Pset_deflate(creation, 1);
    }
    return creation;
}

/* HDF5 reads each piece of its structure apart, some hundreds in all, which is what a parallel file
 * system does worst. So a small file is read in one go. In a large one, names would fill a cache of
 * 32 MiB, and several times that in memory. */
static rs_status open_file(const char *path, unsigned mode, int64_t added_bytes, hid_t *file) {
    enum { SMALL_BYTES = 4 << 20, GROWTH_BYTES = 64 << 10, CACHE_BYTES = 1 << 20 };
    hid_t access = rs_hdf5_access();
    struct stat facts;
    if (mode != H5F_ACC_TRUNC && stat(path, &facts) == 0 &&
        facts.st_size + added_bytes <= SMALL_BYTES)
        H5Pset_fapl_core(access, GROWTH_BYTES, mode == H5F_ACC_RDWR);
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    H5Pget_mdc_config(access, &cache);
    cache.min_size = cache.initial_size = cache.max_size = CACHE_BYTES;
    H5Pset_mdc_config(access, &cache);
    *file = mode == H5F_ACC_TRUNC ? H5Fcreate(path, mode, H5P_DEFAULT, access)
                                  : H5Fopen(path, mode, access);
    rs_status status = rs_hdf5_check(*file);
    rs_hdf5_release(access);
    return status;
}

rs_status rs_hdf5_open(const char *path, unsigned mode, hid_t *file) {
    return open_file(path, mode, 0, file);
}

rs_status rs_hdf5_open_to_add(const char *path, int64_t added_bytes, hid_t *file) {
    return open_file(path, H5F_ACC_RDWR, added_bytes, file);
}

rs_status rs_hdf5_close(hid_t file, rs_status status) {
    herr_t result = file < 0 ? 0 : H5Fclose(file);
    return status == RS_OK ? rs_hdf5_check(result) : status;
}

void rs_hdf5_release(hid_t id) {
    if (id >= 0)
        H5Idec_ref(id);
}

rs_status rs_hdf5_select(hid_t dataset, int64_t first, int64_t count, hid_t *memory, hid_t *file) {
    hsize_t start = (hsize_t)first, length = (hsize_t)count;
    *memory = H5Screate_simple(1, &length, NULL);
    *file = H5Dget_space(dataset);
    return rs_hdf5_check(
        count ? H5Sselect_hyperslab(*file, H5S_SELECT_SET, &start, NULL, &length, NULL)
              : H5Sselect_none(*file) | H5Sselect_none(*memory));
}

rs_status rs_hdf5_read(hid_t dataset, hid_t type, int64_t first, int64_t count, void *values) {
    if (count == 0)
        return RS_OK;
    hid_t memory, file;
    rs_status status = rs_hdf5_select(dataset, first, count, &memory, &file);
    if (status == RS_OK)
        status = rs_hdf5_check(H5Dread(dataset, type, memory, file, H5P_DEFAULT, values));
    rs_hdf5_release(file);
    rs_hdf5_release(memory);
    return status;
}

rs_status rs_hdf5_write(hid_t dataset, hid_t type, int64_t first, int64_t count,
                        const void *values) {
    hid_t memory, file;
    rs_status status = rs_hdf5_select(dataset, first, count, &memory, &file);
    if (status == RS_OK)
        status = rs_hdf5_check(H5Dwrite(dataset, type, memory, file, H5P_DEFAULT, values));
    rs_hdf5_release(file);
    rs_hdf5_release(memory);
    return status;
}

rs_status rs_hdf5_set(hid_t object, const char *name, hid_t type, hsize_t count,
                      const void *values) {
    hid_t space = count ? H5Screate_simple(1, &count, NULL) : H5Screate(H5S_SCALAR);
    hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    rs_status status = rs_hdf5_check(attribute < 0 ? attribute : H5Awrite(attribute, type, values));
    rs_hdf5_release(attribute);
    rs_hdf5_release(space);
    return status;
}

rs_status rs_hdf5_set_text(hid_t object, const char *name, const char *text) {
    hid_t type = rs_hdf5_text_type();
    rs_status status = rs_hdf5_set(object, name, type, 0, &text);
    rs_hdf5_release(type);
    return status;
}

rs_status rs_hdf5_set_number(hid_t object, const char *name, int64_t number) {
    return rs_hdf5_set(object, name, H5T_NATIVE_INT64, 0, &number);
}
