#include "cuda/nccl/neighbour.h"

#include "base/text.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static struct {
    const struct rs_nccl_profiler *profiler;
    int version;
    int events; /* the plug-in keeps a pointer to it */
} neighbour;

/* Allocated, or NULL. As in NCCL, the first line counts, and spaces are part of names and values.
 */
static char *read_setting(const char *path) {
    static const char start[] = "NCCL_PROFILER_PLUGIN=";
    FILE *file = path ? fopen(path, "re") : NULL;
    char *line = NULL, *value = NULL;
    for (size_t size = 0; file && !value && getline(&line, &size, file) > 0;)
        if (strncmp(line, start, strlen(start)) == 0)
            value = strndup(line + strlen(start), strcspn(line + strlen(start), "\r\n"));
    free(line);
    if (file)
        fclose(file);
    return value;
}

static char *find_setting(void) {
    const char *chosen = getenv("NCCL_CONF_FILE"), *home = getenv("HOME");
    char *usual = home ? rs_text_format("%s/.nccl.conf", home) : NULL;
    char *value = read_setting(chosen && *chosen ? chosen : usual);
    free(usual);
    return value ? value : read_setting("/etc/nccl.conf");
}

/* `setting` is a file's name, or what follows the prefix in one; or NULL. */
static void *open_plugin(const char *prefix, const char *setting, int flags) {
    bool is_set = setting && *setting;
    void *library = is_set ? dlopen(setting, flags) : NULL;
    char *name =
        library ? NULL
                : rs_text_format("%s%s%s.so", prefix, is_set ? "-" : "", is_set ? setting : "");
    library = name ? dlopen(name, flags) : library;
    free(name);
    return library;
}

void *rs_neighbour_open(void) {
    static void *library; /* it is never closed */
    char *setting = library ? NULL : find_setting();
    if (!library && !(setting && strcasecmp(setting, "none") == 0)) {
        library = setting && strcasecmp(setting, "STATIC_PLUGIN") == 0
                      ? dlopen(NULL, RTLD_NOW)
                      : open_plugin("libnccl-profiler", setting, RTLD_NOW);
        if (!library) /* NCCL then looks in the network's plug-in */
            library = open_plugin("libnccl-net", getenv("NCCL_NET_PLUGIN"), RTLD_NOW | RTLD_NOLOAD);
    }
    free(setting);
    return library;
}

void rs_neighbour_set(const struct rs_nccl_profiler *profiler, int version) {
    neighbour.profiler = profiler;
    neighbour.version = version;
}

bool rs_neighbour_join(void **context, uint64_t identity, const char *name, int nodes, int size,
                       int place, void *logger) {
    const struct rs_nccl_profiler *profiler = neighbour.profiler;
    int *events = &neighbour.events;
    return profiler &&
           (neighbour.version == 4
                ? profiler->join_version_4(context, events, name, identity, nodes, size, place,
                                           logger)
                : profiler->join(context, identity, events, name, nodes, size, place, logger)) == 0;
}

int rs_neighbour_events(void) {
    return neighbour.profiler ? __atomic_load_n(&neighbour.events, __ATOMIC_RELAXED) : 0;
}

/* NCCL tells of a call whenever one of the events below it is wanted. */
static bool would_get(uint64_t type) {
    enum { OF_GROUPS = 1 | RS_NCCL_GROUP | RS_NCCL_LAUNCH, OF_COPY_ENGINES = 7 << 12 };
    int events = rs_neighbour_events() & ~RS_NCCL_PROXY_CONTROL;
    switch (type) {
    case RS_NCCL_GROUP:
        return events;
    case RS_NCCL_COLLECTIVE:
        return events & ~(OF_GROUPS | RS_NCCL_MESSAGE | RS_NCCL_PLANNED_MESSAGE);
    case RS_NCCL_MESSAGE:
        return events &
               ~(OF_GROUPS | RS_NCCL_COLLECTIVE | RS_NCCL_PLANNED_COLLECTIVE | OF_COPY_ENGINES);
    case RS_NCCL_LAUNCH:
        return events & RS_NCCL_LAUNCH;
    default:
        return true;
    }
}

/* In version 4 the type is one byte, and planned work has its group as its parent. */
static void begin_version_4(void *context, void **handle, const struct rs_nccl_event *event) {
    struct rs_nccl_event old = *event;
    *(uint8_t *)&old = (uint8_t)event->type;
    old.parent = event->type == RS_NCCL_PLANNED_COLLECTIVE ? event->planned_collective.group
                 : event->type == RS_NCCL_PLANNED_MESSAGE  ? event->planned_message.group
                                                           : event->parent;
    neighbour.profiler->begin_event(context, handle, &old);
}

void rs_neighbour_begin_event(void *context, void **handle, struct rs_nccl_event *event) {
    if (neighbour.version > 4 && would_get(event->type))
        neighbour.profiler->begin_event(context, handle, event);
    else if (neighbour.version == 4 && (event->type & RS_NCCL_VERSION_4_EVENTS))
        begin_version_4(context, handle, event);
}

void rs_neighbour_end_event(void *handle) {
    if (neighbour.profiler)
        neighbour.profiler->end_event(handle);
}

void rs_neighbour_change_event(void *handle, int state, void *arguments) {
    if (neighbour.profiler)
        neighbour.profiler->change_event(handle, state, arguments);
}

void rs_neighbour_leave(void *context) {
    if (context)
        neighbour.profiler->leave(context);
}
