/* The work that the GPUs are given: when it runs, and its records and callbacks. */
#include "double.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_GPUS = 10, STREAM = DOUBLE_STREAM, LATENCY_NS = 5000, SECOND = 1000000000 };

void (*_Atomic double_observer)(const union double_record *record);

void (*_Atomic double_callback)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
void (*_Atomic double_kernel_observer)(const struct double_kernel *kernel);
_Atomic int double_launches_under_way;

static _Thread_local int current_ordinal;
static CUstream launch_stream;
static int64_t own_stream_busy_until;
static atomic_bool capturing, awaits_release;
static _Atomic uint64_t peers_awaited_until;
static atomic_uint correlations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t busy_until[MOST_GPUS]; /* on the monotonic clock, since a GPU ignores wall steps */

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

uint64_t double_now(void) {
    return (uint64_t)read_clock(CLOCK_REALTIME);
}

int64_t double_steady_ns(void) {
    return read_clock(CLOCK_MONOTONIC);
}

/* How far the wall clock is ahead of the steady one. It takes the tightest of several tries, since
 * one that was interrupted would move work along its stream. */
static int64_t wall_lead_ns(void) {
    int64_t lead_ns = 0, least_width = INT64_MAX;
    for (int attempt = 0; attempt < 3; attempt++) {
        int64_t before = double_steady_ns(), wall = read_clock(CLOCK_REALTIME);
        int64_t after = double_steady_ns();
        if (after - before < least_width) {
            least_width = after - before;
            lead_ns = wall - after;
        }
    }
    return lead_ns;
}

static void emit(uint64_t end, union double_record record) {
    record.later.done_ns = end ? (int64_t)end - wall_lead_ns() : 0;
    void (*observer)(const union double_record *) = double_observer;
    if (observer)
        observer(&record);
}

static void emit_call(CUpti_ActivityKind api, CUpti_CallbackId id, uint32_t correlation,
                      uint64_t start) {
    emit(0, (union double_record){.call = {.kind = api,
                                           .cbid = id,
                                           .start = start,
                                           .end = double_now(),
                                           .threadId = (uint32_t)gettid(),
                                           .correlationId = correlation}});
}

/* Returns when the work starts, on CUPTI's clock. */
static uint64_t enqueue(int ordinal, int64_t duration_ns) {
    pthread_mutex_lock(&lock);
    int64_t now = double_steady_ns();
    int64_t start = (busy_until[ordinal] > now ? busy_until[ordinal] : now) + LATENCY_NS;
    busy_until[ordinal] = start + duration_ns;
    pthread_mutex_unlock(&lock);
    return (uint64_t)(start + wall_lead_ns());
}

static int by_text(const void *left, const void *right) {
    return strcmp(left, right);
}

/* CUPTI's names stay valid until the process ends. */
static const char *lasting(const char *name) {
    static void *names;
    pthread_mutex_lock(&lock);
    char **found = tfind(name, &names, by_text);
    name = found ? *found : *(char **)tsearch(strdup(name), &names, by_text);
    pthread_mutex_unlock(&lock);
    return name;
}

static _Thread_local void *first_parameter;
static _Thread_local CUresult result_of_call;

/* A call through the atomic pointer itself would read it plainly. */
static void tell_subscriber(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    void (*callback)(CUpti_CallbackDomain, CUpti_CallbackId, const void *) = double_callback;
    if (callback)
        callback(domain, id, data);
}

