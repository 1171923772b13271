/* The functions of CUPTI 13.3 for several subscribers. Only the first subscriber gets callbacks and
 * records. An older function refuses while it is there, and all do from then on; and once those
 * have been given buffers, these refuse. */
#include "rules.h"

#include <stdatomic.h>

typedef CUpti_SubscriberHandle handle;

static handle _Atomic first;
static char other;
static atomic_bool has_refused;

static void (*on_return)(uint8_t *, size_t, size_t, void *);

bool double_refuses_old_functions(void) {
    has_refused |= first != NULL;
    return has_refused;
}

void double_note_unsubscription(handle subscriber) {
    atomic_compare_exchange_strong(&first, &subscriber, NULL);
}

/* The names of the symbols spare these a clash with a header that has them. */
#define DEFINE(name, call, ...) \
    CUptiResult double_##name(handle subscriber, __VA_ARGS__) __asm__(#name); \
    CUptiResult double_##name(handle subscriber, __VA_ARGS__) { \
        return subscriber == (handle)&other        ? CUPTI_SUCCESS \
               : subscriber && subscriber == first ? (call) \
                                                   : CUPTI_ERROR_INVALID_PARAMETER; \
    }

CUptiResult double_subscribe(handle *subscriber, CUpti_CallbackFunc function, void *data,
                             const uint8_t *settings) __asm__("cuptiSubscribe_v2");
CUptiResult double_subscribe(handle *subscriber, CUpti_CallbackFunc function, void *data,
                             const uint8_t *settings) {
    enum { ALLOWS_OTHERS_AT = 32 };
    bool allows_others = settings && settings[ALLOWS_OTHERS_AT];
    static bool is_shared;
    if (allows_others && is_shared && first) {
        *subscriber = (handle)&other;
        return CUPTI_SUCCESS;
    }
    CUptiResult result = double_has_used_old_functions
                             ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
                             : double_subscribe_first(subscriber, function, data);
    if (result == CUPTI_SUCCESS) {
        first = *subscriber;
        is_shared = allows_others;
    }
    return result;
}

static void CUPTIAPI give_back(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                               size_t filled) {
    (void)context, (void)stream;
    on_return(buffer, size, filled, NULL);
}

DEFINE(cuptiActivityRegisterCallbacks_v2,
       (on_return = complete, double_register_callbacks(request, give_back)),
       CUpti_BuffersCallbackRequestFunc request, __typeof__(on_return) complete)
DEFINE(cuptiActivityEnable_v2, double_switch_kind(kind, true), CUpti_ActivityKind kind)
DEFINE(cuptiActivityDisable_v2, double_switch_kind(kind, false), CUpti_ActivityKind kind)
DEFINE(cuptiActivityEnableDriverApi_v2, double_switch_call(true, id, on), CUpti_CallbackId id,
       uint8_t on)
DEFINE(cuptiActivityEnableRuntimeApi_v2, double_switch_call(false, id, on), CUpti_CallbackId id,
       uint8_t on)
DEFINE(cuptiActivitySetAttribute_v2, attribute ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER,
       int attribute)
DEFINE(cuptiActivityGetNextRecord_v2, cuptiActivityGetNextRecord(buffer, filled, record),
       uint8_t *buffer, size_t filled, CUpti_Activity **record)
DEFINE(cuptiActivityGetNumDroppedRecords_v2,
       cuptiActivityGetNumDroppedRecords(context, stream, dropped), CUcontext context,
       uint32_t stream, size_t *dropped)
DEFINE(cuptiGetTimestamp_v2, cuptiGetTimestamp(time_ns), uint64_t *time_ns)
