#include "cuda/watch/gpu_sums.h"

#include "cuda/cupti/devices.h"
#include "cuda/cupti/nvml.h"
#include "cuda/nccl/calls.h"
#include "cuda/nccl/graphs.h"
#include "cuda/watch/stream_timer.h"
#include "preload/interface.h"

#include <errno.h>
#include <stdatomic.h>

/* `presence` holds the number of threads that are inside a call in its low bits. Above those it has
 * the ticks at which calls were left, less those at which they were entered. */
enum { COUNT_BITS = 8 };

static struct {
    atomic_bool is_blind;
    _Atomic uint64_t presence;
    _Atomic int64_t launches;
    CUstream _Atomic work_stream; /* of the latest kernel that is not NCCL's */
    atomic_int ordinal;           /* from 1 */
} gpu;

static _Thread_local struct { bool has_launched, is_inside; } thread;

// NOLINTBEGIN(performance-no-int-to-ptr)
static CUstream stream_of(const struct rs_driver_call *call) {
    enum { STREAM_OF_A_LAUNCH = 8 };
    const CUlaunchConfig *configuration = (void *)call->arguments[0];
    CUstream stream = call->role == RS_DRIVER_LAUNCH ? (CUstream)call->arguments[STREAM_OF_A_LAUNCH]
                      : call->role == RS_DRIVER_GRAPH_LAUNCH ? (CUstream)call->arguments[1]
                      : call->role == RS_DRIVER_STREAM_WAIT  ? (CUstream)call->arguments[0]
                      : configuration                        ? configuration->hStream
                                                             : NULL;
    return stream ? stream : call->is_per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

/* RS_TIMED_KINDS for what is not timed. */
static enum rs_timed_work kind_of(const struct rs_driver_call *call, CUstream stream) {
    if (call->role == RS_DRIVER_GRAPH_LAUNCH)
        return rs_graphs_have_operations((CUgraphExec)call->arguments[0]) ? RS_TIMED_WAITING
                                                                          : RS_TIMED_KERNELS;
    if (call->role == RS_DRIVER_STREAM_WAIT ||
        (call->role == RS_DRIVER_LAUNCH_EX && rs_nccl_calls_claim_launch()))
        return stream == gpu.work_stream && rs_nccl_has_members() ? RS_TIMED_WAITING
                                                                  : RS_TIMED_KINDS;
    atomic_store_explicit(&gpu.work_stream, stream, memory_order_relaxed);
    return RS_TIMED_KERNELS;
}
// NOLINTEND(performance-no-int-to-ptr)

static void note_launch(void) {
    CUdevice device;
    thread.has_launched = true;
    atomic_fetch_add_explicit(&gpu.launches, 1, memory_order_relaxed);
    if (!gpu.ordinal && rs_cuda.cuCtxGetDevice(&device) == CUDA_SUCCESS)
        gpu.ordinal = device + 1;
}

/* In a window, our events would be recorded as the program's. */
static bool begin_timing(const struct rs_driver_call *call) {
    CUstream stream = stream_of(call);
    enum rs_timed_work kind = kind_of(call, stream);
    return kind != RS_TIMED_KINDS && rankscope_runtime.state() == RS_PAUSED &&
           rs_stream_timer_begin(kind, stream);
}

static int run(const struct rs_driver_call *call) {
    bool blocks = call->role == RS_DRIVER_BLOCKING;
    if (thread.is_inside || (blocks && !thread.has_launched)) /* it may only watch an event */
        return rs_driver_call_make(call);
    int saved_errno = errno;
    thread.is_inside = true;
    if (!blocks && call->role != RS_DRIVER_STREAM_WAIT)
        note_launch();
    gpu.presence += 1 - ((uint64_t)rankscope_runtime.ticks() << COUNT_BITS);
    bool is_timed = !blocks && begin_timing(call);
    int result = rs_driver_call_make(call);
    if (is_timed)
        rs_stream_timer_end();
    gpu.presence += ((uint64_t)rankscope_runtime.ticks() << COUNT_BITS) - 1;
    thread.is_inside = false;
    errno = saved_errno;
    return result;
}

void rs_gpu_sums_start(void) {
    gpu.is_blind = !rankscope_runtime.take_work(rs_cuda.driver, run);
}

void rs_gpu_sums_add(struct rs_raw_reading *to) {
    to->reading.is_blind = gpu.is_blind;
    if (gpu.is_blind || !gpu.ordinal)
        return;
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
