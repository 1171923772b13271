// Kernels whose traffic and stalls are known, and ways to open windows around them:
//   cuda_kernel_metrics kernels ROUNDS | phases nvtx|cuda|mpi | launchers | mixed | pairs | cost
#include "cuda_check.cuh"

#include <atomic>
#include <chrono>
#include <cuda_profiler_api.h>
#include <dlfcn.h>
#include <iostream>
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

enum { BLOCKS = 4096, THREADS = 256, VALUES = 1 << 28 }; // a GiB, far more than any cache

extern "C" __global__ void stream_in(const float *values, float *sums) {
    float sum = 0;
    for (int i = blockIdx.x * THREADS + threadIdx.x; i < VALUES; i += BLOCKS * THREADS)
        sum += values[i];
    sums[blockIdx.x * THREADS + threadIdx.x] = sum;
}

extern "C" __global__ void multiply(float *sums) {
    float cold = threadIdx.x, hot = blockIdx.x;
    for (int i = 0; i < 400; i++)
        cold = cold * 0.5f + 1;
#pragma unroll 64
    for (int i = 0; i < 20000; i++)
        hot = hot * 0.999f + cold; // the hot line
    sums[blockIdx.x * THREADS + threadIdx.x] = hot;
}

extern "C" __global__ void outside() {
}
extern "C" __global__ void inside() {
}

extern "C" __global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;)
        continue;
}

// Gives up after about two seconds, and counts that.
extern "C" __global__ void await(volatile int *flag, int round, int *given_up) {
    long long start = clock64();
    while (*flag != round && clock64() - start < 4'000'000'000)
        continue;
    *given_up += *flag != round;
}

extern "C" __global__ void release(volatile int *flag, int round) {
    *flag = round;
}

static void run_kernels(int rounds) {
    float *values, *sums;
    check(cudaMalloc(&values, sizeof(float) * VALUES));
    check(cudaMalloc(&sums, sizeof(float) * BLOCKS * THREADS));
    check(cudaMemset(values, 0x3c, sizeof(float) * VALUES));
    for (int round = 0; round < rounds; round++) {
        stream_in<<<BLOCKS, THREADS>>>(values, sums);
        multiply<<<BLOCKS, THREADS>>>(sums);
    }
}

static cudaGraphExec_t make_graph(int kernels, long long cycles) {
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    check(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeThreadLocal));
    for (int i = 0; i < kernels; i++)
        spin<<<1, 1, 0, cudaStreamPerThread>>>(cycles);
    check(cudaStreamEndCapture(cudaStreamPerThread, &graph));
    check(cudaGraphInstantiate(&ready, graph, 0));
    check(cudaGraphDestroy(graph));
    return ready;
}

// Nothing is synchronised, so kernels are in flight at every edge. The graph is older than them
// all.
static void run_phases(const std::string &how) {
    cudaStream_t stream;
    check(cudaStreamCreate(&stream));
    cudaGraphExec_t ready = make_graph(1, 1000000);
    cudaEvent_t event;
    check(cudaEventCreate(&event));
    auto record_by_driver = (int (*)(cudaEvent_t, cudaStream_t))dlsym(
        dlopen("libcuda.so.1", RTLD_LAZY), "cuEventRecord");
    for (int round = 0; round < 50; round++) {
        outside<<<round + 1, 1, 0, stream>>>();
        check(cudaGraphLaunch(ready, stream));
        how == "mpi"    ? MPI_Pcontrol(1)
        : how == "cuda" ? cudaProfilerStart()
                        : nvtxRangePushA("chosen");
        inside<<<round + 1, 1, 0, stream>>>();
        record_by_driver(event, stream);
        check(cudaGraphLaunch(ready, stream));
        how == "mpi" ? MPI_Pcontrol(0) : how == "cuda" ? cudaProfilerStop() : nvtxRangePop();
    }
}

