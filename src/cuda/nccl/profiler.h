/* NCCL's interface to a profiler plug-in, for which it installs no header. Version 5 came
 * with 2.28. Versions 6 and 7 only add kinds of event, and fields at their ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum rs_nccl_event_type {
    /* Of the work that is planned, and of the proxy thread. These are all that version 4 has. */
    RS_NCCL_PLANNED_COLLECTIVE = 1 << 1,
    RS_NCCL_PLANNED_MESSAGE = 1 << 2,
    RS_NCCL_PROXY_CONTROL = 1 << 5,
    RS_NCCL_VERSION_4_EVENTS = (1 << 8) - 1,
    /* Of the calls. */
    RS_NCCL_GROUP = 1 << 8,
    RS_NCCL_COLLECTIVE = 1 << 9,
    RS_NCCL_MESSAGE = 1 << 10,
    RS_NCCL_LAUNCH = 1 << 11,
    RS_NCCL_CALL_EVENTS = RS_NCCL_GROUP | RS_NCCL_COLLECTIVE | RS_NCCL_MESSAGE | RS_NCCL_LAUNCH
};

struct rs_nccl_event {
    uint64_t type;
    void *parent;
    int place;
    union {
        struct {
            const char *function;
            size_t count;
            const char *type_name;
            int root;
            void *stream;
            bool is_captured;
        } collective;
        struct {
            const char *function;
            size_t count;
            const char *type_name;
            void *stream;
            bool is_captured;
        } message;
        struct {
            uint64_t as_in_version_4[10];
            void *group;
        } planned_collective;
        struct {
            uint64_t as_in_version_4[5];
            void *group;
        } planned_message;
    };
};

/* Each function returns 0 for success. */
struct rs_nccl_profiler {
    const char *name;
    union {
        int (*join)(void **context, uint64_t identity, int *events, const char *name, int nodes,
                    int size, int place, void *logger);
        int (*join_version_4)(void **context, int *events, const char *name, uint64_t identity,
                              int nodes, int size, int place, void *logger);
    };
    int (*begin_event)(void *context, void **handle, struct rs_nccl_event *event);
    int (*end_event)(void *handle);
    int (*change_event)(void *handle, int state, void *arguments);
    int (*leave)(void *context);
};
