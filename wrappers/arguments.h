/* Reads a call's arguments, from C or Fortran. Any thread.
 *
 * These run before MPI has checked anything, so they take null handles and arrays quietly. They
 * must not be given arguments that MPI ignores, which may be garbage. */
#pragma once

#include "wrappers/call.h"
#include "wrappers/comms.h"

#define RS_DEFINE_HANDLE_AT(name, type, f2c) \
    RS_INLINE type rs_##name##_at(const struct rs_call *call, const void *handle) { \
        if (!handle) \
            return NULL; \
        return call->fortran ? rs_pmpi.f2c(*(const MPI_Fint *)handle) : *(const type *)handle; \
    }
RS_DEFINE_HANDLE_AT(comm, MPI_Comm, Comm_f2c)
RS_DEFINE_HANDLE_AT(win, MPI_Win, Win_f2c)
RS_DEFINE_HANDLE_AT(file, MPI_File, File_f2c)
RS_DEFINE_HANDLE_AT(message, MPI_Message, Message_f2c)

RS_INLINE MPI_Request rs_request_at(const struct rs_call *call, const void *requests, int index) {
    if (!requests)
        return NULL;
    return call->fortran ? rs_pmpi.Request_f2c(((const MPI_Fint *)requests)[index])
                         : ((const MPI_Request *)requests)[index];
}

RS_INLINE bool rs_in_place(const struct rs_call *call, const void *buffer) {
    return buffer == (call->fortran ? rs_pmpi.mpi_fortran_in_place_ : MPI_IN_PLACE);
}

/* In a rooted collective on an intercommunicator, the root's group has no block of its own. */
RS_INLINE bool rs_is_bystander(int root) {
    return root == MPI_ROOT || root == MPI_PROC_NULL;
}

RS_INLINE bool rs_status_ignored(const struct rs_call *call, const void *status) {
    if (!call->fortran)
        return status == MPI_STATUS_IGNORE;
    return status == rs_pmpi.mpi_fortran_status_ignore_ ||
           status == rs_pmpi.mpi_fortran_statuses_ignore_;
}

/* Open MPI's Fortran status has the C status's layout, but not its alignment. */
RS_INLINE MPI_Status rs_status_at(const void *statuses, int index) {
    MPI_Status status;
    memcpy(&status, (const char *)statuses + (size_t)index * sizeof status, sizeof status);
    return status;
}

/* The same without a copy in C, which would stall on what MPI has just stored. */
RS_INLINE const MPI_Status *rs_status_in(const struct rs_call *call, const void *statuses,
                                         int index, MPI_Status *room) {
    if (!call->fortran)
        return (const MPI_Status *)statuses + index;
    *room = rs_status_at(statuses, index);
    return room;
}

/* The real source, tag and size are in the status, so the call always gets one. */
RS_INLINE void *rs_call_status(const struct rs_call *call, void *status, MPI_Status *own) {
    return rs_status_ignored(call, status) ? own : status;
}

/* A truncated message is an error, yet it has left the channel. */
RS_INLINE bool rs_took_message(int result) {
    return result == MPI_SUCCESS || result == MPI_ERR_TRUNCATE;
}

static inline int64_t rs_size_of_type(MPI_Datatype type) {
    MPI_Count size = 0;
    if (type && type != MPI_DATATYPE_NULL)
        rs_pmpi.Type_size_x(type, &size);
    return size;
}

RS_INLINE int64_t rs_bytes_of(int64_t count, MPI_Datatype type) {
    if (RS_UNLIKELY(count <= 0))
        return 0;
    return count * (type == MPI_DOUBLE  ? (int64_t)sizeof(double)
                    : type == MPI_FLOAT ? (int64_t)sizeof(float)
                    : type == MPI_INT   ? (int64_t)sizeof(int)
                    : type == MPI_BYTE  ? 1
                                        : rs_size_of_type(type));
}

static inline int64_t rs_bytes_own(const struct rs_comm *comm, const int *counts,
                                   MPI_Datatype type) {
    return counts && comm->rank >= 0 ? rs_bytes_of(counts[comm->rank], type) : 0;
}

static inline int64_t rs_bytes_sum(int length, const int *counts, MPI_Datatype type) {
    int64_t count = 0;
    for (int i = 0; counts && i < length; i++)
        count += counts[i];
    return rs_bytes_of(count, type);
}

static inline int64_t rs_bytes_mixed(const struct rs_call *call, int length, const int *counts,
                                     const void *types) {
    int64_t bytes = 0;
    for (int i = 0; counts && types && i < length; i++)
        if (counts[i] > 0)
            bytes += rs_bytes_of(counts[i], call->fortran
                                                ? rs_pmpi.Type_f2c(((const MPI_Fint *)types)[i])
                                                : ((const MPI_Datatype *)types)[i]);
    return bytes;
}
