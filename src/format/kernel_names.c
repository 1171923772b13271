#include "format/kernel_names.h"

#include "base/numbers.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A function's namespaces and its own name, each after a slash. */
struct path {
    char text[512];
};

/* Other tools' traces have names as in the source. */
static struct path path_of_demangled(const char *name) {
    static const char unnamed[] = "(anonymous namespace)::";
    struct path path = {""};
    name += strncmp(name, "void ", 5) == 0 ? 5 : 0;
    for (size_t used = 0; used < sizeof path.text; name += 2) {
        name += strncmp(name, unnamed, strlen(unnamed)) == 0 ? strlen(unnamed) : 0;
        size_t length = strcspn(name, ":<(");
        used +=
            (size_t)snprintf(path.text + used, sizeof path.text - used, "/%.*s", (int)length, name);
        name += length;
        if (strncmp(name, "::", 2) != 0)
            break;
    }
    return path;
}

/* Template arguments and parameters are left out, since any kernel may use a library's types. */
static struct path path_of(const char *symbol) {
    if (strncmp(symbol, "_Z", 2) != 0)
        return path_of_demangled(symbol);
    struct path path = {""};
    bool is_nested = symbol[2] == 'N';
    symbol += 2 + is_nested;
    for (size_t used = 0; used < sizeof path.text && (is_nested || !used);) {
        char *name;
        size_t length = strtoul(symbol + (*symbol == 'L'), &name, 10);
        if (!length || strnlen(name, length) < length)
            break;
        used +=
            (size_t)snprintf(path.text + used, sizeof path.text - used, "/%.*s", (int)length, name);
        symbol = name + length;
    }
    return path;
}

static bool matches(const struct path *path, const char *pattern) {
    return fnmatch(pattern, path->text, FNM_EXTMATCH) == 0;
}

bool rs_is_nccl_kernel(const char *symbol) {
    if (!strstr(symbol, "nccl"))
        return false;
    struct path path = path_of(symbol);
    return matches(&path, "/nccl@(DevKernel|Kernel|Sym)*");
}

bool rs_is_communication_kernel(const char *symbol) {
    /* The word spares most names the slower comparison. */
    static const struct {
        const char *word, *pattern;
    } families[] = {
        {"nvshmem", "*/nvshmem*"},
        {"_on_stream_kernel", "*_on_stream_kernel*"}, /* NVSHMEM's too */
        /* PyTorch's symmetric memory. */
        {"symmetric_memory", "/c10d/symmetric_memory/*@(barrier|put_signal|wait_signal)_kernel"},
        {"_shot_all_reduce_kernel", "*/@(one|two)_shot_all_reduce_kernel*"},
        {"multimem_", "*/multimem_*@(reduce|gather)_kernel"},
        /* The all-reduce of vLLM and SGLang. */
        {"cross_device_reduce_", "*/cross_device_reduce_[12]stage*"},
        /* DeepEP, whose other kernels only sort tokens. */
        {"_ep", "/@(deep|hybrid)_ep/*@(dispatch|combine|barrier|sync|clean_low_latency)*"}};
    for (size_t i = 0; i < RS_COUNT_OF(families); i++) {
        if (!strstr(symbol, families[i].word))
            continue;
        struct path path = path_of(symbol);
        if (matches(&path, families[i].pattern) && !matches(&path, "*_@(layout|epilogue)*"))
            return true;
    }
    return rs_is_nccl_kernel(symbol);
}
