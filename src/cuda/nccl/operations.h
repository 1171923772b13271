/* Numbers NCCL's operations, and holds each from its call until its kernel is launched. Any thread,
 * but one at a time for a membership, as NCCL demands too. */
#pragma once

#include "base/vector.h"
#include "format/schema.h"

/* This process's part in a communicator. It is never freed, since a graph may outlive it. */
struct rs_nccl_member;

struct rs_nccl_operation {
    struct rs_nccl_member *membership;
    struct rs_nccl_record row; /* its peer is a place in the communicator */
    const char *name;
};
typedef RS_VECTOR(struct rs_nccl_operation) rs_nccl_operations;

/* NULL when out of memory. `context` is CUDA's. */
struct rs_nccl_member *rs_nccl_join(uint64_t identity, int size, int place, const void *context);
void rs_nccl_leave(struct rs_nccl_member *membership);
bool rs_nccl_has_members(void); /* or has had */

/* Operations with one `group` are launched together. */
void rs_nccl_call(struct rs_nccl_operation operation, uint64_t group, bool is_captured);

/* For a launch that NCCL has not announced. The second returns the one membership with operations
 * of that group on that context, or NULL. A thread that only launches has the group 0. */
bool rs_nccl_awaits_launch(void);
struct rs_nccl_member *rs_nccl_find_launching(uint64_t group, const void *context);

/* The membership's kernel has been launched. If that was into a graph, the caller gets its
 * operations. */
rs_nccl_operations rs_nccl_launched(struct rs_nccl_member *membership, uint32_t correlation);

/* A graph with one of those has been launched. */
void rs_nccl_replay(struct rs_nccl_operation operation, uint32_t correlation);

void rs_nccl_complain_of_memory(void);
