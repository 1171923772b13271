/* Makes sure that the program's calls reach our wrappers, or else says why not at its exit. */
#include "job/pmix.h"
#include "runtime/environment.h"
#include "runtime/runtime.h"
#include "system/libraries.h"
#include "system/rebind.h"
#include "wrappers/dispatch/dispatch.h"

#include <dlfcn.h>
#include <link.h>
#include <strings.h>
#include <unistd.h>

#define GOES_AROUND \
    "the program goes around the preload, as by calling PMPI_Init or with RTLD_DEEPBIND"

static int loading_pid;

static bool is_mpi_function(const char *name) {
    return strncasecmp(name, "MPI_", strlen("MPI_")) == 0;
}

/* Another tool that was preloaded before us would go straight on to PMPI. Behind us it sees each
 * call all the same, since our wrappers call the function that they hide. */
__attribute__((constructor)) static void take_lead(void) {
    loading_pid = getpid();
    if (!rs_environment()->is_off)
        rs_rebind_take_lead(is_mpi_function);
}

static bool is_in_program(const char *function) {
    Dl_info info;
    struct link_map *object = NULL;
    void *address = dlsym(RTLD_DEFAULT, function);
    const ElfW(Sym) *symbol = NULL;
    return address && dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) &&
           !object->l_prev && dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
           symbol->st_shndx != SHN_UNDEF;
}

/* NULL if the process has not used MPI. */
static const char *how_mpi_was_started(void) {
    bool was_seen = rs_pmix_was_bypassed();
    void *library = was_seen ? rs_library_with("PMPI_Initialized") : NULL;
    int (*ask)(int *) = dlsym(library ? library : RTLD_DEFAULT, "PMPI_Initialized");
    int has_world = false;
    if (ask)
        ask(&has_world);
    if (!has_world)
        return !was_seen ? NULL
               : ask ? "the program uses MPI's sessions alone; build rankscope with an MPI that "
                       "has those"
                     : GOES_AROUND;
    return is_in_program("MPI_Init") || is_in_program("MPI_Init_thread") ||
                   is_in_program("mpi_init_")
               ? "another tool, or MPI itself, is linked into the program; link it as a shared "
                 "library"
               : GOES_AROUND;
}

__attribute__((destructor)) static void explain_silence(void) {
    if (rs_dispatch_has_seen_start || loading_pid != getpid() || rs_environment()->is_off ||
        !rs_rebind_is_preloaded())
        return;
    const char *reason = how_mpi_was_started();
    if (reason && rs_launcher_rank() == 0)
        rs_message("no MPI call was recorded: %s", reason);
    if (reason)
        rs_runtime_release_observer();
}