static void call_back(CUpti_CallbackId id, CUpti_ApiCallbackSite site, uint32_t correlation,
                      const char *symbol) {
    if (site == CUPTI_API_ENTER && symbol && strcmp(symbol, "unannounced") == 0)
        return;
    /* The default stream, also if read as a graph's. */
    cuLaunchKernel_params parameters = {.f = first_parameter};
    CUpti_CallbackData data = {site,
                               "",
                               &parameters,
                               &result_of_call,
                               symbol,
                               (CUcontext)&busy_until[current_ordinal],
                               (uint32_t)current_ordinal + 1,
                               .correlationId = correlation};
    tell_subscriber(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

static void call_back_twice(CUpti_CallbackId id) {
    uint32_t correlation = ++correlations;
    call_back(id, CUPTI_API_ENTER, correlation, NULL);
    if (id == CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2 ||
        id == CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture)
        capturing = id != CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture;
    call_back(id, CUPTI_API_EXIT, correlation, NULL);
}

void double_launch_graph(void) {
    call_back_twice(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch);
}

void double_capture(bool begins) {
    CUpti_CallbackId id = begins ? CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2
                                 : CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture;
    uint64_t called = double_now();
    call_back_twice(id);
    emit_call(CUPTI_ACTIVITY_KIND_DRIVER, id, ++correlations, called);
}

void double_switch_profiler(bool on) {
    call_back_twice(on ? CUPTI_DRIVER_TRACE_CBID_cuProfilerStart
                       : CUPTI_DRIVER_TRACE_CBID_cuProfilerStop);
}

static void tell_of_resource(CUpti_CallbackIdResource id, void *descriptor) {
    CUpti_ResourceData data = {(CUcontext)&busy_until[0], .resourceDescriptor = descriptor};
    tell_subscriber(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

static char binary[256];
static CUpti_ModuleResourceData module = {0, 0, binary};

void double_load_module(const char *source) {
    module.moduleId++;
    module.cubinSize = (size_t)snprintf(binary, sizeof binary, "%.200s%c.debug_line", source, 0);
    tell_of_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, &module);
}

void double_profile_module(void) {
    tell_of_resource(CUPTI_CBID_RESOURCE_MODULE_PROFILED, &module);
}

void double_destroy_context(void) {
    tell_of_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, NULL);
    if (double_kernel_observer)
        abort();
}

bool double_must_not_synchronize(void) {
    return capturing || awaits_release || double_now() < peers_awaited_until;
}

static void emit_kernel(int ordinal, const char *name, int blocks, uint32_t correlation,
                        uint64_t start, uint64_t end, uintptr_t node) {
    emit(end, (union double_record){.kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                               .start = start,
                                               .end = end,
                                               .deviceId = (uint32_t)ordinal,
                                               .contextId = (uint32_t)ordinal + 1,
                                               .streamId = STREAM,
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
    current_ordinal = ordinal;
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
    uint32_t correlation = ++correlations;
    const char *name = ((struct function *)f)->name;
    int64_t duration_ns = ((struct function *)f)->duration_ns;
    int ordinal = current_ordinal, blocks = (int)gridDimX;
    call_back(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_API_ENTER, correlation, name);
    double_launches_under_way++;
    if (strcmp(name, "laborious") == 0)
        for (int64_t end_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) + 2000000;
             read_clock(CLOCK_THREAD_CPUTIME_ID) < end_ns;) {
        }
    if (!capturing) {
        uint64_t start = enqueue(ordinal, duration_ns), end = start + (uint64_t)duration_ns;
        void (*observer)(const struct double_kernel *) = double_kernel_observer;
        if (observer)
            observer(&(struct double_kernel){name, blocks, start, end});
        if (strstr(name, "nccl"))
            peers_awaited_until = end;
        if (strcmp(name, "await") == 0 || strcmp(name, "release") == 0)
            awaits_release = *name == 'a';
        emit_kernel(ordinal, name, blocks, correlation, start, end, 0);
    }
    emit_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
              correlation, called);
    double_launches_under_way--;
    call_back(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_API_EXIT, correlation, name);
    return CUDA_SUCCESS;
}

/* In a stream of its own, it holds nothing up until cuStreamWaitEvent is called. */
static void run_with_peers(const char *name, double_length *length, uint32_t correlation,
                           uintptr_t node, bool has_own_stream) {
    uint64_t start = enqueue(current_ordinal, 0);
    int64_t length_ns = length(busy_until[current_ordinal]);
    if (has_own_stream)
        own_stream_busy_until = busy_until[current_ordinal] + length_ns;
    else
        busy_until[current_ordinal] += length_ns;
    emit_kernel(current_ordinal, lasting(name), 1, correlation, start, start + (uint64_t)length_ns,
                node);
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
    (void)hEvent, (void)Flags;
    if (!hStream && busy_until[current_ordinal] < own_stream_busy_until)
        busy_until[current_ordinal] = own_stream_busy_until;
    return CUDA_SUCCESS;
}

void double_join_streams(void) {
    cuStreamWaitEvent(NULL, NULL, 0);
}

void double_set_device(int ordinal) {
    current_ordinal = ordinal;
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
    uint32_t correlation = ++correlations;
    call_back(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, CUPTI_API_ENTER, correlation, name);
    if (node_if_captured)
        tell_of_resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
                         &(CUpti_GraphData){.node = (CUgraphNode)node_if_captured});
    else
        run_with_peers(name, length, correlation, 0, config->hStream);
    emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, correlation,
              called);
    call_back(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, CUPTI_API_EXIT, correlation, name);
    return CUDA_SUCCESS;
}

