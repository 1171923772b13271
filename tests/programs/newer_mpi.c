/* newer_mpi large|sessions|both: MPI 4's large counts, persistent collectives and sessions, on two
 * or more ranks. Exits with 77 where MPI lacks what is asked for. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LACKING = 77 };

/* Rank 1 comes late to each. */
static void reduce(MPI_Comm comm) {
    int rank, sum = 0;
    MPI_Comm_rank(comm, &rank);
    for (int step = 0; step < 10; step++) {
        usleep(rank == 1 ? 30000 : 1000);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    }
    if (rank == 0)
        MPI_Recv(&sum, 1, MPI_INT, 1, 5, comm, MPI_STATUS_IGNORE);
    else if (rank == 1)
        MPI_Send(&sum, 1, MPI_INT, 0, 5, comm);
}

static int use_large_counts(void) {
#if MPI_VERSION >= 4
    int rank;
    double data[6] = {0}, copy[6];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        MPI_Send_c(data, 3, MPI_DOUBLE, 1, 4, MPI_COMM_WORLD);
    else
        MPI_Recv_c(data, 6, MPI_DOUBLE, 0, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Count counts[] = {2, 2};
    MPI_Aint places[] = {0, 2};
    MPI_Alltoallv_c(data, counts, places, MPI_DOUBLE, copy, counts, places, MPI_DOUBLE,
                    MPI_COMM_WORLD);
    MPI_Send_c(data, 3000000000, MPI_DOUBLE, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Request request;
    MPI_Allreduce_init_c(data, copy, 5, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                         &request);
    for (int i = 0; i < 3; i++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    }
    return MPI_Request_free(&request);
#else
    return LACKING;
#endif
}

static int use_sessions(int count, int has_world) {
#ifdef MPI_SESSION_NULL
    MPI_Session sessions[2];
    for (int i = 0; i < count; i++)
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &sessions[i]);
    if (has_world)
        MPI_Init(NULL, NULL);
    for (int i = 0; i < count; i++) {
        MPI_Group group;
        MPI_Comm comm;
        MPI_Group_from_session_pset(sessions[i], "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, i ? "second" : "first", MPI_INFO_NULL,
                                   MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Group_free(&group);
        reduce(comm);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&sessions[i]);
    }
    if (has_world)
        reduce(MPI_COMM_WORLD);
    return has_world ? MPI_Finalize() : 0;
#else
    (void)count, (void)has_world, (void)reduce;
    return LACKING;
#endif
}

int main(int argc, char **argv) {
    if (strcmp(argv[1], "large") != 0)
        return strcmp(argv[1], "both") == 0 ? use_sessions(1, 1) : use_sessions(2, 0);
    MPI_Init(&argc, &argv);
    int status = use_large_counts();
    MPI_Finalize();
    return status;
}
