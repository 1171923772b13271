#include "cuda/control/idle_context.h"

#include "base/numbers.h"
#include "cuda/control/launch_gate.h"
#include "system/process.h"

#define FIRST_TIMEOUT_NS (50 * RS_MS)
/* Any faster, and the analysis would take our queries for a wait of the program's. */
#define QUERY_PAUSE_NS (3 * RS_MS)

static rs_status fail_busy(void) {
    return rs_fail("the GPU did not fall idle while launches were held back");
}

rs_status rs_await_idleness(CUcontext context, int attempt) {
    if (!rs_cuda.record_context)
        return rs_fail("the driver is older than CUDA 12.5");
    if (rs_gate_captures || rs_gate_leaks)
        return fail_busy();
    CUevent event = NULL;
    CUresult result = rs_cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS)
        result = rs_cuda.record_context(context, event);
    int64_t deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + (FIRST_TIMEOUT_NS << attempt);
    if (result == CUDA_SUCCESS)
        while ((result = rs_cuda.cuEventQuery(event)) == CUDA_ERROR_NOT_READY &&
               rs_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
            rs_sleep_ns(QUERY_PAUSE_NS);
    if (event)
        rs_cuda.cuEventDestroy_v2(event);
    /* Nothing runs in a context that has failed, or after the driver has ended. */
    bool is_busy =
        result == CUDA_ERROR_NOT_READY || result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return is_busy ? fail_busy() : RS_OK;
}

rs_status rs_await_unseen_launches(CUcontext context, int attempt) {
    if (rs_await_idleness(context, attempt) != RS_OK) /* it may be waiting for room in a queue */
        return RS_FAILED;
    if (!rs_process_await_turns(FIRST_TIMEOUT_NS << attempt))
        return rs_fail("the rank's threads were short of CPU time while launches were held back");
    return rs_await_idleness(context, 0);
}

rs_status rs_shut_gate_when_idle(CUcontext context) {
    for (int attempt = 0; attempt ? rs_gate_admit_waiting() : rs_gate_shut(); attempt++) {
        if (rs_await_idleness(context, attempt) == RS_OK)
            return RS_OK;
        if (attempt + 1 == RS_IDLE_TRIES) {
            rs_gate_open();
            return RS_FAILED;
        }
    }
    return fail_busy();
}
