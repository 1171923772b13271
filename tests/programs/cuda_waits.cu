// cuda_waits alone|subscribes|polls|device-mpi: waits in each way that CUDA has. The second is the
// same beside a subscriber of its own, halfway through. The others poll an event, or MPI_Test.
#include "cuda_check.cuh"

#include <dlfcn.h>
#include <mpi.h>
#include <string>

extern "C" __global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
}

static void wait_in_each_way() {
    static char *device, pageable[8];
    static cudaStream_t first, second;
    static cudaEvent_t fork, join;
    if (!device) {
        check(cudaMalloc(&device, sizeof pageable));
        check(cudaStreamCreate(&first));
        check(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
        check(cudaEventCreate(&fork));
        check(cudaEventCreateWithFlags(&join, cudaEventDisableTiming));
    }
    for (cudaStream_t stream : {first, cudaStream_t{}, cudaStreamLegacy, cudaStreamPerThread}) {
        spin<<<1, 1, 0, stream>>>(100000);
        check(cudaEventRecord(fork, stream));
        check(cudaStreamWaitEvent(second, fork));
        spin<<<1, 1, 0, second>>>(100000);
        check(cudaEventRecordWithFlags(join, second));
        check(cudaStreamWaitEvent(stream, join));
        check(cudaEventSynchronize(fork));
        check(cudaStreamSynchronize(stream));
    }
    check(cudaMemcpy(pageable, device, sizeof pageable, cudaMemcpyDeviceToHost));
    check(cudaDeviceSynchronize());

    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    check(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
    check(cudaEventRecord(fork, first));
    spin<<<1, 1, 0, first>>>(100000);
    check(cudaStreamEndCapture(first, &graph));
    check(cudaGraphInstantiate(&runnable, graph, 0));
    check(cudaGraphLaunch(runnable, first));
    check(cudaStreamSynchronize(first));
}

static void subscribe() {
    void *handle, *cupti = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
    auto function =
        reinterpret_cast<int (*)(void **, void (*)(), void *)>(dlsym(cupti, "cuptiSubscribe"));
    printf("subscribed: %d\n", function(
                                   &handle, [] {}, nullptr));
}

static void poll() {
    cudaEvent_t event;
    long queries = 0;
    check(cudaEventCreate(&event));
    spin<<<1, 1>>>(200000000);
    check(cudaEventRecord(event));
    while (cudaEventQuery(event) == cudaErrorNotReady)
        queries++;
    printf("%ld\n", queries);
}

static void exchange() {
    const int bytes = 16 << 20;
    int rank;
    char *device;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    check(cudaMalloc(&device, bytes));
    for (int step = 0; step < 20; step++) {
        spin<<<1, 1>>>(100000);
        check(cudaDeviceSynchronize());
        MPI_Request request;
        if (rank == step % 2)
            MPI_Isend(device, bytes, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, &request);
        else
            MPI_Irecv(device, bytes, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, &request);
        for (int is_done = 0; !is_done;)
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    std::string mode = argv[1];
    MPI_Init(&argc, &argv);
    if (mode == "polls") {
        poll();
    } else if (mode == "device-mpi") {
        exchange();
    } else {
        wait_in_each_way();
        if (mode == "subscribes")
            subscribe();
        wait_in_each_way();
    }
    MPI_Finalize();
    return 0;
}
