#include "cuda/cupti/sharing.h"

#include "base/numbers.h"
#include "cuda/cupti/library.h"
#include "system/libraries.h"

/* What follows is from the headers of 13.3, which a build need not have. */
enum { ATTRIBUTE_THREAD_ID_TYPE = 21 };

struct subscription {
    size_t size;
    const char *name;
    char *other_name;
    size_t other_name_size;
    uint8_t allows_others, padding[7];
};

typedef CUpti_SubscriberHandle handle;
typedef void request_function(uint8_t **buffer, size_t *size, size_t *most_records, void *details);
typedef void return_function(uint8_t *buffer, size_t size, size_t filled, void *details);

static struct {
    CUptiResult (*subscribe)(handle *, CUpti_CallbackFunc, void *, struct subscription *);
    CUptiResult (*register_callbacks)(handle, request_function *, return_function *);
    CUptiResult (*enable)(handle, CUpti_ActivityKind, void *configuration);
    CUptiResult (*disable)(handle, CUpti_ActivityKind, void *configuration);
    CUptiResult (*switch_driver_call)(handle, CUpti_CallbackId, uint8_t);
    CUptiResult (*switch_runtime_call)(handle, CUpti_CallbackId, uint8_t);
    CUptiResult (*set)(handle, int attribute, size_t *, void *);
    CUptiResult (*next_record)(handle, uint8_t *, size_t, CUpti_Activity **);
    CUptiResult (*count_dropped)(handle, CUcontext, uint32_t, size_t *);
    CUptiResult (*read_clock)(handle, uint64_t *);
    CUptiResult (*unsubscribe)(handle);
} cupti;

static struct {
    handle handle;
    bool is_on;
    CUpti_CallbackFunc _Atomic on_callback;
    CUpti_BuffersCallbackRequestFunc on_request;
    CUpti_BuffersCallbackCompleteFunc on_return;
} own;

static void CUPTIAPI on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                 const void *data) {
    CUpti_CallbackFunc function = own.on_callback;
    if (function)
        function(unused, domain, id, data);
}

static CUptiResult subscribe(handle *subscriber, CUpti_CallbackFunc function, void *unused) {
    (void)unused;
    *subscriber = own.handle;
    own.on_callback = function;
    return CUPTI_SUCCESS;
}

static CUptiResult end_callbacks(handle subscriber) {
    return subscribe(&subscriber, NULL, NULL);
}

static void on_request(uint8_t **buffer, size_t *size, size_t *most_records, void *details) {
    (void)details;
    own.on_request(buffer, size, most_records);
}

static void on_return(uint8_t *buffer, size_t size, size_t filled, void *details) {
    (void)details;
    own.on_return(NULL, 0, buffer, size, filled);
}

static CUptiResult register_callbacks(CUpti_BuffersCallbackRequestFunc request,
                                      CUpti_BuffersCallbackCompleteFunc complete) {
    own.on_request = request;
    own.on_return = complete;
    return cupti.register_callbacks(own.handle, on_request, on_return);
}

static CUptiResult enable(CUpti_ActivityKind kind) {
    return cupti.enable(own.handle, kind, NULL);
}

static CUptiResult disable(CUpti_ActivityKind kind) {
    return cupti.disable(own.handle, kind, NULL);
}

static CUptiResult switch_driver_call(CUpti_CallbackId id, uint8_t on) {
    return cupti.switch_driver_call(own.handle, id, on);
}

static CUptiResult switch_runtime_call(CUpti_CallbackId id, uint8_t on) {
    return cupti.switch_runtime_call(own.handle, id, on);
}

static CUptiResult set(CUpti_ActivityAttribute attribute, size_t *size, void *value) {
    return cupti.set(own.handle, (int)attribute, size, value);
}

static CUptiResult set_thread_id_type(CUpti_ActivityThreadIdType type) {
    return cupti.set(own.handle, ATTRIBUTE_THREAD_ID_TYPE, &(size_t){sizeof type}, &type);
}

static CUptiResult next_record(uint8_t *buffer, size_t filled, CUpti_Activity **record) {
    return cupti.next_record(own.handle, buffer, filled, record);
}

static CUptiResult count_dropped(CUcontext context, uint32_t stream, size_t *dropped) {
    return cupti.count_dropped(own.handle, context, stream, dropped);
}

static CUptiResult read_clock(uint64_t *time_ns) {
    return cupti.read_clock(own.handle, time_ns);
}

bool rs_sharing_start(void) {
    const struct rs_symbol symbols[] = {
        {"cuptiSubscribe_v2", &cupti.subscribe},
        {"cuptiActivityRegisterCallbacks_v2", &cupti.register_callbacks},
        {"cuptiActivityEnable_v2", &cupti.enable},
        {"cuptiActivityDisable_v2", &cupti.disable},
        {"cuptiActivityEnableDriverApi_v2", &cupti.switch_driver_call},
        {"cuptiActivityEnableRuntimeApi_v2", &cupti.switch_runtime_call},
        {"cuptiActivitySetAttribute_v2", &cupti.set},
        {"cuptiActivityGetNextRecord_v2", &cupti.next_record},
        {"cuptiActivityGetNumDroppedRecords_v2", &cupti.count_dropped},
        {"cuptiGetTimestamp_v2", &cupti.read_clock},
        {"cuptiUnsubscribe", &cupti.unsubscribe}};
    struct subscription subscription = {sizeof subscription, "rankscope", .allows_others = true};
    if (rs_cuda.version < RS_CUPTI_13_3 ||
        rs_library_bind(rs_cuda.cupti, symbols, RS_COUNT_OF(symbols)) ||
        cupti.subscribe(&own.handle, on_callback, NULL, &subscription) != CUPTI_SUCCESS)
        return false;
    rs_cuda.cuptiSubscribe = subscribe;
    rs_cuda.cuptiUnsubscribe = end_callbacks;
    rs_cuda.cuptiActivityRegisterCallbacks = register_callbacks;
    rs_cuda.cuptiActivityEnable = enable;
    rs_cuda.cuptiActivityDisable = disable;
    rs_cuda.cuptiActivityEnableDriverApi = switch_driver_call;
    rs_cuda.cuptiActivityEnableRuntimeApi = switch_runtime_call;
    rs_cuda.cuptiActivitySetAttribute = set;
    rs_cuda.cuptiSetThreadIdType = set_thread_id_type;
    rs_cuda.cuptiActivityGetNextRecord = next_record;
    rs_cuda.cuptiActivityGetNumDroppedRecords = count_dropped;
    rs_cuda.cuptiGetTimestamp = read_clock;
    return own.is_on = true;
}

bool rs_sharing_is_on(void) {
    return own.is_on;
}

void rs_sharing_end(void) {
    if (own.is_on)
        cupti.unsubscribe(own.handle);
    own.is_on = false;
}
