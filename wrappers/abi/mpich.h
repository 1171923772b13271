/* MPICH, and the libraries that share its binary interface: Cray MPICH, Intel MPI and MVAPICH.
 * openmpi.h says what each name is for. Only library.h includes this.
 *
 * Handles are integers. The Fortran layers call the C functions, some as MPI_ and some as PMPI_. So
 * the latter are sent to the C wrappers too, which then see each call once, with arguments that MPI
 * has converted itself. */
#pragma once

#include "wrappers/dispatch/dispatch.h"

#define RS_FAMILY rs_family_mpich

#define RS_CALL_SITE() rs_dispatch_take_site(__builtin_return_address(0))

#define RS_WRAPS_FORTRAN 0
#define RS_FROM_FORTRAN(kind, handle) ((int)(0 * sizeof(handle)))
#define RS_INFO_TO_FORTRAN(info) (info)

RS_INLINE bool rs_is_fortran_in_place(const void *buffer) {
    (void)buffer;
    return false;
}

RS_INLINE bool rs_is_fortran_status_ignored(const void *status) {
    (void)status;
    return false;
}

/* Only a file's handle is an address. */
// NOLINTBEGIN(performance-no-int-to-ptr)
RS_INLINE const void *rs_key_of_number(int handle) {
    return (const void *)((uintptr_t)(unsigned)handle << 6);
}

RS_INLINE const void *rs_key_of_address(const void *handle) {
    return handle;
}
// NOLINTEND(performance-no-int-to-ptr)

#define RS_KEY(handle) _Generic(handle, int : rs_key_of_number, default : rs_key_of_address)(handle)
#define RS_COMM_OF_KEY(key) ((MPI_Comm)((uintptr_t)(key) >> 6))

/* A handle's top two bits say where its object lies, and the next four of what kind that is. A null
 * handle has only the latter. */
enum { RS_PLACE_SHIFT = 30, RS_BUILT_IN = 1 };

RS_INLINE bool rs_is_of_kind(int handle, int null) {
    return (unsigned)handle >> RS_PLACE_SHIFT && (handle & 0x3c000000) == null;
}

RS_INLINE bool rs_is_comm(MPI_Comm comm) {
    return rs_is_of_kind(comm, MPI_COMM_NULL);
}

RS_INLINE bool rs_is_type(MPI_Datatype type) {
    return rs_is_of_kind(type, MPI_DATATYPE_NULL);
}

RS_INLINE int rs_error_class(int result) {
    return result & 0x7f;
}

RS_INLINE int64_t rs_status_bytes(const MPI_Status *status) {
    return (int64_t)((uint64_t)((unsigned)status->count_hi_and_cancelled >> 1) << 32 |
                     (unsigned)status->count_lo);
}

RS_INLINE bool rs_status_is_cancelled(const MPI_Status *status) {
    return status->count_hi_and_cancelled & 1;
}

RS_INLINE bool rs_request_is_shared(MPI_Request request) {
    return (unsigned)request >> RS_PLACE_SHIFT == RS_BUILT_IN;
}

static inline bool rs_request_minds_statuses(MPI_Request request) {
    (void)request;
    return false;
}

/* MPICH 5 and Intel MPI give the program an empty status afterwards. */
#define RS_KEEPS_PERSISTENT_STATUS 0

/* MPICH gives what an earlier request has left behind. */
#define RS_GIVES_EXCHANGE_STATUS 0

#define RS_SPAWN_VARIABLES_KEY ((const char *)NULL)
