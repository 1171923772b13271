#include "cuda/cupti/devices.h"

#include "cuda/cupti/library.h"
#include "cuda/cupti/nvml.h"
#include "preload/interface.h"
#include "system/host_lock.h"
#include "system/process.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PAGE_BITS = 12, CACHED_PAGES = 1024, TEXT_BYTES = 320, MOST_GPUS = 1024 };

/* The _v2 call tells MIG instances apart. */
bool rs_device_uuid(uint32_t ordinal, char text[RS_UUID_BYTES]) {
    CUdevice device;
    CUuuid uuid;
    if (rs_cuda.cuDeviceGet(&device, (int)ordinal) != CUDA_SUCCESS ||
        rs_cuda.cuDeviceGetUuid_v2(&uuid, device) != CUDA_SUCCESS)
        return false;
    text = stpcpy(text, "GPU");
    for (int i = 0; i < (int)sizeof uuid.bytes; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text += sprintf(text, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    return true;
}

struct rs_descriptor rs_device_lock(const char *purpose, const char *uuid) {
    uint64_t job = rs_hash_text(0, rankscope_runtime.prepare()->output);
    return rs_host_lock_take(purpose,
                             rs_hash_text(rs_hash_text(job, getenv("PMIX_NAMESPACE")), uuid));
}

static void journal_device(uint32_t ordinal, int16_t number) {
    char uuid_text[TEXT_BYTES], model[TEXT_BYTES] = "", bus[TEXT_BYTES] = "";
    struct rs_host_name host = rs_host_name();
    CUdevice device;
    if (rs_cuda.cuDeviceGet(&device, (int)ordinal) == CUDA_SUCCESS &&
        rs_device_uuid(ordinal, uuid_text)) {
        rs_cuda.cuDeviceGetName(model, sizeof model, device);
        rs_cuda.cuDeviceGetPCIBusId(bus, sizeof bus, device);
    } else {
        snprintf(uuid_text, sizeof uuid_text, "unknown-%.64s-%d-%u", host.text, (int)getpid(),
                 ordinal);
        rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(),
                                  "the driver did not give a GPU's UUID, so ranks that share it "
                                  "appear to have one each");
    }
    int visible;
    if (rs_cuda.cuDeviceGetCount(&visible) != CUDA_SUCCESS)
        visible = -1;
    struct rs_gpus_record record = {.uuid = rankscope_runtime.string(uuid_text),
                                    .model = rankscope_runtime.string(model),
                                    .host = rankscope_runtime.string(host.text),
                                    .pci_bus = rankscope_runtime.string(bus),
                                    .visible = visible};
    rankscope_runtime.define(rs_table_gpus, &record, sizeof record);
    rankscope_runtime.note_gpu(bus);
    rs_nvml_add_gpu(number, uuid_text, bus);
}

/* By ordinal, plus 1; 0 for a GPU that has not been journaled. */
static int16_t numbers[MOST_GPUS], gpu_count;

int16_t rs_device_number(uint32_t ordinal) {
    if (ordinal >= MOST_GPUS)
        return -1;
    if (!numbers[ordinal]) {
        numbers[ordinal] = ++gpu_count;
        journal_device(ordinal, (int16_t)(gpu_count - 1));
    }
    return (int16_t)(numbers[ordinal] - 1);
}

void rs_device_forget_numbers(void) {
    memset(numbers, 0, sizeof numbers);
    gpu_count = 0;
    rs_nvml_forget();
}

/* Each entry is a page's address, with 2 for "known" and 1 for "device" in its low bits. */
static atomic_uintptr_t pages[CACHED_PAGES];

bool rs_device_owns_address(const void *address) {
    uintptr_t page = (uintptr_t)address >> PAGE_BITS;
    uintptr_t known = page << PAGE_BITS | 2;
    atomic_uintptr_t *entry = &pages[(page ^ page >> 9 ^ page >> 18) % CACHED_PAGES];
    uintptr_t cached = atomic_load_explicit(entry, memory_order_relaxed);
    if ((cached & ~(uintptr_t)1) == known)
        return cached & 1;

    /* Unlike its singular form, this call needs no context and accepts any address. */
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    void *result = &type;
    if (rs_cuda.cuPointerGetAttributes(1, &attribute, &result, (CUdeviceptr)address) !=
        CUDA_SUCCESS)
        return false;
    bool on_device = type == CU_MEMORYTYPE_DEVICE;
    atomic_store_explicit(entry, known | on_device, memory_order_relaxed);
    return on_device;
}

void rs_device_forget_addresses(void) {
    for (size_t i = 0; i < CACHED_PAGES; i++)
        atomic_store_explicit(&pages[i], 0, memory_order_relaxed);
}
