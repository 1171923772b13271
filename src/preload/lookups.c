#include "preload/lookups.h"

#include "preload/cupti_guard.h"
#include "preload/driver_hook.h"
#include "preload/interface.h"
#include "runtime/environment.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *file_of(const void *address) {
    Dl_info info;
    return address && dladdr(address, &info) ? info.dli_fname : "";
}

static bool is_in_rankscope(const void *address) {
    return strncmp(basename(file_of(address)), "librankscope", strlen("librankscope")) == 0;
}

/* What a linked program would be given, if that is ours; else NULL. */
static void *find_ours(const char *name) {
    void *first = rs_lookup_next()(RTLD_DEFAULT, name);
    return is_in_rankscope(first) ? first : NULL;
}

/* A library that has the function itself is a tool, which asks in order to pass its calls on. */
static bool defines_it_too(const void *caller, void *handle, const char *name) {
    void *library = dlopen(file_of(caller), RTLD_LAZY | RTLD_NOLOAD);
    void *own = library ? rs_lookup_next()(library, name) : NULL;
    if (library)
        dlclose(library);
    return own && own != rs_lookup_next()(handle, name);
}

/* Each of these asks for the real one last, to leave dlerror() as the program expects it. */
static void *look_up_mpi(void *handle, const char *name) {
    void *ours = rs_lookup_next()(handle, "PMPI_Init") ? find_ours(name) : NULL;
    void *found = rs_lookup_next()(handle, name);
    return found && ours ? ours : found;
}

static void *look_up_cupti(void *handle, const char *name) {
    void *found = rs_lookup_next()(handle, name);
    return found ? rs_cupti_guard_wrap(name, found) : NULL;
}

static void *look_up_driver(void *handle, const char *name) {
    void *found = rs_lookup_next()(handle, name);
    return found ? rs_driver_hook_wrap(name, found) : NULL;
}

static void *look_up_nccl_profiler(void *handle, const char *name) {
    void *injection = rs_environment_open_injection();
    rs_nccl_look_up *ours =
        injection ? rs_lookup_next()(injection, "rankscope_nccl_look_up") : NULL;
    int version = (int)strtol(name + strlen(RS_NCCL_PROFILER_PREFIX), NULL, 10);
    if (!ours)
        return rs_lookup_next()(handle, name);
    void *table = (void *)ours(handle, version);
    dlerror();
    /* A caller that gets nothing expects dlerror() to have a text. */
    return table ? table : rs_lookup_next()(handle, "a profiler of that version");
}

/* One that passes its calls on to another, as we do. */
static bool is_plugin(const void *caller) {
    void *library = dlopen(file_of(caller), RTLD_LAZY | RTLD_NOLOAD);
    bool has_table = false;
    for (char name[] = RS_NCCL_PROFILER_PREFIX "1", *digit = name + sizeof name - 2;
         library && *digit <= '9'; ++*digit)
        has_table |= rs_lookup_next()(library, name) != NULL;
    if (library)
        dlclose(library);
    return has_table;
}

static bool is_nccl_profiler(const char *name) {
    return strncmp(name, RS_NCCL_PROFILER_PREFIX, strlen(RS_NCCL_PROFILER_PREFIX)) == 0;
}

rs_lookup *rs_lookup_choose(void *handle, const char *name, const void *caller) {
    rs_lookup *lookup = strncasecmp(name, "MPI_", strlen("MPI_")) == 0 ? look_up_mpi
                        : rs_cupti_guard_wants(name)                   ? look_up_cupti
                        : rs_driver_hook_wants(name)                   ? look_up_driver
                        : is_nccl_profiler(name)                       ? look_up_nccl_profiler
                                                                       : NULL;
    if (!lookup || is_in_rankscope(caller) || rs_environment()->is_off ||
        (lookup != look_up_mpi && rs_environment()->options.no_gpu) ||
        (lookup == look_up_mpi && defines_it_too(caller, handle, name)) ||
        (lookup == look_up_nccl_profiler && is_plugin(caller)))
        return rs_lookup_next();
    return lookup;
}