/* The nodes are copied from the last to the first, since no order is promised. */
void double_instantiate(uintptr_t graph, int nodes, const uintptr_t *originals,
                        const uintptr_t *copies) {
    first_parameter = &graph;
    call_back(CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags, CUPTI_API_ENTER, 0, NULL);
    while (nodes--)
        tell_of_resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
                         &(CUpti_GraphData){.node = (CUgraphNode)copies[nodes],
                                            .originalNode = (CUgraphNode)originals[nodes]});
    call_back(CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags, CUPTI_API_EXIT, 0, NULL);
    first_parameter = NULL;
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
    uint32_t correlation = ++correlations;
    first_parameter = hGraphExec;
    call_back(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, CUPTI_API_ENTER, correlation, NULL);
    for (int i = 0; i < launched_graph.nodes; i++)
        run_with_peers(launched_graph.function.name, launched_graph.function.length, correlation,
                       launched_graph.copies[i], hStream);
    emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, correlation,
              called);
    call_back(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, CUPTI_API_EXIT, correlation, NULL);
    first_parameter = NULL;
    return CUDA_SUCCESS;
}
// NOLINTEND(performance-no-int-to-ptr)

void double_launch_without_times(int ordinal, const char *name) {
    uint32_t correlation = ++correlations;
    emit_kernel(ordinal, lasting(name), 1, correlation, 0, 0, 0);
    emit_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
              correlation, double_now());
}

static uint32_t begin_transfer(CUpti_CallbackId id) {
    uint32_t correlation = ++correlations;
    call_back(id, CUPTI_API_ENTER, correlation, NULL);
    double_launches_under_way++;
    return correlation;
}

static void end_transfer(CUpti_CallbackId id, uint32_t correlation) {
    double_launches_under_way--;
    call_back(id, CUPTI_API_EXIT, correlation, NULL);
}

void double_copy(int ordinal, int64_t bytes, int64_t duration_ns, bool blocks) {
    uint64_t called = double_now();
    uint32_t correlation = begin_transfer(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2);
    uint64_t start = enqueue(ordinal, duration_ns);
    emit(start + (uint64_t)duration_ns,
         (union double_record){.copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                        .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                                        .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
                                        .bytes = (uint64_t)bytes,
                                        .start = start,
                                        .end = start + (uint64_t)duration_ns,
                                        .deviceId = (uint32_t)ordinal,
                                        .contextId = (uint32_t)ordinal + 1,
                                        .streamId = STREAM,
                                        .correlationId = correlation}});
    emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2, correlation,
              called);
    if (blocks)
        double_await_gpu(ordinal);
    end_transfer(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2, correlation);
}

void double_copy_until(const char *path) {
    uint32_t correlation = begin_transfer(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2);
    while (access(path, F_OK) != 0)
        usleep(1000);
    end_transfer(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2, correlation);
}

static int64_t idle_from(int ordinal) {
    pthread_mutex_lock(&lock);
    int64_t idle = busy_until[ordinal] + LATENCY_NS;
    pthread_mutex_unlock(&lock);
    return idle;
}

void double_await_gpu(int ordinal) {
    int64_t idle = idle_from(ordinal);
    while (double_steady_ns() < idle)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){idle / SECOND, idle % SECOND}, NULL);
}

void double_synchronize(int ordinal) {
    int earlier = current_ordinal;
    current_ordinal = ordinal;
    cuCtxSynchronize();
    current_ordinal = earlier;
}

