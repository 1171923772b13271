/* Whether the file's ranks are those of the job. One thread. */
#pragma once

#include "store/read/reader.h"

struct rs_rank_doubts {
    bool has_merged_ranks; /* a child process seems to be a worker beside its rank */
    bool lacks_members;    /* of an NCCL communicator, beyond the ranks without data */
    bool are_in_order;     /* their numbers tell no more than the order of their starts */
};

struct rs_rank_doubts rs_find_rank_doubts(const struct rs_trace *trace);
