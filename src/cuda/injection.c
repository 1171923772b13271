/* The entry point that the CUDA driver calls from cuInit. CUPTI traces every context by itself, so
 * no context is tracked here. */
#include "cuda/collector.h"
#include "preload/interface.h"

#include <pthread.h>

static void inject(void) {
    if (strcmp(rankscope_runtime.version, RS_VERSION) != 0) {
        rs_message("librankscope.so is version %s but librankscope_cuda.so is " RS_VERSION
                   "; GPU work is not recorded",
                   rankscope_runtime.version);
        return;
    }
    const struct rs_options *options = rankscope_runtime.prepare();
    if (!options->no_gpu && rankscope_runtime.start())
        rs_gpu_collector_start(options);
}

/* Always reports success: the application must run whether or not we can record it. */
__attribute__((visibility("default"))) int InitializeInjection(void);
int InitializeInjection(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, inject);
    return 1;
}
