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
};
typedef RS_VECTOR(struct rs_nccl_operation) rs_nccl_operations;

/* NULL when out of memory. */
struct rs_nccl_member *rs_nccl_join(uint64_t identity, int size, int place);
void rs_nccl_leave(struct rs_nccl_member *membership);

/* Operations with one `group` are launched together. */
void rs_nccl_call(struct rs_nccl_operation operation, uint64_t group, bool is_captured);

/* The membership's kernel has been launched. If that was into a graph, the caller gets its
 * operations. */
rs_nccl_operations rs_nccl_launched(struct rs_nccl_member *membership, uint32_t correlation);

/* A graph with one of those has been launched. */
void rs_nccl_replay(struct rs_nccl_operation operation, uint32_t correlation);

void rs_nccl_complain_of_memory(void);
