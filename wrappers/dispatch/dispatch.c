#include "wrappers/dispatch/dispatch.h"

#include "job/launcher.h"
#include "runtime/environment.h"
#include "runtime/runtime.h"
#include "system/libraries.h"
#include "system/rebind.h"
#include "wrappers/abi/families.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <strings.h>

__attribute__((used)) RS_THREAD_LOCAL const void *rs_dispatch_fortran_site;
atomic_bool rs_dispatch_has_seen_start;

/* Guards the changes to other libraries. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct rs_family *_Atomic family;

/* Stands in where the process has no MPI at all, yet called us through a weak reference. */
static int no_mpi(void) {
    return 1;
}

static const struct rs_wrapper *wrapper_named(const char *name) {
    const struct rs_wrapper *wrapper = family->wrappers;
    while (wrapper->name && strcmp(wrapper->name, name) != 0)
        wrapper++;
    return wrapper->name ? wrapper : NULL;
}

static void *wrap_unexported(const char *name, void *function) {
    const struct rs_wrapper *wrapper =
        strncmp(name, "MPI_", strlen("MPI_")) == 0 ? wrapper_named(name) : NULL;
    return wrapper && !wrapper->is_exported ? wrapper->function : function;
}

static void *wrapper_for_profiling_name(const char *name) {
    const struct rs_wrapper *wrapper =
        strncmp(name, "PMPI_", strlen("PMPI_")) == 0 ? wrapper_named(name + 1) : NULL;
    return wrapper ? wrapper->function : NULL;
}

/* Returns false, with a failure, if the process has an MPI that we cannot record. */
static bool choose_family(void) {
    void *library = family || rs_environment()->is_off ? NULL : rs_library_with("PMPI_Init");
    const struct rs_family *found = library ? rs_family_of(library) : NULL;
    if (found) {
        pthread_mutex_lock(&lock);
        if (!atomic_exchange(&family, found))
            rs_rebind_definitions(library, wrap_unexported);
        pthread_mutex_unlock(&lock);
    }
    return family || !library;
}

/* A program of sessions may call nothing that is exported before it calls those. */
__attribute__((constructor)) static void choose_early(void) {
    if (rs_rebind_is_preloaded() && dlsym(RTLD_DEFAULT, "PMPI_Session_init"))
        choose_family();
    dlerror();
}

void *rs_dispatch_next(const char *name) {
    const struct rs_wrapper *wrapper = family ? wrapper_named(name) : NULL;
    char profiling_name[128];
    snprintf(profiling_name, sizeof profiling_name, "P%s", name);
    void *next = rs_rebind_displaced(name);
    return next ? next : rs_library_next(wrapper && !wrapper->is_exported ? profiling_name : name);
}

static void note_start(bool has_family) {
    if (atomic_exchange(&rs_dispatch_has_seen_start, true) || has_family)
        return;
    if (rs_launcher_rank() == 0)
        rs_message("no MPI call is recorded: %s", rs_failure());
    rs_runtime_release_observer();
}

static void *find_target(const char *name) {
    bool has_family = choose_family();
    if (strncasecmp(name, "MPI_Init", strlen("MPI_Init")) == 0)
        note_start(has_family);
    const struct rs_wrapper *wrapper = family ? wrapper_named(name) : NULL;
    void *next = rs_dispatch_next(name);
    if (wrapper || !next)
        return next ? wrapper->function : NULL;
    if (family && !family->wraps_fortran) {
        void *layer = rs_library_at(next);
        pthread_mutex_lock(&lock);
        rs_rebind_imports(layer, wrapper_for_profiling_name);
        pthread_mutex_unlock(&lock);
    }
    return next;
}

__attribute__((used)) void *rs_dispatch_settle(struct rs_export *export) {
    int saved_errno = errno;
    void *target = find_target(export->name);
    export->target = target;
    dlerror();
    errno = saved_errno;
    return target ? target : (void *)no_mpi;
}
