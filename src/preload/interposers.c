/* The functions besides MPI's, PMIx_Commit, dlsym, CUPTI's and the driver's that the preload stands
 * in for. */

#include "runtime/environment.h"
#include "runtime/runtime.h"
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

/* A program built with AddressSanitizer would otherwise refuse to start under any preload. */
// NOLINTBEGIN(bugprone-reserved-identifier)
EXPORT const char *__asan_default_options(void);
__attribute__((no_sanitize_address)) const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}
// NOLINTEND(bugprone-reserved-identifier)
