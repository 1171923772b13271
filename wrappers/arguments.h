/* Reads a call's arguments, from C or Fortran. Any thread.
 *
 * These run before MPI has checked anything, so they take null handles and arrays quietly. They
 * must not be given arguments that MPI ignores, which may be garbage. */
#pragma once

#include "wrappers/call.h"
#include "wrappers/comms.h"

#define RS_DEFINE_HANDLE_AT(name, type, kind) \
    RS_INLINE type rs_##name##_at(const struct rs_call *call, const void *handle) { \
        if (!handle) \
            return 0; \
        return call->fortran ? RS_FROM_FORTRAN(kind, *(const MPI_Fint *)handle) \
                             : *(const type *)handle; \
    }
RS_DEFINE_HANDLE_AT(comm, MPI_Comm, Comm)
RS_DEFINE_HANDLE_AT(win, MPI_Win, Win)
RS_DEFINE_HANDLE_AT(file, MPI_File, File)
RS_DEFINE_HANDLE_AT(message, MPI_Message, Message)

RS_INLINE MPI_Request rs_request_at(const struct rs_call *call, const void *requests, int index) {
    if (!requests)
        return 0;
    return call->fortran ? RS_FROM_FORTRAN(Request, ((const MPI_Fint *)requests)[index])
                         : ((const MPI_Request *)requests)[index];
}

RS_INLINE bool rs_in_place(const struct rs_call *call, const void *buffer) {
    return call->fortran ? rs_is_fortran_in_place(buffer)
                         : buffer == MPI_IN_PLACE; // NOLINT(performance-no-int-to-ptr)
}

/* In a rooted collective on an intercommunicator, the root's group has no block of its own. */
RS_INLINE bool rs_is_bystander(int root) {
    return root == MPI_ROOT || root == MPI_PROC_NULL;
}

RS_INLINE bool rs_status_ignored(const struct rs_call *call, const void *status) {
    return call->fortran ? rs_is_fortran_status_ignored(status) : status == MPI_STATUS_IGNORE;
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
    return result == MPI_SUCCESS || rs_error_class(result) == MPI_ERR_TRUNCATE;
}

static inline int64_t rs_size_of_type(MPI_Datatype type) {
    MPI_Count size = 0;
    if (rs_is_type(type))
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

/* An array of int, or of MPI_Count. */
struct rs_counts {
    const void *items;
    bool are_large;
};

#define RS_COUNTS(array) ((struct rs_counts){array, sizeof *(array) > sizeof(int)})

static inline int64_t rs_count_at(struct rs_counts counts, int index) {
    return counts.are_large ? ((const MPI_Count *)counts.items)[index]
                            : ((const int *)counts.items)[index];
}

static inline int64_t rs_bytes_own(const struct rs_comm *comm, struct rs_counts counts,
                                   MPI_Datatype type) {
    return counts.items && comm->rank >= 0 ? rs_bytes_of(rs_count_at(counts, comm->rank), type) : 0;
}

static inline int64_t rs_bytes_sum(int length, struct rs_counts counts, MPI_Datatype type) {
    int64_t count = 0;
    for (int i = 0; counts.items && i < length; i++)
        count += rs_count_at(counts, i);
    return rs_bytes_of(count, type);
}

static inline int64_t rs_bytes_mixed(const struct rs_call *call, int length,
                                     struct rs_counts counts, const void *types) {
    int64_t bytes = 0;
    for (int i = 0; counts.items && types && i < length; i++)
        if (rs_count_at(counts, i) > 0)
            bytes += rs_bytes_of(rs_count_at(counts, i),
                                 call->fortran ? RS_FROM_FORTRAN(Type, ((const MPI_Fint *)types)[i])
                                               : ((const MPI_Datatype *)types)[i]);
    return bytes;
}
