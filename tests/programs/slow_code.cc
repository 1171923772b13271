/* slow_code FAULT: in each of 30 steps, rank 1 takes 20 ms longer in the function of that name. All
 * MPI goes through one wrapper, and all ranks spend most of their time in common_work(). */
#include <alloca.h>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <fcntl.h>
#include <mpi.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))

static volatile double total;

static double now_ms() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

OWN_FRAME static void spin(double ms) {
    for (double end_ms = now_ms() + ms; now_ms() < end_ms;)
        for (int i = 0; i < 5000; i++)
            total = total + 1;
}

OWN_FRAME static void doze(double ms) {
    usleep(static_cast<useconds_t>(1000 * ms));
    total = total + 1;
}

OWN_FRAME static void common_work() {
    spin(8);
    doze(22);
    total = total + 1;
}

namespace chemistry {
template <typename T> struct Rates {
    OWN_FRAME static void computing(T ms) {
        spin(ms);
        total = total + 2;
    }
};
} // namespace chemistry

OWN_FRAME static void sleeping(double ms) {
    doze(ms);
    total = total + 3;
}

__attribute__((always_inline)) static inline void inlined(double ms) {
    spin(ms);
    total = total + 4;
}

/* It needs the frame pointer, and lies far from its caller. */
OWN_FRAME static void large_frame(double ms) {
    auto size = static_cast<size_t>(100000 + ms);
    auto *room = static_cast<volatile char *>(alloca(size));
    room[size - 1] = 1;
    doze(ms);
    total = total + room[size - 1];
}

OWN_FRAME static void write_for(int file, double ms) {
    static char block[1 << 20];
    for (double end_ms = now_ms() + ms; now_ms() < end_ms;)
        total = total + static_cast<double>(pwrite(file, block, sizeof block, 0));
}

OWN_FRAME static void writing(double ms) {
    static int file = open("scratch", O_WRONLY | O_CREAT, 0600);
    write_for(file, ms);
    total = total + 5;
}

OWN_FRAME static void reduce() {
    MPI_Barrier(MPI_COMM_WORLD);
    total = total + 6;
}

int main(int argc, char **argv) {
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double ms = rank == 1 ? 20 : 0;
    for (int step = 0; step < 30; step++) {
        reduce();
        common_work();
        if (strcmp(argv[1], "computing") == 0)
            chemistry::Rates<double>::computing(ms);
        else if (strcmp(argv[1], "sleeping") == 0)
            sleeping(ms);
        else if (strcmp(argv[1], "inlined") == 0)
            inlined(ms);
        else if (strcmp(argv[1], "large_frame") == 0)
            large_frame(ms);
        else
            writing(ms);
    }
    reduce();
    return MPI_Finalize();
}
