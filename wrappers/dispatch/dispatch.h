/* Each MPI function that the preload exports jumps to the wrapper of the family that the process
 * uses, or without one straight to MPI. That is settled at its first call. Any thread.
 *
 * The C functions of MPI 4 are not exported, since programs such as mpi4py ask whether they exist.
 * Instead, the symbols of a library that has them come to stand for the wrappers. */
#pragma once

#include "runtime/buffer.h"

/* jumps.h lays these out. */
struct rs_export {
    void *_Atomic target; /* NULL at first */
    char name[];
};

/* Where the latest Fortran function was called from, until a C wrapper takes it. */
extern RS_THREAD_LOCAL const void *rs_dispatch_fortran_site;

/* Returns where to jump. */
void *rs_dispatch_settle(struct rs_export *export);

/* For a C wrapper that a Fortran layer may have called. */
RS_INLINE const void *rs_dispatch_take_site(const void *return_address) {
    const void *site = rs_dispatch_fortran_site;
    rs_dispatch_fortran_site = NULL;
    return site ? site : return_address;
}

/* The function that a wrapper of this name hides, or NULL. */
void *rs_dispatch_next(const char *name);

/* Whether the program has started MPI through a wrapper, or been told that there is none. */
extern atomic_bool rs_dispatch_has_seen_start;