static void launch_and_fill(char *bytes, int count) {
    spin<<<64, 64, 0, cudaStreamPerThread>>>(20000);
    if (count % 16 == 8)
        check(cudaMemsetAsync(bytes, 0, 1 << 20, cudaStreamPerThread));
    if (count % 16 == 0)
        check(cudaStreamSynchronize(cudaStreamPerThread));
}

// The graph is made anew now and then.
static void give_mixed_work(char *bytes, int count) {
    static thread_local cudaGraphExec_t graph = make_graph(32, 0);
    char word[64];
    spin<<<1, 1, 0, cudaStreamPerThread>>>(2000);
    if (count % 4 == 1)
        check(cudaMemsetAsync(bytes, 0, 1 << 16, cudaStreamPerThread));
    if (count % 16 == 2)
        check(cudaGraphLaunch(graph, cudaStreamPerThread));
    if (count % 32 == 3)
        check(cudaMemcpyAsync(word, bytes, sizeof word, cudaMemcpyDefault, cudaStreamPerThread));
    if (count % 4096 == 0) {
        check(cudaGraphExecDestroy(graph));
        graph = make_graph(32, 0);
    }
}

// Four threads take steps until a file "end" appears.
static void run_launchers(void (*step)(char *bytes, int count)) {
    std::atomic<bool> ended(false);
    std::vector<std::thread> threads;
    char *bytes;
    check(cudaMalloc(&bytes, 4 << 20));
    for (int i = 0; i < 4; i++)
        threads.emplace_back([&, i] {
            for (int count = 1; !ended; count++)
                step(bytes + (i << 20), count);
        });
    MPI_Barrier(MPI_COMM_WORLD);
    puts("running");
    fflush(stdout);
    for (int ends = 0; !ends; usleep(2000)) {
        ends = access("end", F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &ends, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    ended = true;
    for (auto &thread : threads)
        thread.join();
}

// Until a file "end" appears. Nearly all the time, a kernel is waiting for the next launch.
static void run_pairs() {
    int *words, given_up;
    cudaStream_t streams[2];
    check(cudaMalloc(&words, 2 * sizeof *words));
    check(cudaMemset(words, 0, 2 * sizeof *words));
    for (cudaStream_t &stream : streams)
        check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    release<<<1, 1>>>(words, 0); // loading a kernel waits for those that run
    check(cudaDeviceSynchronize());
    for (int round = 1; access("end", F_OK) != 0; round++) {
        await<<<1, 1, 0, streams[0]>>>(words, round, words + 1);
        usleep(20000);
        release<<<1, 1, 0, streams[1]>>>(words, round);
        check(cudaDeviceSynchronize());
        if (round == 1 && puts("running"))
            fflush(stdout);
    }
    check(cudaMemcpy(&given_up, words + 1, sizeof given_up, cudaMemcpyDeviceToHost));
    fprintf(stderr, "given up: %d\n", given_up);
}

// Each line of the input has a number of kernels, their cycles, and how many make a graph, if any.
static void time_launches() {
    cudaGraphExec_t graph = nullptr;
    for (int count, cycles, in_a_graph; std::cin >> count >> cycles >> in_a_graph;) {
        if (in_a_graph && !graph)
            graph = make_graph(in_a_graph, cycles);
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; in_a_graph && i < count; i += in_a_graph)
            check(cudaGraphLaunch(graph, nullptr));
        for (int i = 0; !in_a_graph && i < count; i++)
            spin<<<cycles ? 128 : 1, cycles ? THREADS : 1>>>(cycles);
        check(cudaDeviceSynchronize());
        std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
        printf("us a kernel: %f\n", time.count() / count);
        fflush(stdout);
    }
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    std::string mode = argv[1];
    if (mode == "kernels")
        run_kernels(std::stoi(argv[2]));
    else if (mode == "phases")
        run_phases(argv[2]);
    else if (mode == "launchers" || mode == "mixed")
        run_launchers(mode == "mixed" ? give_mixed_work : launch_and_fill);
    else if (mode == "pairs")
        run_pairs();
    else
        time_launches();
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    MPI_Finalize();
    return 0;
}
