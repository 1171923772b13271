#include "cuda/cupti/nvml.h"

#include "base/numbers.h"
#include "cuda/cupti/devices.h"
#include "preload/interface.h"
#include "system/libraries.h"

#include <dlfcn.h>

#define PERIOD_NS RS_SECOND

/* A driver that is slow to answer is asked less often: it gets this small a part of the time. */
enum { PAUSES_PER_READING = 50, MOST_GPUS = 64 };

/* From nvml.h, which a toolkit need not have. 0 is success. */
enum { NVML_CLOCK_SM = 1, NVML_CLOCK_MEM = 2, NVML_TEMPERATURE_GPU = 0 };

static struct {
    int (*start)(void);
    int (*find)(const char *pci_bus, void **device);
    int (*clock)(void *device, int which, unsigned *mhz);
    int (*temperature)(void *device, int sensor, unsigned *celsius);
    int (*reasons)(void *device, unsigned long long *bits);
} nvml;

static struct {
    struct sampled_gpu {
        void *device;
        struct rs_descriptor host_lock;
        int16_t number;
        struct rs_gpu_samples_record latest;
    } gpus[MOST_GPUS];
    size_t count;
    int64_t due_ns;
} health;

/* It is never shut down, since the application may be using it too. */
static bool open_nvml(void) {
    static bool tried, works;
    const struct rs_symbol symbols[] = {
        {"nvmlInit_v2", &nvml.start},
        {"nvmlDeviceGetHandleByPciBusId_v2", &nvml.find},
        {"nvmlDeviceGetClockInfo", &nvml.clock},
        {"nvmlDeviceGetTemperature", &nvml.temperature},
        {"nvmlDeviceGetCurrentClocksThrottleReasons", &nvml.reasons}};
    if (!tried) {
        void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
        works = library && !rs_library_bind(library, symbols, RS_COUNT_OF(symbols)) &&
                nvml.start() == 0;
    }
    tried = true;
    return works;
}

void rs_nvml_add_gpu(int16_t number, const char *uuid, const char *pci_bus) {
    if (health.count == MOST_GPUS)
        return;
    struct sampled_gpu gpu = {.host_lock = rs_device_lock("nvml", uuid), .number = number};
    if (gpu.host_lock.is_open && open_nvml() && nvml.find(pci_bus, &gpu.device) == 0)
        health.gpus[health.count++] = gpu;
    else
        rs_descriptor_close(&gpu.host_lock);
}

static int32_t read_number(int (*get)(void *, int, unsigned *), void *device, int which) {
    unsigned value;
    return get(device, which, &value) == 0 ? (int32_t)value : -1;
}

void rs_nvml_sample(void) {
    int64_t start_ns = health.count ? rs_clock_ns(CLOCK_MONOTONIC) : 0;
    if (!health.count || start_ns < health.due_ns)
        return;
    for (struct sampled_gpu *gpu = health.gpus; gpu < health.gpus + health.count; gpu++) {
        unsigned long long reasons;
        struct rs_gpu_samples_record row = {.start = rankscope_runtime.ticks(), .gpu = gpu->number};
        row.sm_clock = read_number(nvml.clock, gpu->device, NVML_CLOCK_SM);
        row.memory_clock = read_number(nvml.clock, gpu->device, NVML_CLOCK_MEM);
        row.temperature = read_number(nvml.temperature, gpu->device, NVML_TEMPERATURE_GPU);
        row.throttle_reasons = nvml.reasons(gpu->device, &reasons) == 0 ? (int64_t)reasons : -1;
        row.duration = rankscope_runtime.ticks() - row.start;
        gpu->latest = row;
        if (!rankscope_runtime.prepare()->watch || rankscope_runtime.state() == RS_RECORDING)
            rankscope_runtime.put_row(rs_table_gpu_samples, &row, sizeof row);
    }
    int64_t pause_ns = PAUSES_PER_READING * (rs_clock_ns(CLOCK_MONOTONIC) - start_ns);
    health.due_ns = start_ns + RS_MAX(PERIOD_NS, pause_ns);
}

void rs_nvml_add_latest(struct rs_raw_reading *to) {
    for (const struct sampled_gpu *gpu = health.gpus; gpu < health.gpus + health.count; gpu++) {
        if (gpu->number != to->gpu_number)
            continue;
        to->reading.sm_clock_mhz = RS_MAX(gpu->latest.sm_clock, 0);
        to->throttle_reasons = RS_MAX(gpu->latest.throttle_reasons, 0);
    }
}

void rs_nvml_forget(void) {
    while (health.count)
        rs_descriptor_close(&health.gpus[--health.count].host_lock);
}
