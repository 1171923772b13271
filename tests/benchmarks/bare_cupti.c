/* The floor for the cost of GPU tracing: an injection that enables the records and callbacks which
 * rankscope does, and throws them away. With BARE_CUPTI_STOP, it switches its records off at the
 * first synchronisation of a context. */
#include <cupti.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 8 << 20, MOST_IDS = 2048 };

static void CUPTIAPI lend(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = calloc(1, BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *most_records = 0;
}

static void CUPTIAPI take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                          size_t filled) {
    (void)context, (void)stream, (void)size, (void)filled;
    free(buffer);
}

static void check(CUptiResult result) {
    if (result != CUPTI_SUCCESS)
        abort();
}

static bool has_any(CUpti_CallbackDomain domain, CUpti_CallbackId id, const char *const *stems) {
    const char *name = NULL;
    for (cuptiGetCallbackName(domain, id, &name); name && *stems; stems++)
        if (strstr(name, *stems))
            return true;
    return false;
}

static void switch_records(bool on) {
    static const char *const stems[] = {"Launch",      "Memcpy",    "Memset", "Synchronize",
                                        "EventRecord", "WaitEvent", NULL};
    static const CUpti_ActivityKind kinds[] = {
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};
    for (CUpti_CallbackId id = 1; id < MOST_IDS; id++) {
        if (has_any(CUPTI_CB_DOMAIN_DRIVER_API, id, stems))
            check(cuptiActivityEnableDriverApi(id, on));
        if (has_any(CUPTI_CB_DOMAIN_RUNTIME_API, id, stems))
            check(cuptiActivityEnableRuntimeApi(id, on));
    }
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        check(on ? cuptiActivityEnable(kinds[i]) : cuptiActivityDisable(kinds[i]));
}

static bool is_to_stop;

static void CUPTIAPI listen(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                            const void *data) {
    (void)unused, (void)domain, (void)id;
    const CUpti_CallbackData *call = data;
    if (is_to_stop && call->callbackSite == CUPTI_API_EXIT &&
        strstr(call->functionName, "CtxSync")) {
        is_to_stop = false;
        switch_records(false);
    }
}

int InitializeInjection(void);
int InitializeInjection(void) {
    static const char *const stems[] = {"Memcpy",    "Memset",     "Synchronize", "EventRecord",
                                        "WaitEvent", "EventQuery", "StreamQuery", NULL};
    uint8_t yes = 1;
    size_t size = sizeof yes;
    CUpti_SubscriberHandle subscriber;
    is_to_stop = getenv("BARE_CUPTI_STOP");
    check(cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &size, &yes));
    check(cuptiActivityRegisterCallbacks(lend, take));
    check(cuptiSubscribe(&subscriber, listen, NULL));
    for (CUpti_CallbackId id = 1; id < MOST_IDS; id++)
        if (has_any(CUPTI_CB_DOMAIN_DRIVER_API, id, stems))
            check(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id));
    switch_records(true);
    return 1;
}
