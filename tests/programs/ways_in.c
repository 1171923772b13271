/* ways_in MODE: programs that reach MPI in an unusual way, or end it in one.
 *
 *   barriers   three barriers, as any program would
 *   around     the same, after PMPI_Init
 *   callback   a callback on MPI_COMM_SELF fails on rank 1
 *   waitall    prints what MPI_Waitall says of a truncated message, with statuses ignored and not
 *   pending N  posts N wildcard receives, matches half, and cancels the rest from the newest on
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank;

static int fail_on_one(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    return rank == 1 ? MPI_ERR_INTERN : MPI_SUCCESS;
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker)
static void truncate_messages(void) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Status statuses[2];
    for (int round = 0; round < 4; round++) {
        int two[2] = {0}, one[2];
        MPI_Request requests[2];
        for (int i = 0; i < 2 && rank == 0; i++)
            if (round < 2)
                MPI_Irecv(&one[i], 1, MPI_INT, 1, i, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Irecv(&one[i], 1, MPI_INT, MPI_ANY_SOURCE, i, MPI_COMM_WORLD, &requests[i]);
        for (int i = 0; i < 2 && rank == 1; i++)
            MPI_Send(two, 1 + i, MPI_INT, 0, i, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0)
            printf("%d\n", MPI_Waitall(2, requests, round % 2 ? statuses : MPI_STATUSES_IGNORE));
    }
}

static void keep_pending(int count) {
    MPI_Request *requests = calloc((size_t)count, sizeof(MPI_Request));
    for (int i = 0; i < count; i++)
        MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; i < count / 2; i++)
        MPI_Send(NULL, 0, MPI_INT, rank, i % 7, MPI_COMM_WORLD);
    for (int i = count - 1; i >= 0; i--) {
        if (i >= count / 2)
            MPI_Cancel(&requests[i]);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
    free(requests);
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

int main(int argc, char **argv) {
    const char *mode = argv[1];
    (strcmp(mode, "around") == 0 ? PMPI_Init : MPI_Init)(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(mode, "callback") == 0) {
        int key;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, fail_on_one, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    } else if (strcmp(mode, "waitall") == 0) {
        truncate_messages();
    } else if (strcmp(mode, "pending") == 0) {
        keep_pending((int)strtol(argv[2], NULL, 10));
    }
    for (int i = 0; i < 3; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
