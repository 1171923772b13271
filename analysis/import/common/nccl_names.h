/* What PyTorch and NCCL's kernels call an operation and a type. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct rs_nccl_kind {
    const char *function; /* as in /nccl */
    int8_t event;
    bool is_synchronising, is_rooted;
    bool has_one_size; /* in all members */
    bool is_pairwise;  /* it need not involve the whole communicator */
};

/* Of a name such as _all_gather_base, nccl:send 0->1 or ncclDevKernel_AllReduce_Sum_f32. */
const struct rs_nccl_kind *rs_nccl_kind_of(const char *name);

/* Of a name such as BFloat16; 0 if it is unknown. */
int rs_torch_type_bytes(const char *name);

/* As in /nccl, from the sizes of PyTorch's tensors; -1 if they do not tell. */
int64_t rs_operation_bytes(const struct rs_nccl_kind *kind, int64_t input_bytes,
                           int64_t output_bytes, int64_t members);
