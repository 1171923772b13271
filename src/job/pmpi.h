/* The MPI library that the process loaded. The preload does not link MPI, so the functions that it
 * calls and the predefined handles are looked up at MPI_Init; they are constant from then on.
 * Include this in place of <mpi.h>, and MPI_COMM_WORLD and the like work as usual. */
#pragma once

#include "base/status.h"

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

#ifndef OPEN_MPI
#error "rankscope builds against Open MPI only"
#endif

/* clang-format off */
#define RS_PMPI_FUNCTIONS(X) \
    X(Allgather) X(Allreduce) X(Bcast) X(Cancel) X(Cartdim_get) X(Comm_create_keyval) X(Comm_dup) \
    X(Comm_f2c) X(Comm_free) X(Comm_get_attr) X(Comm_get_parent) X(Comm_group) X(Comm_rank) \
    X(Comm_remote_group) X(Comm_set_attr) X(Comm_set_errhandler) X(Comm_size) X(Comm_test_inter) \
    X(Dist_graph_neighbors_count) X(File_f2c) X(Get_library_version) X(Graph_neighbors_count) \
    X(Group_free) X(Group_incl) X(Group_size) X(Group_translate_ranks) X(Ibarrier) X(Info_c2f) \
    X(Info_create) X(Info_dup) X(Info_f2c) X(Info_free) X(Info_get) X(Info_set) X(Irecv) X(Isend) \
    X(Message_f2c) X(Query_thread) X(Request_f2c) X(Request_free) X(Request_get_status) X(Send) \
    X(Test) X(Topo_test) X(Type_f2c) X(Type_size_x) X(Win_f2c)

#define RS_PMPI_OBJECTS(X) \
    X(ompi_mpi_comm_world) X(ompi_mpi_comm_self) X(ompi_mpi_comm_null) X(ompi_mpi_datatype_null) \
    X(ompi_mpi_byte) X(ompi_mpi_int) X(ompi_mpi_double) X(ompi_mpi_float) X(ompi_mpi_op_min) X(ompi_mpi_info_null) \
    X(ompi_mpi_errors_return) X(ompi_request_null) X(ompi_request_empty)

/* Absent from an Open MPI built without Fortran. */
#define RS_PMPI_FORTRAN_OBJECTS(X) \
    X(mpi_fortran_in_place_) X(mpi_fortran_status_ignore_) X(mpi_fortran_statuses_ignore_)
/* clang-format on */

struct rs_pmpi {
#define RS_DECLARE_FUNCTION(name) __typeof__(PMPI_##name) *(name);
#define RS_DECLARE_OBJECT(name) void *(name);
    RS_PMPI_FUNCTIONS(RS_DECLARE_FUNCTION)
    RS_PMPI_OBJECTS(RS_DECLARE_OBJECT)
    RS_PMPI_FORTRAN_OBJECTS(RS_DECLARE_OBJECT)
    void *library;        /* from dlopen */
    size_t status_offset; /* inside a request; 0 if it was not found */
};

extern struct rs_pmpi rs_pmpi;

#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)rs_pmpi.global)

/* Fails if the process runs another MPI than Open MPI. */
rs_status rs_pmpi_bind(void);

/* After MPI_Init. */
void rs_pmpi_find_status_offset(void);

/* Waits without holding the core, which ranks that are being timed may need. Returns whether it
 * completed before the deadline, by the monotonic clock. */
bool rs_pmpi_wait_politely(MPI_Request *request, int64_t deadline_ns);

/* The part of Open MPI's request that begins with its status. That holds anything until the request
 * has ended. */
struct rs_request_state {
    MPI_Status status;
    uintptr_t completion;
    int phase;
};

static inline bool rs_request_has_ended(const volatile struct rs_request_state *state) {
    enum { COMPLETED = 1, ACTIVE = 2 };
    return state->completion == COMPLETED && state->phase == ACTIVE;
}

/* Only where `status_offset` is known. */
static inline bool rs_pmpi_has_failed(MPI_Request request) {
    const volatile struct rs_request_state *state =
        (const void *)((const char *)request + rs_pmpi.status_offset);
    return rs_request_has_ended(state) && state->status.MPI_ERROR != MPI_SUCCESS;
}
