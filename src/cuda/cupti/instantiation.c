#include "cuda/cupti/instantiation.h"

#include "cuda/cupti/library.h"
#include "system/timed_call.h"

#include <errno.h>

/* Address space alone. The driver may recurse through a long graph. */
#define STACK_BYTES (256 * RS_MIB)

struct task {
    const struct rs_driver_call *call;
    CUcontext context;
    int result;
};

/* The program's thread may have been allowed calls that another's capture forbids to a new one. */
static void *instantiate(void *argument) {
    struct task *task = argument;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    rs_cuda.cuThreadExchangeStreamCaptureMode(&mode);
    if (task->context)
        rs_cuda.cuCtxPushCurrent_v2(task->context);
    task->result = rs_driver_call_make(task->call);
    if (task->context)
        rs_cuda.cuCtxPopCurrent_v2(&task->context);
    return NULL;
}

/* The stream of an upload may be one that means another on each thread. */
static bool is_tied_to_thread(const struct rs_driver_call *call) {
    // NOLINTBEGIN(performance-no-int-to-ptr)
    const CUDA_GRAPH_INSTANTIATE_PARAMS *parameters =
        call->role == RS_DRIVER_INSTANTIATION_WITH_PARAMETERS ? (void *)call->arguments[2] : NULL;
    return parameters && (parameters->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) &&
           (!parameters->hUploadStream || parameters->hUploadStream == CU_STREAM_PER_THREAD);
    // NOLINTEND(performance-no-int-to-ptr)
}

int rs_instantiate_elsewhere(const struct rs_driver_call *call) {
    int saved_errno = errno;
    struct task task = {.call = call};
    pthread_t thread;
    if (is_tied_to_thread(call) || rs_cuda.cuCtxGetCurrent(&task.context) != CUDA_SUCCESS ||
        rs_thread_start(&thread, STACK_BYTES, instantiate, &task) != 0)
        return rs_driver_call_make(call);
    pthread_join(thread, NULL);
    errno = saved_errno;
    return task.result;
}
