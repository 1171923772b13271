/* Copies, fills and page migrations. */
#include "driver.h"

#include <unistd.h>

static uint32_t begin_transfer(CUpti_CallbackId id) {
    uint32_t correlation = ++driver_correlations;
    driver_call_back(id, CUPTI_API_ENTER, correlation, NULL);
    double_launches_under_way++;
    return correlation;
}

static void end_transfer(CUpti_CallbackId id, uint32_t correlation) {
    double_launches_under_way--;
    driver_call_back(id, CUPTI_API_EXIT, correlation, NULL);
}

void double_copy(int ordinal, int64_t bytes, int64_t duration_ns, bool blocks) {
    uint64_t called = double_now();
    uint32_t correlation = begin_transfer(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2);
    uint64_t start = driver_enqueue(ordinal, duration_ns);
    driver_emit(start + (uint64_t)duration_ns,
                (union double_record){.copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                               .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                                               .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
                                               .bytes = (uint64_t)bytes,
                                               .start = start,
                                               .end = start + (uint64_t)duration_ns,
                                               .deviceId = (uint32_t)ordinal,
                                               .contextId = (uint32_t)ordinal + 1,
                                               .streamId = DOUBLE_STREAM,
                                               .correlationId = correlation}});
    driver_emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2,
                     correlation, called);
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

CUresult cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t bytes) {
    (void)address, (void)value;
    uint64_t start = driver_enqueue(0, LATENCY_NS), end = start + LATENCY_NS;
    driver_emit(end, (union double_record){.fill = {.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                                                    .bytes = bytes,
                                                    .start = start,
                                                    .end = end,
                                                    .contextId = 1,
                                                    .streamId = DOUBLE_STREAM,
                                                    .correlationId = ++driver_correlations}});
    return CUDA_SUCCESS;
}

void double_allocate_managed(void) {
    driver_emit_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged,
                     ++driver_correlations, double_now());
}

void double_migrate(int64_t bytes, int64_t duration_ns) {
    uint64_t end = double_now();
    driver_emit(0, (union double_record){
                       .pages = {CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,
                                 CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
                                 .value = (uint64_t)bytes, .start = end - (uint64_t)duration_ns,
                                 .end = end}});
}
