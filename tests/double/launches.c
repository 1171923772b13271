/* Kernels, graphs and their capture. */
#include "driver.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void (*_Atomic double_kernel_observer)(const struct double_kernel *kernel);
_Atomic int double_launches_under_way;
atomic_bool driver_is_capturing, driver_awaits_release;

static CUstream launch_stream;
static _Atomic uint64_t peers_awaited_until;

static int by_text(const void *left, const void *right) {
    return strcmp(left, right);
}

/* CUPTI's names stay valid until the process ends. */
static const char *lasting(const char *name) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *names;
    pthread_mutex_lock(&lock);
    char **found = tfind(name, &names, by_text);
    name = found ? *found : *(char **)tsearch(strdup(name), &names, by_text);
    pthread_mutex_unlock(&lock);
    return name;
}

bool double_must_not_synchronize(void) {
    return driver_is_capturing || driver_awaits_release || double_now() < peers_awaited_until;
}

static void emit_kernel(int ordinal, const char *name, int blocks, uint32_t correlation,
                        uint64_t start, uint64_t end, uintptr_t node) {
    driver_emit(end, (union double_record){.kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                                      .start = start,
                                                      .end = end,
                                                      .deviceId = (uint32_t)ordinal,
                                                      .contextId = (uint32_t)ordinal + 1,
                                                      .streamId = DOUBLE_STREAM,
                                                      .correlationId = correlation,
                                                      .graphId = node != 0,
                                                      .graphNodeId = node,
                                                      .name = name,
                                                      .gridX = blocks,
                                                      .gridY = 1,
                                                      .gridZ = 1,
                                                      .blockX = 256,
                                                      .blockY = 1,
                                                      .blockZ = 1}});
}

/* A function is the description of its kernel. */
struct function {
    const char *name;
    int64_t duration_ns;
    double_length *length;
    uintptr_t node_if_captured;
};

void double_launch(int ordinal, const char *name, int blocks, int64_t duration_ns) {
    driver_ordinal = ordinal;
    struct function function = {.name = lasting(name), duration_ns};
    cuLaunchKernel((CUfunction)&function, (unsigned)blocks, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra) {
    if (gridDimY * gridDimZ * blockDimX * blockDimY * blockDimZ != 1 || sharedMemBytes || hStream ||
        kernelParams || extra)
        abort();
    uint64_t called = double_now();
    uint32_t correlation = ++driver_correlations;
    const char *name = ((struct function *)f)->name;
    int64_t duration_ns = ((struct function *)f)->duration_ns;
    int ordinal = driver_ordinal, blocks = (int)gridDimX;
    driver_call_back(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_API_ENTER, correlation, name);
    double_launches_under_way++;
    if (strcmp(name, "laborious") == 0)
        for (int64_t end_ns = driver_thread_time_ns() + 2000000;
             driver_thread_time_ns() < end_ns;) {
        }
    if (!driver_is_capturing) {
        uint64_t start = driver_enqueue(ordinal, duration_ns), end = start + (uint64_t)duration_ns;
        void (*observer)(const struct double_kernel *) = double_kernel_observer;
        if (observer)
            observer(&(struct double_kernel){name, blocks, start, end});
        if (strstr(name, "nccl"))
            peers_awaited_until = end;
        if (strcmp(name, "await") == 0 || strcmp(name, "release") == 0)
            driver_awaits_release = *name == 'a';
        emit_kernel(ordinal, name, blocks, correlation, start, end, 0);
    }
    driver_emit_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
                     correlation, called);
    double_launches_under_way--;
    driver_call_back(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_API_EXIT, correlation, name);
    return CUDA_SUCCESS;
}

void double_launch_without_times(int ordinal, const char *name) {
    uint32_t correlation = ++driver_correlations;
    emit_kernel(ordinal, lasting(name), 1, correlation, 0, 0, 0);
    driver_emit_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
                     correlation, double_now());
}

