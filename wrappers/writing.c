#include "wrappers/writing.h"

#include "base/path.h"
#include "runtime/environment.h"

#include <dlfcn.h>
#include <sys/resource.h>

static __typeof__(rankscope_store_write) *store_write;

bool rs_writing_prepare(const struct rs_store_task *task) {
    /* An HDF5 in the global scope would capture the module's symbols, whatever its version. Passing
     * a limit on file size would kill the rank. A rank without a spool may be unable to write. */
    struct rlimit file_size;
    if (dlsym(RTLD_DEFAULT, "H5open") || !task->spool || !rs_path_suits_mpi_io(task->output) ||
        getrlimit(RLIMIT_FSIZE, &file_size) != 0 || file_size.rlim_cur != RLIM_INFINITY)
        return false;
    void *module = dlopen(rs_environment()->store, RTLD_NOW | RTLD_LOCAL);
    store_write = module ? dlsym(module, "rankscope_store_write") : NULL;
    dlerror();
    return store_write != NULL;
}

void rs_writing_run(const struct rs_store_task *task) {
    store_write(task);
}
