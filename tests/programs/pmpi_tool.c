/* Another PMPI tool. It counts barriers from C and Fortran, and prints their number at the end. It
 * passes calls on to PMPI, or with TOOL_CHAINS set to the next library that has them. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NEXT(name) (getenv("TOOL_CHAINS") ? (__typeof__(name) *)dlsym(RTLD_NEXT, #name) : P##name)

void mpi_barrier_(MPI_Fint *comm, MPI_Fint *error);
void mpi_init_(MPI_Fint *error);
void mpi_finalize_(MPI_Fint *error);

static int starts, barriers;

int MPI_Init(int *argc, char ***argv) {
    starts++;
    return NEXT(MPI_Init)(argc, argv);
}

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return NEXT(MPI_Barrier)(comm);
}

int MPI_Finalize(void) {
    dprintf(STDOUT_FILENO, "tool: %d start, %d barriers\n", starts, barriers);
    return NEXT(MPI_Finalize)();
}

void mpi_init_(MPI_Fint *error) {
    *error = MPI_Init(NULL, NULL);
}

void mpi_barrier_(MPI_Fint *comm, MPI_Fint *error) { // NOLINT(readability-non-const-parameter)
    *error = MPI_Barrier(PMPI_Comm_f2c(*comm));
}

void mpi_finalize_(MPI_Fint *error) {
    *error = MPI_Finalize();
}
