/* A site's profiler plug-in for NCCL, of the interface's VERSION. It prints what it is told, and
 * aborts if it is given a context or a handle that is not its own. SITE_EVENTS is its mask. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static int own_context, own_handle;

static void expect(const void *given, const void *own) {
    if (given != own)
        abort();
}

#if VERSION == 4
static int join(void **context, int *events, const char *name, uint64_t identity, int nodes,
                int size, int place) {
#else
static int join(void **context, uint64_t identity, int *events, const char *name, int nodes,
                int size, int place) {
#endif
    (void)name, (void)nodes;
    const char *mask = getenv("SITE_EVENTS");
    if (!mask)
        return 1;
    printf("join %d %d %d\n", (int)identity, size, place);
    *context = &own_context;
    *events = (int)strtol(mask, NULL, 0);
    return 0;
}

struct event {
    uint64_t type;
    uintptr_t parent;
};

static int begin(void *context, void **handle, const struct event *event) {
    expect(context, &own_context);
    printf("begin %d %d\n", (int)event->type, (int)event->parent);
    *handle = &own_handle;
    return 0;
}

static int end(void *handle) {
    expect(handle, &own_handle);
    return puts("end") < 0;
}

static int leave(void *context) {
    expect(context, &own_context);
    return puts("leave") < 0;
}

__attribute__((visibility("default"))) const struct {
    const char *name;
    __typeof__(join) *join;
    __typeof__(begin) *begin;
    __typeof__(end) *end, *change, *leave;
} TABLE = {"site", join, begin, end, end, leave};
