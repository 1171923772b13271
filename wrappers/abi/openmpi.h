/* Open MPI 4.1 and 5. Handles are addresses. Its Fortran layers go around the C functions, so they
 * have wrappers of their own. Only library.h includes this. */
#pragma once

#define RS_FAMILY rs_family_openmpi

/* clang-format off */
#define RS_ABI_FUNCTIONS(X) \
    X(Comm_f2c) X(File_f2c) X(Info_c2f) X(Info_f2c) X(Message_f2c) X(Request_f2c) X(Type_f2c) X(Win_f2c)

#define RS_ABI_OBJECTS(X) \
    X(ompi_mpi_comm_world) X(ompi_mpi_comm_self) X(ompi_mpi_comm_null) X(ompi_mpi_datatype_null) \
    X(ompi_mpi_byte) X(ompi_mpi_int) X(ompi_mpi_double) X(ompi_mpi_float) X(ompi_mpi_op_min) \
    X(ompi_mpi_info_null) X(ompi_mpi_errors_return) X(ompi_request_null) X(ompi_request_empty)

/* Absent from an Open MPI built without Fortran. */
#define RS_ABI_FORTRAN_OBJECTS(X) \
    X(mpi_fortran_in_place_) X(mpi_fortran_status_ignore_) X(mpi_fortran_statuses_ignore_)
/* clang-format on */

extern struct rs_abi {
#define RS_DECLARE_OBJECT(name) void *(name);
    RS_ABI_FUNCTIONS(RS_DECLARE_PMPI)
    RS_ABI_OBJECTS(RS_DECLARE_OBJECT)
    RS_ABI_FORTRAN_OBJECTS(RS_DECLARE_OBJECT)
    size_t status_offset; /* inside a request; 0 if it was not found */
} rs_abi;

#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)rs_abi.global)

/* Where a C wrapper was called from. */
#define RS_CALL_SITE() __builtin_return_address(0)

#define RS_WRAPS_FORTRAN 1
#define RS_FROM_FORTRAN(kind, handle) rs_abi.kind##_f2c(handle)
#define RS_INFO_TO_FORTRAN(info) rs_abi.Info_c2f(info)

RS_INLINE bool rs_is_fortran_in_place(const void *buffer) {
    return buffer == rs_abi.mpi_fortran_in_place_;
}

RS_INLINE bool rs_is_fortran_status_ignored(const void *status) {
    return status == rs_abi.mpi_fortran_status_ignore_ ||
           status == rs_abi.mpi_fortran_statuses_ignore_;
}

/* For tables. It is NULL for a handle of 0, and its low 6 bits say nothing. */
#define RS_KEY(handle) ((const void *)(handle))
#define RS_COMM_OF_KEY(key) ((MPI_Comm)(key))

/* Whether MPI may be asked about it. */
RS_INLINE bool rs_is_comm(MPI_Comm comm) {
    return comm && comm != MPI_COMM_NULL;
}

RS_INLINE bool rs_is_type(MPI_Datatype type) {
    return type && type != MPI_DATATYPE_NULL;
}

RS_INLINE int rs_error_class(int result) {
    return result;
}

RS_INLINE int64_t rs_status_bytes(const MPI_Status *status) {
    return (int64_t)status->_ucount;
}

RS_INLINE bool rs_status_is_cancelled(const MPI_Status *status) {
    return status->_cancelled;
}

/* Everything that is complete at once gets this one handle. */
RS_INLINE bool rs_request_is_shared(MPI_Request request) {
    return request == rs_abi.ompi_request_empty;
}

/* The part of a request that begins with its status. That holds anything until the request has
 * ended. */
struct rs_request_state {
    MPI_Status status;
    uintptr_t completion;
    int phase;
};

static inline bool rs_request_has_ended(const volatile struct rs_request_state *state) {
    enum { COMPLETED = 1, ACTIVE = 2 };
    return state->completion == COMPLETED && state->phase == ACTIVE;
}

/* Whether MPI_Request_get_status leaves a persistent request's status for the call that ends it. */
#define RS_KEEPS_PERSISTENT_STATUS 1

/* Whether the status of an MPI_Isendrecv is that of its receive. */
#define RS_GIVES_EXCHANGE_STATUS 1

/* Whether MPI_Waitall would return one thing for this request with statuses, and another without.
 */
static inline bool rs_request_minds_statuses(MPI_Request request) {
    const volatile struct rs_request_state *state =
        (const void *)((const char *)request + rs_abi.status_offset);
    return rs_abi.status_offset && request && rs_request_has_ended(state) &&
           state->status.MPI_ERROR != MPI_SUCCESS;
}

/* The key of a spawn's info that takes lines of NAME=VALUE, or NULL. Open MPI 5 warns about the old
 * one. */
#define RS_SPAWN_VARIABLES_KEY (OMPI_MAJOR_VERSION >= 5 ? "PMIX_ENVAR" : "env")
