/* dlsym tells by its return address which library RTLD_NEXT and RTLD_DEFAULT start from. So ours
 * must end in a jump, and this file is always optimised, and never instrumented. */
#include "preload/lookups.h"

#include <dlfcn.h>
#include <stddef.h>

/* Its version differs between architectures, and the first one found is then asked for the next,
 * which may be another preload's. */
rs_lookup *rs_lookup_next(void) {
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
    static rs_lookup *_Atomic next;
    for (size_t i = 0; !next && i < sizeof versions / sizeof *versions; i++) {
        rs_lookup *own = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
        if (!own) /* we were loaded late */
            own = dlvsym(RTLD_DEFAULT, "dlsym", versions[i]);
        rs_lookup *found = own ? own(RTLD_NEXT, "dlsym") : NULL;
        next = found ? found : own;
    }
    return next;
}

__attribute__((visibility("default"))) void *dlsym(void *handle, const char *name) {
    bool has_handle = handle != RTLD_NEXT && handle != RTLD_DEFAULT;
    return (has_handle ? rs_lookup_choose(handle, name, __builtin_return_address(0))
                       : rs_lookup_next())(handle, name);
}