static void run_with_peers(const char *name, double_length *length, uint32_t correlation,
                           uintptr_t node, bool has_own_stream) {
    uint64_t start = driver_enqueue(driver_ordinal, 0);
    int64_t length_ns = driver_extend(length, has_own_stream);
    emit_kernel(driver_ordinal, lasting(name), 1, correlation, start, start + (uint64_t)length_ns,
                node);
}

// NOLINTBEGIN(performance-no-int-to-ptr)
void double_launch_ex(const char *name, double_length *length, uintptr_t node_if_captured) {
    struct function function = {name, 0, length, node_if_captured};
    cuLaunchKernelEx(&(CUlaunchConfig){.hStream = launch_stream}, (CUfunction)&function, NULL,
                     NULL);
}

void double_set_stream(uintptr_t stream) {
    launch_stream = (CUstream)stream;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **extra) {
    (void)kernelParams, (void)extra;
    const char *name = ((struct function *)f)->name;
    double_length *length = ((struct function *)f)->length;
    uintptr_t node_if_captured = ((struct function *)f)->node_if_captured;
    uint64_t called = double_now();
    uint32_t correlation = ++driver_correlations;
    driver_call_back(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, CUPTI_API_ENTER, correlation, name);
    if (node_if_captured)
        driver_tell_of_resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
                                &(CUpti_GraphData){.node = (CUgraphNode)node_if_captured});
    else
        run_with_peers(name, length, correlation, 0, config->hStream);
    driver_emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
                     correlation, called);
    driver_call_back(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, CUPTI_API_EXIT, correlation, name);
    return CUDA_SUCCESS;
}

/* The nodes are copied from the last to the first, since no order is promised. */
void double_instantiate(uintptr_t graph, int nodes, const uintptr_t *originals,
                        const uintptr_t *copies) {
    driver_first_parameter = &graph;
    driver_call_back(CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags, CUPTI_API_ENTER, 0, NULL);
    while (nodes--)
        driver_tell_of_resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
                                &(CUpti_GraphData){.node = (CUgraphNode)copies[nodes],
                                                   .originalNode = (CUgraphNode)originals[nodes]});
    driver_call_back(CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags, CUPTI_API_EXIT, 0, NULL);
    driver_first_parameter = NULL;
}

static _Thread_local struct {
    int nodes;
    const uintptr_t *copies;
    struct function function;
} launched_graph;

void double_run_graph(uintptr_t graph, int nodes, const uintptr_t *copies, const char *name,
                      double_length *length) {
    launched_graph = (__typeof__(launched_graph)){nodes, copies, {name, .length = length}};
    cuGraphLaunch((CUgraphExec)graph, NULL);
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    uint64_t called = double_now();
    uint32_t correlation = ++driver_correlations;
    driver_first_parameter = hGraphExec;
    driver_call_back(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, CUPTI_API_ENTER, correlation, NULL);
    for (int i = 0; i < launched_graph.nodes; i++)
        run_with_peers(launched_graph.function.name, launched_graph.function.length, correlation,
                       launched_graph.copies[i], hStream);
    driver_emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, correlation,
                     called);
    driver_call_back(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, CUPTI_API_EXIT, correlation, NULL);
    driver_first_parameter = NULL;
    return CUDA_SUCCESS;
}
// NOLINTEND(performance-no-int-to-ptr)

void double_launch_graph(void) {
    driver_call_back_twice(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch);
}

/* The executable graph is the id of the thread that has made it. */
CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph graph, unsigned long long flags) {
    *made = (CUgraphExec)(uintptr_t)gettid(); // NOLINT(performance-no-int-to-ptr)
    return graph || flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status) {
    (void)version, (void)flags, (void)status;
    *function = strcmp(name, "cuGraphInstantiateWithFlags") == 0
                    ? (void *)cuGraphInstantiateWithFlags
                    : NULL;
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

void double_capture(bool begins) {
    CUpti_CallbackId id = begins ? CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2
                                 : CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture;
    uint64_t called = double_now();
    driver_call_back_twice(id);
    driver_emit_call(CUPTI_ACTIVITY_KIND_DRIVER, id, ++driver_correlations, called);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    (void)stream;
    *status = driver_is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    *mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    return CUDA_SUCCESS;
}
