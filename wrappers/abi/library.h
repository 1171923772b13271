/* The MPI library that the process loaded. The preload does not link MPI, so the functions that it
 * calls and the predefined handles are looked up when MPI starts; they are constant from then on.
 * Include this in place of <mpi.h>, and MPI_COMM_WORLD and the like work as usual.
 *
 * The wrappers are compiled once for each family of libraries. All that differs between those is in
 * openmpi.h and mpich.h, which define the same names. */
#pragma once

#include "base/numbers.h"
#include "base/status.h"

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

/* clang-format off */
#define RS_PMPI_FUNCTIONS(X) \
    X(Allgather) X(Allreduce) X(Bcast) X(Cancel) X(Cartdim_get) X(Comm_create_keyval) X(Comm_dup) \
    X(Comm_free) X(Comm_get_attr) X(Comm_get_parent) X(Comm_group) X(Comm_rank) \
    X(Comm_remote_group) X(Comm_set_attr) X(Comm_set_errhandler) X(Comm_size) X(Comm_test_inter) \
    X(Dist_graph_neighbors_count) X(Get_library_version) X(Graph_neighbors_count) X(Group_free) \
    X(Group_incl) X(Group_rank) X(Group_size) X(Group_translate_ranks) X(Ibarrier) X(Info_create) \
    X(Info_dup) X(Info_free) X(Info_get) X(Info_set) X(Irecv) X(Isend) X(Query_thread) \
    X(Request_free) X(Request_get_status) X(Send) X(Test) X(Topo_test) X(Type_size_x)
/* clang-format on */

#define RS_DECLARE_PMPI(name) __typeof__(PMPI_##name) *(name);

struct rs_pmpi {
    RS_PMPI_FUNCTIONS(RS_DECLARE_PMPI)
    void *library; /* from dlopen */
};

extern struct rs_pmpi rs_pmpi;

/* Fails if the library lacks something. */
rs_status rs_pmpi_bind(void);

/* Waits without holding the core, which ranks that are being timed may need. Returns whether it
 * completed before the deadline, by the monotonic clock. */
bool rs_pmpi_wait_politely(MPI_Request *request, int64_t deadline_ns);

/* The family's part of rs_pmpi_bind(), and what it finds out after MPI_Init. */
bool rs_abi_bind(void *library);
void rs_abi_after_init(void);

#ifdef OPEN_MPI
#include "wrappers/abi/openmpi.h"
#else
#include "wrappers/abi/mpich.h"
#endif
