/* What the variables of PyTorch's launchers say about a worker. DeepSpeed, Lightning, Accelerate
 * and Ray set the same ones. One thread at a time; allocates nothing. */
#pragma once

#include "format/rank_claim.h"

struct rs_rank_variables rs_worker_variables(void);

struct rs_worker {
    int rank, size;
    bool is_on_only_node;
    uint64_t rendezvous; /* equal in all workers of a launch, and perhaps of a later one */
};

/* False in a process that torchrun did not start, nor any of its ancestors. */
bool rs_torchrun_worker(struct rs_worker *worker);
