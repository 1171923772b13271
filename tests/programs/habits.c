/* habits HABIT mpi|gpu|neither: does something that is legal but unusual, beside a barrier or a
 * kernel on the CUDA double. It exits with 0 unless something gets in its way. */
#include "double.h"

#include <fenv.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool uses_mpi, uses_gpu;

static void begin(void) {
    if (uses_mpi) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (uses_gpu) {
        cuInit(0);
        double_launch(0, "first", 1, 1000);
        double_synchronize(0);
    }
}

static void end(void) {
    if (uses_mpi)
        MPI_Finalize();
}

/* Stands in for HDF5 1.14.3, which does invalid arithmetic in the first call that it gets. */
__attribute__((visibility("default"))) int H5Eset_auto2(void);
int H5Eset_auto2(void) {
    volatile double zero = 0;
    volatile long double long_zero = 0;
    zero /= zero;
    long_zero /= long_zero;
    return 0;
}

static void trap_arithmetic(void) {
    begin();
    feenableexcept(FE_INVALID);
    int traps = fegetexcept();
    end();
    exit(fegetexcept() != traps);
}

static void leave(int number) {
    (void)number;
    _exit(0);
}

static void leave_on_small_stack(void) {
    enum { GUARD_BYTES = 1 << 20, STACK_BYTES = 8192 };
    begin();
    end();
    char *guard =
        mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(guard + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE);
    sigaltstack(&(stack_t){.ss_sp = guard + GUARD_BYTES, .ss_size = STACK_BYTES}, NULL);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = leave, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGTERM);
}

/* Exits with 1 if that has come to be another file. */
static void print_without_output(void) {
    close(STDOUT_FILENO);
    begin();
    exit(write(STDOUT_FILENO, "a line\n", strlen("a line\n")) >= 0);
}

static void *work_until_told(void *main_thread) {
    pthread_join(*(pthread_t *)main_thread, NULL);
    begin();
    puts("begun");
    fflush(stdout);
    while (access("end", F_OK) != 0)
        usleep(10000);
    end();
    exit(0);
}

static void end_main_thread_first(void) {
    static pthread_t main_thread, worker;
    main_thread = pthread_self();
    pthread_create(&worker, NULL, work_until_told, &main_thread);
    pthread_exit(NULL);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    uses_mpi = strcmp(argv[2], "mpi") == 0;
    uses_gpu = strcmp(argv[2], "gpu") == 0;
    if (strcmp(argv[1], "traps") == 0)
        trap_arithmetic();
    if (strcmp(argv[1], "small-stack") == 0)
        leave_on_small_stack();
    if (strcmp(argv[1], "no-output") == 0)
        print_without_output();
    if (strcmp(argv[1], "main-ends") == 0)
        end_main_thread_first();
    begin();
    end();
    return 0;
}
