/* The few HDF5 idioms that the writer and the reader share. One thread. */
#pragma once

#include "base/status.h"
#include "format/schema.h"

#include <hdf5.h>

#define RS_NOT_AS_WRITTEN " does not read back as written, so the disk is probably full"

/* Stops HDF5 from printing its errors, which we word ourselves, until rs_hdf5_restore(). */
void rs_hdf5_silence(void);
void rs_hdf5_restore(void);

/* Fails with HDF5's innermost complaint if `result`, an id or a status, is negative. */
rs_status rs_hdf5_check(int64_t result);

hid_t rs_hdf5_type(enum rs_file_type type);

/* Variable-length UTF-8; the caller closes it. */
hid_t rs_hdf5_text_type(void);

/* File access without locks, which many cluster file systems refuse; the caller closes it. */
hid_t rs_hdf5_access(void);

/* For a dataset, which is compressed unless `chunk` is NULL; the caller closes it. */
hid_t rs_hdf5_creation(int dimensions, const hsize_t *chunk);

/* H5F_ACC_TRUNC creates the file. */
rs_status rs_hdf5_open(const char *path, unsigned mode, hid_t *file);

/* Opens it to write about that many more bytes. */
rs_status rs_hdf5_open_to_add(const char *path, int64_t added_bytes, hid_t *file);

/* Ignores a negative id. Returns `status`, or else how the closing went. */
rs_status rs_hdf5_close(hid_t file, rs_status status);

/* Closes any kind of id, and ignores a negative one. */
void rs_hdf5_release(hid_t id);

/* Selects `count` rows from `first`, which may be none. The caller closes both spaces. */
rs_status rs_hdf5_select(hid_t dataset, int64_t first, int64_t count, hid_t *memory, hid_t *file);

rs_status rs_hdf5_read(hid_t dataset, hid_t type, int64_t first, int64_t count, void *values);
rs_status rs_hdf5_write(hid_t dataset, hid_t type, int64_t first, int64_t count,
                        const void *values);

/* Attributes. A count of 0 makes a scalar. */
rs_status rs_hdf5_set(hid_t object, const char *name, hid_t type, hsize_t count,
                      const void *values);
rs_status rs_hdf5_set_text(hid_t object, const char *name, const char *text);
rs_status rs_hdf5_set_number(hid_t object, const char *name, int64_t number);
