/* Which ranks do the same job. A family is the ranks that run much the same code, and so can be
 * compared. Its roles differ by their place in a pipeline or a grid. Every process has all of this.
 * One thread. */
#pragma once

#include "analysis/graph/graph.h"

struct rs_family {
    const int32_t *ranks; /* in order */
    size_t size;
    bool has_gpu, is_master;
    bool is_served;    /* its ranks are a master's workers */
    bool is_on_demand; /* and each gets a task whenever it asks */
    bool is_sweep;     /* a grid in which each rank but one gets its input from a neighbour */
    int32_t stages;    /* of its pipelines, or 0 */
};

struct rs_rank_role {
    int32_t family, first_rank, size;
    int32_t stage;      /* from 0, or -1 */
    int32_t neighbours; /* in a grid, or -1 */
};

struct rs_roles {
    RS_VECTOR(struct rs_family) families; /* in the order of their first ranks */
    RS_VECTOR(struct rs_rank_role) all;   /* by family, and then by stage or neighbours */
    /* By rank; -1 for one that is not compared, or that has no stage before it. */
    int32_t *family_of, *role_of, *upstream;
    int32_t *members; /* holds the families' ranks */
    size_t largest;   /* of the families, a master's aside */
};

/* Collective, and in this order. A pipeline is known by how it fills, which it must do from the
 * start of each rank's `steady` time on. */
void rs_find_families(const struct rs_graph *graph, struct rs_roles *roles);
void rs_find_roles(const struct rs_graph *graph, struct rs_roles *roles);
void rs_roles_free(struct rs_roles *roles);

/* Whether its ranks can be compared stretch by stretch. */
static inline bool rs_is_comparable(const struct rs_family *family) {
    return family->size > 1 && !family->is_on_demand && !family->is_master;
}

/* NULL for a rank that is not compared. */
static inline const struct rs_family *rs_family_of(const struct rs_roles *roles, int32_t rank) {
    return roles->family_of[rank] < 0 ? NULL : &roles->families.items[roles->family_of[rank]];
}

/* How often a rank's most frequent activity of that kind comes. */
static inline int64_t rs_highest_count(const struct rs_graph *graph, const struct rs_own_rank *own,
                                       enum rs_node_kind kind) {
    int64_t most = 0;
    RS_EACH_ACTIVITY (activity, graph, own)
        most = RS_MAX(most, activity->kind == kind ? activity->count : 0);
    return most;
}
