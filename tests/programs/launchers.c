/* Four threads launch and copy on the double, and the main one reduces, until a file "end" appears.
 * Prints a line when all that is under way. Each rank has a GPU of its own. */
#include "double.h"

#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 4 };

static atomic_bool ended;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
/* The double takes its metrics from the real CUPTI, which uses a flag that sanitizers refuse. */
void *dlopen(const char *path, int flags) {
    __typeof__(dlopen) *next = dlsym(RTLD_NEXT, "dlopen");
    return next(path, flags & ~RTLD_DEEPBIND);
}
#endif

static void *launch(void *unused) {
    while (!ended) {
        double_launch(0, "busy", 5, 20000);
        double_copy(0, 8, 1000, true);
        double_synchronize(0);
        usleep(500);
    }
    return unused;
}

int main(int argc, char **argv) {
    int rank, provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    setenv("DOUBLE_GPUS", (char[]){(char)('0' + rank), '\0'}, 0);
    cuInit(0);
    double_load_module("busy.cu");
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, launch, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    puts("running");
    fflush(stdout);
    for (int ends = 0; !ends; usleep(2000)) {
        ends = access("end", F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &ends, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    ended = true;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Finalize();
    return 0;
}
