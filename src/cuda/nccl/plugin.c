/* rankscope as NCCL's profiler plug-in, alone or in front of a site's own. NCCL always hears of
 * success. Any thread. */
#include "cuda/nccl/calls.h"
#include "cuda/nccl/neighbour.h"
#include "preload/interface.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

#define EXPORT __attribute__((visibility("default")))

enum { OLDEST_NEIGHBOUR = 4, OWN_VERSION = 5, NEWEST_NEIGHBOUR = 7 };

/* NCCL hands one process's context to another that moves its data, so a context is no address but a
 * position here, from 1. */
static struct context {
    atomic_bool is_taken;
    bool has_neighbour;
    void *neighbours;
    struct rs_nccl_member *membership; /* or NULL */
} contexts[1 << 14];

static int *_Atomic nccl_events;
static _Atomic int own_events;

/* The launch that this thread is in. Its handle is the neighbour's, if that has given one. */
static _Thread_local struct { void *handle; } launch;

static struct context *context_at(void *position) {
    return (uintptr_t)position - 1 < RS_COUNT_OF(contexts) ? &contexts[(uintptr_t)position - 1]
                                                           : NULL;
}

static void ask_for_events(void) {
    int events = own_events | rs_neighbour_events(), *asked = nccl_events;
    if (__atomic_load_n(asked, __ATOMIC_RELAXED) != events)
        __atomic_store_n(asked, events, __ATOMIC_RELAXED);
}

static int join(void **position, uint64_t identity, int *events, const char *name, int nodes,
                int size, int place, void *logger) {
    struct context *context = contexts;
    while (context < contexts + RS_COUNT_OF(contexts) && atomic_exchange(&context->is_taken, true))
        context++;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    *position = (void *)(uintptr_t)(context - contexts + 1);
    if (!context_at(*position))
        return 0;
    int saved_errno = errno;
    context->membership = rs_nccl_calls_join(identity, size, place);
    errno = saved_errno;
    context->neighbours = NULL;
    context->has_neighbour =
        rs_neighbour_join(&context->neighbours, identity, name, nodes, size, place, logger);
    own_events |= context->membership ? RS_NCCL_CALL_EVENTS : 0;
    nccl_events = events;
    ask_for_events();
    return 0;
}

static int begin_event(void *position, void **handle, struct rs_nccl_event *event) {
    const struct context *context = context_at(position);
    *handle = NULL;
    if (!context)
        return 0;
    if (context->has_neighbour) {
        rs_neighbour_begin_event(context->neighbours, handle, event);
        ask_for_events();
    }
    if (!(event->type & RS_NCCL_CALL_EVENTS))
        return 0;
    rs_nccl_calls_note_event(context->membership, event);
    if (event->type == RS_NCCL_LAUNCH)
        launch.handle = *handle = *handle ? *handle : &launch;
    return 0;
}

static int end_event(void *handle) {
    if (handle && handle == launch.handle) {
        launch.handle = NULL;
        rs_nccl_calls_end_launch();
    }
    if (handle != &launch)
        rs_neighbour_end_event(handle);
    return 0;
}

static int change_event(void *handle, int state, void *arguments) {
    if (handle != &launch)
        rs_neighbour_change_event(handle, state, arguments);
    return 0;
}

static int leave(void *position) {
    struct context *context = context_at(position);
    if (!context)
        return 0;
    if (context->has_neighbour)
        rs_neighbour_leave(context->neighbours);
    if (context->membership)
        rs_nccl_leave(context->membership);
    context->has_neighbour = false;
    context->membership = NULL;
    context->is_taken = false;
    return 0;
}

EXPORT const struct rs_nccl_profiler ncclProfiler_v5 = {"rankscope", {join},       begin_event,
                                                        end_event,   change_event, leave};

static const struct rs_nccl_profiler *find_table(void *library, int version) {
    char name[32];
    snprintf(name, sizeof name, RS_NCCL_PROFILER_PREFIX "%d", version);
    return library ? dlsym(library, name) : NULL;
}

static bool has_table(void *library, int oldest, int newest) {
    for (int version = oldest; version <= newest; version++)
        if (find_table(library, version))
            return true;
    return false;
}

/* NCCL asks for one version after the other, from its newest down, and takes the first that it
 * gets. A plug-in that we cannot stand in front of gets NCCL to itself. */
EXPORT rs_nccl_look_up rankscope_nccl_look_up;
const void *rankscope_nccl_look_up(void *library, int version) {
    if (find_table(library, OWN_VERSION) == &ncclProfiler_v5)
        library = rs_neighbour_open();
    const struct rs_nccl_profiler *theirs = find_table(library, version);
    if (theirs == &ncclProfiler_v5)
        theirs = library = NULL;
    if (version > NEWEST_NEIGHBOUR)
        return has_table(library, OLDEST_NEIGHBOUR, NEWEST_NEIGHBOUR) ? NULL : theirs;
    if (version < OWN_VERSION || (version > OWN_VERSION && !theirs))
        return theirs;
    if (!theirs) {
        theirs = find_table(library, version = OLDEST_NEIGHBOUR);
        if (!theirs && has_table(library, 1, OLDEST_NEIGHBOUR))
            return NULL;
    }
    rs_neighbour_set(theirs, version);
    return &ncclProfiler_v5;
}
