// cuda_stress MODE [NUMBER]: the hard cases for a profiler. Prints what the GPU counted.
#include "cuda_check.cuh"

#include <atomic>
#include <cstdlib>
#include <dlfcn.h>
#include <mpi.h>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

__device__ unsigned long long launches;

extern "C" __global__ void count() {
    atomicAdd(&launches, 1);
}

extern "C" __global__ void spin(long long ns) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < ns);
}

static void launch(long number) {
    for (long i = 0; i < number; i++)
        count<<<1, 1>>>();
    check(cudaDeviceSynchronize());
}

static void print_count() {
    unsigned long long value;
    check(cudaMemcpyFromSymbol(&value, launches, sizeof value));
    dprintf(STDOUT_FILENO, "counted %llu\n", value);
}

static long resident_kib() {
    long size = 0, pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (fscanf(file, "%ld %ld", &size, &pages) != 2)
        exit(1);
    fclose(file);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

// A third are launched one by one, and the rest in graphs of 100.
static void launch_many(long number) {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    check(cudaStreamCreate(&stream));
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 100; i++)
        count<<<1, 1, 0, stream>>>();
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&runnable, graph, 0));
    long rounds = number / 3000;
    for (long round = 1; round <= rounds; round++) {
        for (int i = 0; i < 20; i++)
            check(cudaGraphLaunch(runnable, stream));
        launch(1000);
        if (round % (rounds / 10) == 0)
            dprintf(STDOUT_FILENO, "resident %ld\n", resident_kib());
    }
}

// One capture lasts until there is a file "ordered", while another thread launches.
static void capture_beside_launches() {
    cudaStream_t captured, other;
    cudaGraph_t graph;
    check(cudaStreamCreateWithFlags(&captured, cudaStreamNonBlocking));
    check(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    spin<<<1, 1, 0, other>>>(1000);
    launch(1);
    check(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    std::thread launcher([&] {
        for (; access("end", F_OK) != 0; usleep(2000))
            spin<<<1, 1, 0, other>>>(1000000);
    });
    dprintf(STDOUT_FILENO, "started\n");
    for (; access("ordered", F_OK) != 0; usleep(10000))
        count<<<1, 1, 0, captured>>>();
    check(cudaStreamEndCapture(captured, &graph));
    launcher.join();
}

static void launch_on_threads(long number) {
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++)
        threads.emplace_back(launch, number);
    for (std::thread &thread : threads)
        thread.join();
}

// Makes a rare race between CUPTI's flush and a launch a common one.
static void launch_while_flushing(long number) {
    check(cudaFree(nullptr));
    std::string name = "libcupti.so." + std::to_string(CUDART_VERSION / 1000);
    auto flush = (int (*)(unsigned))dlsym(dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD),
                                          "cuptiActivityFlushAll");
    std::atomic<bool> done(false);
    std::thread flusher([&] {
        while (!done) {
            flush(0);
            usleep(200);
        }
    });
    launch_on_threads(number);
    done = true;
    flusher.join();
}

static void run_children(const std::string &self) {
    if (fork() == 0) {
        launch(7);
        _exit(0);
    }
    wait(nullptr);
    launch(1);
    if (system((self + " alone 5").c_str()) != 0)
        exit(1);
}

int main(int argc, char **argv) {
    std::string mode = argv[1];
    long number = argc > 2 ? atol(argv[2]) : 0;
    if (mode == "alone" || mode == "in-flight") {
        launch(number);
        if (mode == "in-flight")
            spin<<<1, 1>>>(1500000000);
        return 0;
    }
    MPI_Init(&argc, &argv);
    if (mode == "many") {
        launch_many(number);
    } else if (mode == "capturing") {
        capture_beside_launches();
    } else if (mode == "threads") {
        launch_on_threads(number);
    } else if (mode == "flushed") {
        launch_while_flushing(number);
    } else if (mode == "children") {
        run_children(argv[0]);
    } else if (mode == "reset") {
        launch(3);
        check(cudaDeviceReset());
        launch(4);
    } else if (mode == "busy") { // kernels of NUMBER ms, never waited for, until it is killed
        launch(1);
        dprintf(STDOUT_FILENO, "started\n");
        for (;;)
            spin<<<1, 1>>>(number * 1000000);
    } else if (mode == "hang") { // rank NUMBER waits for a kernel, or else sleeps
        int rank;
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        launch(2);
        MPI_Barrier(MPI_COMM_WORLD);
        dprintf(STDOUT_FILENO, "started\n");
        if (rank == number)
            spin<<<1, 1>>>(10000000000);
        check(cudaDeviceSynchronize());
        if (rank == -number)
            sleep(10);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    print_count();
    MPI_Finalize();
    if (mode == "late")
        launch(number);
    return 0;
}
