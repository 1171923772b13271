/* leaving throw|longjmp: the error handler leaves three failing sends on rank 0, from different
 * depths, between messages that succeed. The last is left just before MPI_Finalize. */
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <mpi.h>

static bool throws;
static std::jmp_buf way_out;

static void leave(MPI_Comm *, int *error, ...) { // NOLINT(cert-dcl50-cpp): MPI's type
    if (throws)
        throw int{*error};
    std::longjmp(way_out, 1); // NOLINT(cert-err52-cpp)
}

__attribute__((noinline)) static void send_wrongly(int depth) { // NOLINT(misc-no-recursion)
    volatile char frame[512] = {0};
    if (depth)
        send_wrongly(depth - 1);
    else
        MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
    frame[0] = frame[1];
}

static void fail(int depth) {
    try {
        if (!setjmp(way_out)) // NOLINT(cert-err52-cpp)
            send_wrongly(depth);
    } catch (int error) {
        std::printf("caught %d\n", error);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    throws = std::strcmp(argv[1], "throw") == 0;
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(leave, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    for (int depth : {0, 5, 2}) {
        MPI_Sendrecv_replace(&depth, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        if (rank == 0)
            fail(depth);
    }
    MPI_Errhandler_free(&handler);
    return MPI_Finalize();
}
