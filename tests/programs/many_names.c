/* many_names COUNT: that many ranges, each with a name that no other range and no other rank has.
 * Then one range called "last". Each rank prints its peak memory in KiB after MPI_Finalize. */
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (long i = 0, count = strtol(argv[1], NULL, 10); i < count; i++) {
        char name[64];
        snprintf(name, sizeof name, "step %ld of the shard that belongs to rank %d", i, rank);
        nvtxRangePushA(name);
        nvtxRangePop();
        if (i % 1000 == 0)
            usleep(2000);
    }
    nvtxRangePushA("last");
    MPI_Barrier(MPI_COMM_WORLD);
    nvtxRangePop();
    MPI_Finalize();
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    dprintf(STDOUT_FILENO, "%ld\n", usage.ru_maxrss);
    return 0;
}
