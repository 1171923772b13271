/* own_cupti first|linked|opened|direct|unseen [paused]: a CUPTI client in the manner of
 * NVIDIA's samples, which frees the buffers that it is given. It registers before CUDA starts, or
 * later through the linker, through dlsym, through the C library's own dlsym, which no preload
 * sees, or through what that gave before CUDA started. Prints how many of
 * its 5 kernels it saw, and may then close the window. */
#include "double.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_int kernels;

static void CUPTIAPI lend(uint8_t **buffer, size_t *size, size_t *most_records) {
    *size = 1 << 16;
    *buffer = malloc(*size);
    *most_records = 0;
}

static void CUPTIAPI take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                          size_t filled) {
    (void)context, (void)stream, (void)size;
    for (CUpti_Activity *record = NULL;
         cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS;)
        kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL &&
                   strcmp(((CUpti_ActivityKernel9 *)record)->name, "its own") == 0;
    free(buffer);
}

static __typeof__(cuptiActivityRegisterCallbacks) *register_callbacks =
    cuptiActivityRegisterCallbacks;

static void look_up(bool is_direct) {
    __typeof__(dlsym) *function =
        is_direct ? dlsym(dlopen(LIBDL_SO, RTLD_NOW), "dlsym") : (void *)dlsym;
    register_callbacks =
        function(dlopen(getenv("RANKSCOPE_CUPTI"), RTLD_NOW), "cuptiActivityRegisterCallbacks");
}

static void start_client(const char *how) {
    if (strcmp(how, "opened") == 0 || strcmp(how, "direct") == 0)
        look_up(*how == 'd');
    register_callbacks(lend, take);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int first = strcmp(argv[1], "first") == 0;
    if (first)
        start_client(argv[1]);
    if (strcmp(argv[1], "unseen") == 0)
        look_up(true);
    cuInit(0);
    double_launch(0, "before", 1, 1000);
    double_synchronize(0);
    usleep(600000);
    MPI_Pcontrol(1);
    double_launch(0, "just before", 1, 1000);
    double_synchronize(0);
    if (!first)
        start_client(argv[1]);
    for (int i = 0; i < 5; i++)
        double_launch(0, "its own", 1, 1000);
    double_synchronize(0);
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    printf("%d\n", (int)kernels);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Pcontrol(argc == 2);
    MPI_Finalize();
    return 0;
}
