/* gpu_user [mpi]: a little of everything on the CUDA double, with 13 kernels. Without MPI it exits
 * with 3. */
#include "double.h"

#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>

static void *launch(void *unused) {
    nvtxRangePushA("thread");
    for (int i = 0; i < 6; i++)
        double_launch(0, "on a thread", 1, 1000);
    nvtxRangePop();
    return unused;
}

static int communicate(void) {
    int rank, size, sum = 0;
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_rank(copy, &rank);
    MPI_Comm_size(copy, &size);
    for (int bytes = 1; bytes < 4; bytes++) {
        char in[4], out[4] = "abc";
        MPI_Irecv(in, 4, MPI_CHAR, bytes % 2 ? MPI_ANY_SOURCE : (rank + size - 1) % size, 0, copy,
                  &request);
        MPI_Send(out, bytes, MPI_CHAR, (rank + 1) % size, 0, copy);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Allreduce(&size, &sum, 1, MPI_INT, MPI_SUM, copy);
    MPI_Comm_free(&copy);
    return sum;
}

int main(int argc, char **argv) {
    if (argc > 1)
        MPI_Init(&argc, &argv);
    cuInit(0);
    nvtxRangeId_t range = nvtxRangeStartA("all");
    double_launch(0, "first", 1, 1000);
    double_copy(0, 100, 1000, false);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, launch, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    double_synchronize(0);
    nvtxRangeEnd(range);
    printf("result %d\n", argc > 1 ? communicate() : 0);
    if (argc > 1)
        MPI_Finalize();
    return argc > 1 ? 0 : 3;
}
