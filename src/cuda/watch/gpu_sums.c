#include "cuda/watch/gpu_sums.h"

#include "base/text.h"
#include "cuda/control/calls.h"
#include "cuda/cupti/client.h"
#include "cuda/cupti/devices.h"
#include "cuda/cupti/nvml.h"
#include "cuda/nccl/graphs.h"
#include "cuda/watch/stream_timer.h"
#include "preload/interface.h"

#include <stdatomic.h>
#include <stdio.h>

enum call { UNWANTED, BLOCKING, LAUNCH, LAUNCH_EX, GRAPH_LAUNCH, STREAM_WAIT };

/* `presence` holds the number of threads that are inside a call in its low bits. Above those it has
 * the ticks at which calls were left, less those at which they were entered. */
enum { COUNT_BITS = 8 };

static struct {
    atomic_bool is_on;
    struct {
        uint8_t call;
        bool is_per_thread;
    } calls[RS_MOST_CALL_IDS];
    _Atomic uint64_t presence;
    _Atomic int64_t launches;
    CUstream _Atomic work_stream; /* of the latest kernel that is not NCCL's */
    atomic_int ordinal;           /* from 1 */
} gpu;

static _Thread_local struct {
    bool has_launched, is_inside, is_timing;
    uint32_t correlation;
} thread;

static enum call call_named(const char *name) {
    static const struct {
        const char *stem;
        enum call call;
    } stems[] = {{"cuLaunchKernelEx", LAUNCH_EX},
                 {"cuLaunchKernel", LAUNCH},
                 {"cuGraphLaunch", GRAPH_LAUNCH},
                 {"cuStreamWaitEvent", STREAM_WAIT},
                 {"cuMemcpy", BLOCKING},
                 {"cuCtxSynchronize", BLOCKING},
                 {"cuStreamSynchronize", BLOCKING},
                 {"cuEventSynchronize", BLOCKING}};
    for (size_t i = 0; i < RS_COUNT_OF(stems); i++)
        if (rs_text_begins_with_any(name, &stems[i].stem, 1))
            return stems[i].call;
    return UNWANTED;
}

void rs_gpu_sums_start(void) {
    rs_status status =
        rs_client_enable(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    for (CUpti_CallbackId id = 1; id < RS_MOST_CALL_IDS && status == RS_OK; id++) {
        const char *name = NULL;
        if (rs_cuda.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS ||
            !name)
            continue;
        gpu.calls[id].call = (uint8_t)call_named(name);
        gpu.calls[id].is_per_thread = strstr(name, "_ptsz");
        if (gpu.calls[id].call)
            status = rs_client_enable(CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
    gpu.is_on = status == RS_OK;
}

static CUstream stream_of(enum call call, const void *parameters) {
    const CUlaunchConfig *configuration =
        call == LAUNCH_EX ? ((const cuLaunchKernelEx_params *)parameters)->config : NULL;
    return call == LAUNCH         ? ((const cuLaunchKernel_params *)parameters)->hStream
           : call == GRAPH_LAUNCH ? ((const cuGraphLaunch_params *)parameters)->hStream
           : call == STREAM_WAIT  ? ((const cuStreamWaitEvent_params *)parameters)->hStream
           : configuration        ? configuration->hStream
                                  : NULL;
}

static void note_launch(void) {
    CUdevice device;
    thread.has_launched = true;
    atomic_fetch_add_explicit(&gpu.launches, 1, memory_order_relaxed);
    if (!gpu.ordinal && rs_cuda.cuCtxGetDevice(&device) == CUDA_SUCCESS)
        gpu.ordinal = device + 1;
}

/* RS_TIMED_KINDS for what is not timed. */
static enum rs_timed_work kind_of(enum call call, CUstream stream, const CUpti_CallbackData *data) {
    if (call == GRAPH_LAUNCH)
        return rs_graphs_have_operations(
                   ((const cuGraphLaunch_params *)data->functionParams)->hGraph)
                   ? RS_TIMED_WAITING
                   : RS_TIMED_KERNELS;
    if (call == STREAM_WAIT ||
        (rs_nccl_awaits_launch() && data->symbolName && strstr(data->symbolName, "nccl")))
        return stream == gpu.work_stream && rs_nccl_has_members() ? RS_TIMED_WAITING
                                                                  : RS_TIMED_KINDS;
    atomic_store_explicit(&gpu.work_stream, stream, memory_order_relaxed);
    return RS_TIMED_KERNELS;
}

static void enter(CUpti_CallbackId id, const CUpti_CallbackData *data) {
    enum call call = gpu.calls[id].call;
    if (call >= LAUNCH && call <= GRAPH_LAUNCH)
        note_launch();
    if (!thread.has_launched && call == BLOCKING)
        return; /* such as a thread that only watches an event */
    thread.is_inside = true;
    thread.correlation = data->correlationId;
    gpu.presence += 1 - ((uint64_t)rankscope_runtime.ticks() << COUNT_BITS);
    if (call == BLOCKING || !data->context)
        return;
    CUstream stream = stream_of(call, data->functionParams);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    stream = stream                        ? stream
             : gpu.calls[id].is_per_thread ? CU_STREAM_PER_THREAD
                                           : CU_STREAM_LEGACY;
    enum rs_timed_work kind = kind_of(call, stream, data);
    /* In a window, our events would be recorded as the program's. */
    thread.is_timing = kind != RS_TIMED_KINDS && rankscope_runtime.state() == RS_PAUSED &&
                       rs_stream_timer_begin(kind, data->context, stream);
}

static void leave(void) {
    if (thread.is_timing)
        rs_stream_timer_end();
    thread.is_inside = thread.is_timing = false;
    gpu.presence += ((uint64_t)rankscope_runtime.ticks() << COUNT_BITS) - 1;
}

void rs_gpu_sums_note_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    if (!gpu.is_on)
        return;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
        rs_stream_timer_forget(((const CUpti_ResourceData *)data)->context);
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= RS_MOST_CALL_IDS || !gpu.calls[id].call)
        return;
    const CUpti_CallbackData *call = data;
    if (call->callbackSite == CUPTI_API_ENTER && !thread.is_inside)
        enter(id, call);
    else if (call->callbackSite == CUPTI_API_EXIT && thread.is_inside &&
             thread.correlation == call->correlationId)
        leave();
}

void rs_gpu_sums_add(struct rs_raw_reading *to) {
    if (!gpu.is_on || !gpu.ordinal || rs_client_phase != RS_CLIENT_ATTACHED) {
        to->reading.is_blind = gpu.ordinal;
        return;
    }
    uint64_t presence = gpu.presence, inside = presence % (1 << COUNT_BITS);
    to->cuda_ticks =
        (int64_t)((presence + inside * ((uint64_t)rankscope_runtime.ticks() << COUNT_BITS)) >>
                  COUNT_BITS);
    to->reading.sums.launches = gpu.launches;
    to->reading.sums.gpu_waiting_ns = rs_stream_timer_total_ns(RS_TIMED_WAITING);
    to->reading.sums.kernels_ns = rs_stream_timer_total_ns(RS_TIMED_KERNELS);
    to->reading.gpu = gpu.ordinal - 1;
    rs_device_uuid((uint32_t)to->reading.gpu, to->reading.gpu_uuid);
    to->gpu_number = rs_device_number((uint32_t)to->reading.gpu);
    rs_nvml_add_latest(to);
}
