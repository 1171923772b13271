/* Preloaded, this has PMIx time out when the rank SLOW_RANK looks up the profiler's key. */
#include <dlfcn.h>
#include <pmix.h>
#include <stdlib.h>
#include <string.h>

pmix_status_t PMIx_Get(const pmix_proc_t *process, const char key[], const pmix_info_t directives[],
                       size_t count, pmix_value_t **value) {
    const char *rank = getenv("PMIX_RANK"), *slow = getenv("SLOW_RANK");
    if (key && strstr(key, "rankscope") && rank && slow && strcmp(rank, slow) == 0)
        return PMIX_ERR_TIMEOUT;
    __typeof__(PMIx_Get) *real = dlsym(dlopen("libpmix.so.2", RTLD_LAZY), "PMIx_Get");
    return real(process, key, directives, count, value);
}
