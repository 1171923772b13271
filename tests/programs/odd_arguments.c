/* Valid but unusual calls, and calls that return errors, on 2 ranks. Rank 0 prints all that it can
 * observe, so that runs with and without the profiler can be compared. */
#include <errno.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

static int rank, other, data[8];
static MPI_Comm world;

/* Crashes whoever reads through it. */
static void *const garbage = (void *)(uintptr_t)0xdead0; // NOLINT(performance-no-int-to-ptr)
#define NO_TYPE ((MPI_Datatype)(uintptr_t)garbage)       // NOLINT(performance-no-int-to-ptr)

/* MPICH's error codes differ from run to run, but their classes do not. */
static void show(const char *what, int value) {
#ifdef MPICH_VERSION
    if (value > UINT16_MAX)
        MPI_Error_class(value, &value);
#endif
    if (rank == 0)
        printf("%s: %d\n", what, value);
}

static void ignored_arguments(void) {
    int ones[] = {1, 1}, places[] = {0, 1}, bytes[] = {0, 4};
    MPI_Datatype types[] = {MPI_INT, MPI_INT};
    if (rank == 0) {
        MPI_Gather(MPI_IN_PLACE, 999, NO_TYPE, data, 1, MPI_INT, 0, world);
        MPI_Gatherv(MPI_IN_PLACE, 999, NO_TYPE, data, ones, places, MPI_INT, 0, world);
        MPI_Scatter(data, 1, MPI_INT, MPI_IN_PLACE, 999, NO_TYPE, 0, world);
        MPI_Scatterv(data, ones, places, MPI_INT, MPI_IN_PLACE, 999, NO_TYPE, 0, world);
    } else {
        MPI_Gather(data, 1, MPI_INT, garbage, 999, NO_TYPE, 0, world);
        MPI_Gatherv(data, 1, MPI_INT, garbage, garbage, garbage, NO_TYPE, 0, world);
        MPI_Scatter(garbage, 999, NO_TYPE, data, 1, MPI_INT, 0, world);
        MPI_Scatterv(garbage, garbage, garbage, NO_TYPE, data, 1, MPI_INT, 0, world);
    }
    MPI_Allgather(MPI_IN_PLACE, 999, NO_TYPE, data, 1, MPI_INT, world);
    MPI_Allgatherv(MPI_IN_PLACE, 999, NO_TYPE, data, ones, places, MPI_INT, world);
    MPI_Alltoall(MPI_IN_PLACE, 999, NO_TYPE, data, 1, MPI_INT, world);
    MPI_Alltoallv(MPI_IN_PLACE, garbage, garbage, NO_TYPE, data, ones, places, MPI_INT, world);
    MPI_Alltoallw(MPI_IN_PLACE, garbage, garbage, garbage, data, ones, bytes, types, world);

    MPI_Comm bridge;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, world, other, 0, &bridge);
    if (rank == 0)
        MPI_Gather(garbage, 999, NO_TYPE, data, 1, MPI_INT, MPI_ROOT, bridge);
    else
        MPI_Gather(data, 1, MPI_INT, garbage, 999, NO_TYPE, 0, bridge);
    MPI_Comm_free(&bridge);
}

