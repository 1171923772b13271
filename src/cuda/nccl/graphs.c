#include "cuda/nccl/graphs.h"

#include "base/map.h"
#include "base/numbers.h"

#include <pthread.h>

/* From a handle to its operations. */
static struct {
    pthread_mutex_t lock;
    struct rs_map nodes, instances;
} graphs = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local struct {
    bool is_begun;
    rs_nccl_operations operations;
} instance_in_making;

/* These two are called with the lock held. */
static const rs_nccl_operations *find(const struct rs_map *map, const void *handle) {
    static const rs_nccl_operations none;
    const struct rs_map_slot *slot = handle ? rs_map_find(map, (uintptr_t)handle) : NULL;
    return slot ? slot->value.pointer : &none;
}

static void forget(struct rs_map *map, const void *handle) {
    struct rs_map_slot *slot = handle ? rs_map_find(map, (uintptr_t)handle) : NULL;
    if (!slot)
        return;
    rs_vector_free((rs_nccl_operations *)slot->value.pointer);
    free(slot->value.pointer);
    rs_map_remove(map, slot);
}

/* Takes over the operations; without any, the handle is forgotten. */
static void set(struct rs_map *map, const void *handle, rs_nccl_operations operations) {
    bool is_wanted = handle && operations.count;
    rs_nccl_operations *kept = is_wanted ? malloc(sizeof *kept) : NULL;
    pthread_mutex_lock(&graphs.lock);
    forget(map, handle);
    struct rs_map_slot *slot = kept ? rs_map_insert(map, (uintptr_t)handle) : NULL;
    if (slot) {
        *kept = operations;
        slot->value.pointer = kept;
    }
    pthread_mutex_unlock(&graphs.lock);
    if (slot)
        return;
    if (is_wanted)
        rs_nccl_complain_of_memory();
    free(kept);
    rs_vector_free(&operations);
}

void rs_graphs_keep(CUgraphNode node, rs_nccl_operations operations) {
    set(&graphs.nodes, node, operations);
}

void rs_graphs_forget_node(CUgraphNode node) {
    set(&graphs.nodes, node, (rs_nccl_operations){0});
}

void rs_graphs_forget_instance(CUgraphExec instance) {
    set(&graphs.instances, instance, (rs_nccl_operations){0});
}

void rs_graphs_copy_node(CUgraphNode original, CUgraphNode copy) {
    rs_nccl_operations copies = {0};
    rs_nccl_operations *to = instance_in_making.is_begun ? &instance_in_making.operations : &copies;
    uint64_t id = 0;
    if (instance_in_making.is_begun)
        rs_cuda.cuptiGetGraphNodeId(copy, &id);
    pthread_mutex_lock(&graphs.lock);
    const rs_nccl_operations *operations = find(&graphs.nodes, original);
    RS_VECTOR_EACH (operation, operations) {
        if (rs_vector_push(to, *operation) == RS_OK)
            to->items[to->count - 1].row.graph_node = (int64_t)id;
        else
            rs_nccl_complain_of_memory();
    }
    pthread_mutex_unlock(&graphs.lock);
    rs_graphs_keep(copy, copies);
}

void rs_graphs_begin_instance(void) {
    instance_in_making.is_begun = true;
}

static int by_call_time(const struct rs_nccl_operation *a, const struct rs_nccl_operation *b) {
    return RS_COMPARE(a->row.start, b->row.start);
}

/* All members have captured a communicator's operations in the same order. */
void rs_graphs_end_instance(CUgraphExec instance) {
    rs_vector_sort(&instance_in_making.operations, by_call_time);
    set(&graphs.instances, instance, instance_in_making.operations);
    instance_in_making.operations = (rs_nccl_operations){0};
    instance_in_making.is_begun = false;
}

void rs_graphs_launched(CUgraphExec instance, uint32_t correlation) {
    pthread_mutex_lock(&graphs.lock);
    const rs_nccl_operations *operations = find(&graphs.instances, instance);
    RS_VECTOR_EACH (operation, operations)
        rs_nccl_replay(*operation, correlation);
    pthread_mutex_unlock(&graphs.lock);
}

bool rs_graphs_have_operations(CUgraphExec instance) {
    pthread_mutex_lock(&graphs.lock);
    bool has_some = find(&graphs.instances, instance)->count;
    pthread_mutex_unlock(&graphs.lock);
    return has_some;
}
