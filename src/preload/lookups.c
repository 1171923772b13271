#include "preload/lookups.h"

#include "base/numbers.h"
#include "preload/driver_hook.h"
#include "runtime/environment.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <strings.h>

static struct {
    const char *name;
    void *_Atomic hidden;
} cupti[] = {{.name = "cuptiSubscribe"},
             {.name = "cuptiSubscribe_v2"},
             {.name = "cuptiActivityRegisterCallbacks"}};

static int find_cupti(const char *name) {
    for (int i = 0; i < (int)RS_COUNT_OF(cupti); i++)
        if (strcmp(name, cupti[i].name) == 0)
            return i;
    return -1;
}

void *rs_lookup_hidden_cupti(const char *name) {
    int index = find_cupti(name);
    return index < 0 ? NULL : cupti[index].hidden;
}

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

/* Each of the three asks for the real one last, to leave dlerror() as the program expects it. */
static void *look_up_mpi(void *handle, const char *name) {
    void *ours = rs_lookup_next()(handle, "ompi_mpi_comm_world") ? find_ours(name) : NULL;
    void *found = rs_lookup_next()(handle, name);
    return found && ours ? ours : found;
}

static void *look_up_cupti(void *handle, const char *name) {
    void *ours = find_ours(name), *found = rs_lookup_next()(handle, name);
    if (!found || !ours || found == ours)
        return found;
    cupti[find_cupti(name)].hidden = found;
    return ours;
}

static void *look_up_driver(void *handle, const char *name) {
    void *found = rs_lookup_next()(handle, name);
    return found ? rs_driver_hook_wrap(name, found) : NULL;
}

rs_lookup *rs_lookup_choose(void *handle, const char *name, const void *caller) {
    rs_lookup *lookup = strncasecmp(name, "MPI_", strlen("MPI_")) == 0 ? look_up_mpi
                        : find_cupti(name) >= 0                        ? look_up_cupti
                        : rs_driver_hook_wants(name)                   ? look_up_driver
                                                                       : NULL;
    if (!lookup || is_in_rankscope(caller) || rs_environment()->is_off ||
        (lookup == look_up_mpi ? defines_it_too(caller, handle, name)
                               : rs_environment()->options.no_gpu))
        return rs_lookup_next();
    return lookup;
}