CUresult cuCtxSynchronize(void) {
    int ordinal = current_ordinal;
    uint64_t called = double_now();
    uint32_t correlation = ++correlations;
    call_back(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, CUPTI_API_ENTER, correlation, NULL);
    double_await_gpu(ordinal);
    call_back(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, CUPTI_API_EXIT, correlation, NULL);
    emit(0, (union double_record){
                .wait = {.kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
                         .type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE,
                         .start = called,
                         .end = double_now(),
                         .correlationId = correlation,
                         .contextId = (uint32_t)ordinal + 1,
                         .streamId = UINT32_MAX,
                         .cudaEventId = UINT32_MAX}});
    emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, correlation,
              called);
    return CUDA_SUCCESS;
}

// NOLINTBEGIN(performance-no-int-to-ptr)
static void tell_of_event(CUpti_CallbackId id, CUpti_ApiCallbackSite site, uint32_t correlation,
                          uint32_t event) {
    first_parameter = (void *)((uintptr_t)event * 8);
    call_back(id, site, correlation, NULL);
    first_parameter = NULL;
}
// NOLINTEND(performance-no-int-to-ptr)

/* As for a call of the driver's own, the record is complete before the subscriber hears of its end.
 */
void double_record_event(uint32_t event) {
    uint32_t correlation = ++correlations;
    tell_of_event(CUPTI_DRIVER_TRACE_CBID_cuEventRecord, CUPTI_API_ENTER, correlation, event);
    uint64_t called = double_now();
    if (!capturing)
        emit(0, (union double_record){.event = {CUPTI_ACTIVITY_KIND_CUDA_EVENT, correlation,
                                                .contextId = 1, .streamId = STREAM,
                                                .eventId = event}});
    emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuEventRecord, correlation,
              called);
    tell_of_event(CUPTI_DRIVER_TRACE_CBID_cuEventRecord, CUPTI_API_EXIT, correlation, event);
}

bool double_query_event(uint32_t event) {
    uint32_t correlation = ++correlations;
    tell_of_event(CUPTI_DRIVER_TRACE_CBID_cuEventQuery, CUPTI_API_ENTER, correlation, event);
    bool is_done = double_steady_ns() >= idle_from(current_ordinal);
    result_of_call = is_done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
    tell_of_event(CUPTI_DRIVER_TRACE_CBID_cuEventQuery, CUPTI_API_EXIT, correlation, event);
    result_of_call = CUDA_SUCCESS;
    return is_done;
}

void double_allocate_managed(void) {
    emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged, ++correlations,
              double_now());
}

void double_migrate(int64_t bytes, int64_t duration_ns) {
    uint64_t end = double_now();
    emit(0, (union double_record){
                .pages = {CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
                          .value = (uint64_t)bytes, .start = end - (uint64_t)duration_ns,
                          .end = end}});
}

CUresult cuDriverGetVersion(int *version) {
    *version = CUDA_VERSION;
    emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion,
              ++correlations, double_now());
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = (CUcontext)&busy_until[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    return context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    return cuCtxSetCurrent(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    *context = NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    *device = current_ordinal;
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
    (void)stream;
    if (capturing)
        abort();
    return double_steady_ns() < idle_from(current_ordinal) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = (CUcontext)&busy_until[current_ordinal];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long *ctxId) {
    *ctxId = (unsigned long long)current_ordinal;
    return ctx ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx) {
    (void)hStream;
    return cuCtxGetCurrent(pctx);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    *mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    return CUDA_SUCCESS;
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

CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
    if (capturing)
        abort();
    *(int64_t *)event =
        awaits_release ? INT64_MAX : idle_from((int)((int64_t *)context - busy_until));
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    (void)stream;
    if (capturing)
        abort();
    int64_t idle_ns = idle_from(current_ordinal), now_ns = double_steady_ns();
    *(int64_t *)event = idle_ns > now_ns ? idle_ns : now_ns;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    (void)stream;
    *status = capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t bytes) {
    (void)address, (void)value;
    uint64_t start = enqueue(0, LATENCY_NS), end = start + LATENCY_NS;
    emit(end, (union double_record){.fill = {.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                                             .bytes = bytes,
                                             .start = start,
                                             .end = end,
                                             .contextId = 1,
                                             .streamId = STREAM,
                                             .correlationId = ++correlations}});
    return CUDA_SUCCESS;
}
