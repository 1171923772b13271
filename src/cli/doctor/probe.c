/* The program that `rankscope doctor` profiles: `probe mpi` or `probe gpu`. It is not part of the
 * command, which has HDF5 linked in and so would never write collectively. */
#include "base/numbers.h"
#include "system/libraries.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static int use_gpu(void) {
    int (*start)(unsigned), (*retain)(void **, int), (*make_current)(void *), (*wait)(void);
    int (*allocate)(uint64_t *, size_t), (*fill)(uint64_t, unsigned char, size_t);
    const struct rs_symbol symbols[] = {
        {"cuInit", &start},           {"cuDevicePrimaryCtxRetain", &retain},
        {"cuCtxSynchronize", &wait},  {"cuCtxSetCurrent", &make_current},
        {"cuMemAlloc_v2", &allocate}, {"cuMemsetD8_v2", &fill}};
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context = NULL;
    const char *missing = driver ? rs_library_bind(driver, symbols, RS_COUNT_OF(symbols)) : NULL;
    if (!driver || missing) {
        printf("%s%s\n", missing ? "the driver lacks " : "", missing ? missing : dlerror());
        return 1;
    }
    uint64_t memory = 0;
    int error = start(0);
    error = error ? error : retain(&context, 0);
    error = error ? error : make_current(context);
    error = error ? error : allocate(&memory, RS_MIB);
    error = error ? error : fill(memory, 1, RS_MIB);
    error = error ? error : wait();
    if (error)
        printf("CUDA failed with error %d\n", error);
    return error != 0;
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "gpu") == 0)
        return use_gpu();
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
