#include "double.h"

#include <stdlib.h>

/* An event is the time at which it is reached. */
CUresult cuEventCreate(CUevent *event, unsigned flags) {
    (void)flags;
    int64_t *time_ns = calloc(1, sizeof *time_ns);
    *event = (CUevent)time_ns;
    return *event ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventQuery(CUevent event) {
    return double_steady_ns() < *(int64_t *)event ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
    free(event);
    return CUDA_SUCCESS;
}

/* The first version, which every driver has. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *ms, CUevent begin, CUevent end);
CUresult cuEventElapsedTime(float *ms, CUevent begin, CUevent end) {
    *ms = (float)(*(int64_t *)end - *(int64_t *)begin) / 1e6F;
    return cuEventQuery(end);
}
