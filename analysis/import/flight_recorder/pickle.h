/* Reads a Python pickle that holds only plain data. It is no interpreter of pickles: every
 * instruction that names or calls anything is refused. One thread. */
#pragma once

#include "base/status.h"

#include <jansson.h>

/* Tuples become arrays, and keys text. Values may be shared, or nested without limit,
 * so the result is not to be walked blindly. */
struct rs_pickle {
    json_t *value;
    json_t *containers; /* every one that was made */
};

rs_status rs_pickle_read(const unsigned char *bytes, size_t size, struct rs_pickle *pickle);

/* After a failure too. */
void rs_pickle_free(struct rs_pickle *pickle);
