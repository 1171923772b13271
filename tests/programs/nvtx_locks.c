/* Prints how many mutexes its NVTX pushes lock, once each name has been used. */
#include <dlfcn.h>
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>

static _Thread_local int locks;

int pthread_mutex_lock(pthread_mutex_t *mutex) {
    static int (*_Atomic next)(pthread_mutex_t *);
    if (!next)
        next = dlsym(RTLD_NEXT, "pthread_mutex_lock");
    locks++;
    return next(mutex);
}

static int count_locks(void) {
    int before = locks;
    nvtxRangePushA("narrow");
    nvtxRangePushW(L"wide");
    int count = locks - before;
    nvtxRangePop();
    nvtxRangePop();
    return count;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int first = count_locks(), later = 0;
    for (int i = 0; i < 5000; i++)
        later += count_locks();
    printf("%d %d\n", first, later);
    return MPI_Finalize();
}
