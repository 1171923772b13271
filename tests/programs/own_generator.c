/* Brings its own functions under the names of the C library's generator, as NWChem does. Their
 * state is laid out otherwise, so nobody else may call them. */
#include <mpi.h>
#include <stdlib.h>

// NOLINTNEXTLINE(readability-non-const-parameter): as the C library declares it
char *initstate(unsigned seed, char *state, size_t size) {
    (void)seed, (void)state, (void)size;
    abort();
}

// NOLINTNEXTLINE(readability-non-const-parameter): likewise
char *setstate(char *state) {
    (void)state;
    abort();
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
