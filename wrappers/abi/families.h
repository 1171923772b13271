/* Tells which family of MPI libraries a process uses. Compiled once, without any mpi.h. Any thread.
 */
#pragma once

#include "base/status.h"

#include <stdbool.h>

/* Each family's wrappers are one object file, which shows nothing but this. */
struct rs_family {
    const struct rs_wrapper {
        const char *name; /* NULL at the end */
        void *function;
        bool is_exported; /* see dispatch.h */
    } * wrappers;
    bool wraps_fortran;
};

/* NULL, with a failure that gives the remedy, if this build has no wrappers for that library. */
const struct rs_family *rs_family_of(void *library);
