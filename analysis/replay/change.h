/* What a replay changes, and the time that this gives one point. One thread. */
#pragma once

#include "analysis/replay/remedies.h"

/* A zeroed one changes nothing. */
struct rs_change {
    const struct rs_remedies *remedies;
    const uint32_t *fixes; /* by own rank, of enum rs_fix; or NULL */
    const double *scales;  /* by string number: its factor on the chosen ranks; or NULL */
    /* By GPU, or NULL: the share of its ranks that stay on it; 0 if each gets a GPU of its own. */
    const double *crowding;
    bool ideal_network; /* a message or a collective is done as soon as all partners have come */
};

/* Those of one replay, which must have the same remedies or none. */
struct rs_changes {
    const struct rs_change *each;
    size_t count;
    const struct rs_remedies *remedies;
    bool reach_gpus; /* by a scale, by crowding, or among a rank's GPUs */
};

struct rs_changes rs_changes_of(const struct rs_change *each, size_t count);

/* No replayed time lies beyond this. Its negative stands for none. */
#define RS_LATEST_TIME (INT64_C(1) << 62)

enum { RS_MOST_CHANGES = 8 };

/* The latest of some points, as measured and under each change. */
struct rs_latest {
    int64_t was_ns, *now_ns;
};

/* What a point waits for. */
struct rs_awaited {
    struct rs_latest base;         /* the node before it, or its own start */
    struct rs_latest sources;      /* of its edges */
    unsigned kinds;                /* of those */
    const struct rs_node *running; /* another rank's kernel that had the GPU meanwhile, or NULL */
    size_t own;                    /* the number of its rank among this process's */
};

/* Whether the node's rank has its GPU to itself after the change. */
bool rs_change_ends_turns(const struct rs_graph *graph, const struct rs_change *change,
                          const struct rs_node *node);

/* Replaces the base's times with the point's. */
void rs_change_times(const struct rs_graph *graph, const struct rs_changes *changes, uint32_t point,
                     const struct rs_awaited *awaited);
