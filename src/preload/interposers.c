/* The functions besides MPI's, PMIx_Commit, dlsym and driver_hook.c's that the preload stands in
 * for. */
#include "preload/lookups.h"
#include "runtime/environment.h"
#include "runtime/runtime.h"
#include "system/libraries.h"
#include "system/rebind.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

static void (*next_exit)(int);

static _Noreturn void leave(int status) {
    rs_runtime_exit();
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

__attribute__((constructor)) static void find_next_exit(void) {
    next_exit = dlsym(RTLD_NEXT, "_exit");
    /* Without a preload, CUDA's injection has brought us in. */
    if (!rs_rebind_is_preloaded() && !rs_environment()->is_off)
        rs_rebind_calls("_exit", leave);
}

/* Forked workers, such as those of Python's multiprocessing, leave without running destructors. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
EXPORT void _exit(int status) {
    leave(status);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier)
EXPORT void _Exit(int status) {
    _exit(status);
}

enum { CUPTI_ERROR_NOT_INITIALIZED = 15, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39 };

static void *find_cupti(const void *caller, const char *name) {
    void *looked_up = rs_lookup_hidden_cupti(name);
    return looked_up ? looked_up : rs_library_next_for(caller, name);
}

/* CUPTI has one client. We leave before the application's arrives, so that neither is handed the
 * other's buffers. */
#define DEFINE_REGISTER(name, parameters, arguments) \
    EXPORT int name parameters; \
    int name parameters { \
        __typeof__(name) *next = find_cupti(__builtin_return_address(0), __func__); \
        if (!next) \
            return CUPTI_ERROR_NOT_INITIALIZED; \
        rs_runtime_yield_cupti(); \
        return next arguments; \
    }

DEFINE_REGISTER(cuptiActivityRegisterCallbacks, (void *request, void *complete),
                (request, complete))
DEFINE_REGISTER(cuptiActivityRegisterCallbacks_v2,
                (void *subscriber, void *request, void *complete), (subscriber, request, complete))

/* It has one subscriber too, which we are only for NCCL and for some options. */
#define DEFINE_SUBSCRIBE(name, parameters, arguments) \
    EXPORT int name parameters; \
    int name parameters { \
        __typeof__(name) *next = find_cupti(__builtin_return_address(0), __func__); \
        int result = next ? next arguments : CUPTI_ERROR_NOT_INITIALIZED; \
        if (result != CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) \
            return result; \
        rs_runtime_yield_cupti(); \
        return next arguments; \
    }

DEFINE_SUBSCRIBE(cuptiSubscribe, (void *handle, void *callback, void *data),
                 (handle, callback, data))
DEFINE_SUBSCRIBE(cuptiSubscribe_v2, (void *handle, void *callback, void *data, void *settings),
                 (handle, callback, data, settings))

/* A program built with AddressSanitizer would otherwise refuse to start under any preload. */
// NOLINTBEGIN(bugprone-reserved-identifier)
EXPORT const char *__asan_default_options(void);
__attribute__((no_sanitize_address)) const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}
// NOLINTEND(bugprone-reserved-identifier)