static void null_things(void) {
    MPI_Request requests[3] = {MPI_REQUEST_NULL};
    MPI_Status status;
    MPI_Message message;
    int index, flag, count;
    MPI_Isend(data, 1, MPI_INT, MPI_PROC_NULL, 0, world, &requests[1]);
    MPI_Irecv(data, 1, MPI_INT, MPI_PROC_NULL, 0, world, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    MPI_Waitany(3, requests, &index, &status);
    show("index among null requests", index);
    MPI_Testsome(3, requests, &count, data, MPI_STATUSES_IGNORE);
    show("count among null requests", count);
    show("no requests", MPI_Waitall(0, NULL, MPI_STATUSES_IGNORE));
    MPI_Recv(data, 1, MPI_INT, MPI_PROC_NULL, 0, world, &status);
    show("null source", status.MPI_SOURCE);
    MPI_Improbe(MPI_PROC_NULL, 0, world, &flag, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(data, 1, MPI_INT, &message, &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Send_init(data, 1, MPI_INT, MPI_PROC_NULL, 0, world, &requests[0]);
    MPI_Test(&requests[0], &flag, MPI_STATUS_IGNORE);
    show("inactive request", flag);
    MPI_Start(&requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Comm none;
    MPI_Comm_split(world, MPI_UNDEFINED, 0, &none);
    show("no communicator", none == MPI_COMM_NULL);
}

static void refused_calls(void) {
    MPI_Request request;
    MPI_Comm none = MPI_COMM_NULL;
    show("bad rank", MPI_Send(data, 1, MPI_INT, 77, 1, world));
    show("bad count", MPI_Send(data, -1, MPI_INT, other, 1, world));
    show("bad type", MPI_Isend(data, 1, MPI_DATATYPE_NULL, other, 1, world, &request));
    show("bad tag", MPI_Send(data, 1, MPI_INT, other, -5, world));
    show("bad comm", MPI_Send(data, 1, MPI_INT, other, 1, MPI_COMM_NULL));
    show("bad receive", MPI_Irecv(data, -1, MPI_INT, other, 1, world, &request));
    show("bad wildcard", MPI_Recv(data, -1, MPI_INT, MPI_ANY_SOURCE, 1, world, MPI_STATUS_IGNORE));
    show("bad root", MPI_Bcast(data, 1, MPI_INT, 77, world));
    show("bad operation", MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_OP_NULL, world));
    show("bad request", MPI_Wait(NULL, MPI_STATUS_IGNORE));
    show("bad free", MPI_Comm_free(&none));
    show("bad window", MPI_Win_fence(0, MPI_WIN_NULL));
    MPI_File file;
    show("no file", MPI_File_open(MPI_COMM_SELF, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
}

/* Message n has n integers. */
static void truncated_and_freed(void) {
    MPI_Request request;
    if (rank == 1) {
        for (int count = 2; count <= 5; count++)
            MPI_Send(data, count, MPI_INT, 0, 1, world);
        MPI_Isend(data, 6, MPI_INT, 0, 1, world, &request);
        MPI_Request_free(&request);
        return;
    }
    show("truncated", MPI_Recv(data, 1, MPI_INT, 1, 1, world, MPI_STATUS_IGNORE));
    MPI_Irecv(data, 1, MPI_INT, MPI_ANY_SOURCE, 1, world, &request);
    show("truncated later", MPI_Waitall(1, &request, (MPI_Status[1]){{0}}));
    for (int i = 0; i < 3; i++)
        MPI_Recv(data, 8, MPI_INT, 1, 1, world, MPI_STATUS_IGNORE);
}

static void request_outlives_its_communicator(void) {
    MPI_Comm copy;
    MPI_Request requests[2];
    MPI_Comm_dup(world, &copy);
    MPI_Irecv(data, 7, MPI_INT, MPI_ANY_SOURCE, 0, copy, &requests[0]);
    MPI_Issend(&rank, 1, MPI_INT, other, 0, copy, &requests[1]);
    MPI_Comm_free(&copy);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    errno = EDOM;
    MPI_Pcontrol(0);
    MPI_Pcontrol(1);
    show("errno", errno);
}

/* MPI_Finalize first deletes MPI_COMM_SELF's attributes, and MPI must still work then. */
static int at_finalize(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    show("inside MPI_Finalize", MPI_Barrier(world));
    return MPI_SUCCESS;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);
    other = 1 - rank;
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    ignored_arguments();
    null_things();
    if (rank == 0)
        refused_calls();
    truncated_and_freed();
    request_outlives_its_communicator();
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, NULL);
    if (rank == 0)
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    else
        MPI_Barrier(world);
    MPI_Finalize();
    return 0;
}
