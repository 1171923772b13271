/* The entry point that each copy of NVTX in the process calls, and NVTX's functions in their many
 * spellings. We take these calls ourselves rather than through CUPTI, so ranges work before CUDA
 * starts and in ranks that never use it. */
#include "base/numbers.h"
#include "cuda/nccl/calls.h"
#include "cuda/nvtx/names.h"
#include "cuda/nvtx/ranges.h"

#include <nvtx3/nvToolsExt.h>
#include <string.h>

/* The handle of a domain or of a registered string is its string number. */
static void *to_handle(int32_t number) {
    return (void *)(intptr_t)number; // NOLINT(performance-no-int-to-ptr)
}

static int32_t from_handle(const void *handle) {
    return (int32_t)(intptr_t)handle;
}

static int32_t message(const nvtxEventAttributes_t *event) {
    switch (event ? event->messageType : NVTX_MESSAGE_UNKNOWN) {
    case NVTX_MESSAGE_TYPE_ASCII:
        return rs_range_name(event->message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE:
        return rs_range_wide_name(event->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED:
        return from_handle(event->message.registered);
    default:
        return 0;
    }
}

/* Each action comes with a narrow, a wide and a full message, and in a domain. */
#define DEFINE_SPELLINGS(action, type) \
    static type action##_narrow(const char *text) { \
        return (type)rs_range_##action(0, rs_range_name(text)); \
    } \
    static type action##_wide(const wchar_t *text) { \
        return (type)rs_range_##action(0, rs_range_wide_name(text)); \
    } \
    static type action##_event(const nvtxEventAttributes_t *event) { \
        return (type)rs_range_##action(0, message(event)); \
    } \
    static type action##_in_domain(nvtxDomainHandle_t domain, \
                                   const nvtxEventAttributes_t *event) { \
        return (type)rs_range_##action(from_handle(domain), message(event)); \
    }

DEFINE_SPELLINGS(mark, void)
DEFINE_SPELLINGS(push, int)
DEFINE_SPELLINGS(start, nvtxRangeId_t)

static _Atomic int32_t nccl_domain = -1;

/* Early toolkits have no header for payloads. */
static int push_with_payload(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event) {
    struct payload {
        uint64_t schema;
        size_t size;
        const void *bytes;
    } payload = {0};
    if (event && from_handle(domain) == nccl_domain) {
        if ((uint32_t)event->payloadType == 0xDFBD0009 && event->payload.ullValue)
            payload =
                *(struct payload *)event->payload.ullValue; // NOLINT(performance-no-int-to-ptr)
        rs_nccl_note_range(payload.schema, payload.bytes, payload.size);
    }
    return push_in_domain(domain, event);
}

static int pop(void) {
    return rs_range_pop(0);
}

static int pop_in_domain(nvtxDomainHandle_t domain) {
    return rs_range_pop(from_handle(domain));
}

static void end_in_domain(nvtxDomainHandle_t domain, nvtxRangeId_t id) {
    (void)domain;
    rs_range_end(id);
}

static nvtxDomainHandle_t create_narrow(const char *text) {
    int32_t number = rs_domain_name(text);
    if (number && strcmp(text, "NCCL") == 0)
        nccl_domain = number;
    return to_handle(number);
}

static nvtxDomainHandle_t create_wide(const wchar_t *text) {
    return to_handle(rs_domain_wide_name(text));
}

static nvtxStringHandle_t register_narrow(nvtxDomainHandle_t domain, const char *text) {
    (void)domain;
    return to_handle(rs_range_name(text));
}

static nvtxStringHandle_t register_wide(nvtxDomainHandle_t domain, const wchar_t *text) {
    (void)domain;
    return to_handle(rs_range_wide_name(text));
}

#define HANDLER(module, id, function) \
    { NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##id, (NvtxFunctionPointer)(function) }

static const struct {
    NvtxCallbackModule module;
    unsigned id;
    NvtxFunctionPointer function;
} handlers[] = {
    HANDLER(CORE, MarkA, mark_narrow),
    HANDLER(CORE, MarkW, mark_wide),
    HANDLER(CORE, MarkEx, mark_event),
    HANDLER(CORE, RangePushA, push_narrow),
    HANDLER(CORE, RangePushW, push_wide),
    HANDLER(CORE, RangePushEx, push_event),
    HANDLER(CORE, RangePop, pop),
    HANDLER(CORE, RangeStartA, start_narrow),
    HANDLER(CORE, RangeStartW, start_wide),
    HANDLER(CORE, RangeStartEx, start_event),
    HANDLER(CORE, RangeEnd, rs_range_end),
    HANDLER(CORE2, DomainMarkEx, mark_in_domain),
    HANDLER(CORE2, DomainRangePushEx, push_with_payload),
    HANDLER(CORE2, DomainRangePop, pop_in_domain),
    HANDLER(CORE2, DomainRangeStartEx, start_in_domain),
    HANDLER(CORE2, DomainRangeEnd, end_in_domain),
    HANDLER(CORE2, DomainCreateA, create_narrow),
    HANDLER(CORE2, DomainCreateW, create_wide),
    HANDLER(CORE2, DomainRegisterStringA, register_narrow),
    HANDLER(CORE2, DomainRegisterStringW, register_wide),
};

__attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get);
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get) {
    const NvtxExportTableCallbacks *callbacks = get(NVTX_ETID_CALLBACKS);
    if (!callbacks || !rs_range_prepare())
        return 0;
    for (size_t i = 0; i < RS_COUNT_OF(handlers); i++) {
        NvtxFunctionTable table = NULL;
        unsigned size = 0;
        if (callbacks->GetModuleFunctionTable(handlers[i].module, &table, &size) &&
            handlers[i].id < size && table[handlers[i].id])
            *table[handlers[i].id] = handlers[i].function;
    }
    return 1;
}

/* A range may be pushed in the usual way and popped with a payload, as NCCL's are. A payload's
 * content is not read, so a range that begins with one has no name. */
static int push_unnamed(nvtxDomainHandle_t domain) {
    return rs_range_push(from_handle(domain), 0);
}

struct extension {
    uint16_t version, size, module, compatibility;
    size_t segment_count;
    struct {
        size_t id, slot_count;
        NvtxFunctionPointer *slots;
    } * segments;
};

__attribute__((visibility("default"))) int
InitializeInjectionNvtxExtension(struct extension *extension);
int InitializeInjectionNvtxExtension(struct extension *extension) {
    enum { PAYLOADS = 2, PUSH = 3, POP = 4, END = 6 };
    if (extension->module != PAYLOADS || !extension->segment_count ||
        extension->segments->slot_count <= END || !rs_range_prepare())
        return 0;
    NvtxFunctionPointer *slots = extension->segments->slots;
    slots[PUSH] = (NvtxFunctionPointer)push_unnamed;
    slots[POP] = (NvtxFunctionPointer)pop_in_domain;
    slots[END] = (NvtxFunctionPointer)end_in_domain;
    return 1;
}
