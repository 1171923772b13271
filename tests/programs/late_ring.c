/* A ring with each kind of message and collective, for other tools to record. In each of its 20
 * steps, rank 1 sleeps for 30 ms and the others for 5. With "reduce", a collective comes first. */
#include <mpi.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Comm copy, half;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    double out[16] = {0}, in[16];
    MPI_Request requests[2], persistent[2];
    MPI_Send_init(out, 3, MPI_DOUBLE, next, 3, copy, &persistent[0]);
    MPI_Recv_init(in, 3, MPI_DOUBLE, previous, 3, copy, &persistent[1]);
    for (int step = 0; step < 20; step++) {
        usleep(rank == 1 ? 30000 : 5000);
        if (argc > 1 && strcmp(argv[1], "reduce") == 0)
            MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        MPI_Irecv(in, 16, MPI_DOUBLE, previous, 1, copy, &requests[0]);
        MPI_Isend(out, 10, MPI_DOUBLE, next, 1, copy, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Sendrecv(out, 7, MPI_DOUBLE, rank + 1 < size ? next : MPI_PROC_NULL, 2, in, 16,
                     MPI_DOUBLE, rank ? previous : MPI_PROC_NULL, 2, copy, MPI_STATUS_IGNORE);
        MPI_Startall(2, persistent);
        // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Startall
        MPI_Waitall(2, persistent, MPI_STATUSES_IGNORE);
        if (rank == 0)
            MPI_Send(out, 2, MPI_DOUBLE, 1, 4, MPI_COMM_WORLD);
        if (rank == 1)
            MPI_Recv(in, 16, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Bcast(out, 5, MPI_DOUBLE, 0, half);
        MPI_Iallreduce(out, in, 4, MPI_DOUBLE, MPI_SUM, copy, &requests[0]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Allreduce(out, in, 4, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
