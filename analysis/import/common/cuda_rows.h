/* What the sources of CUPTI's records have in common. One thread. */
#pragma once

#include "analysis/import/common/job.h"
#include "analysis/import/common/nccl_names.h"

/* Some rows take their time and thread from a call, which may come anywhere in the source. */
struct rs_cuda_rows {
    struct rs_imported_process *process;
    RS_VECTOR(struct rs_held_row) nccl;
    RS_VECTOR(struct rs_synchronizations_record) event_records;
    struct rs_map nccl_numbers, event_numbers; /* by correlation */
    bool has_all_to_alls, has_messages;        /* by other events; the two run the same kernel */
};

/* Sets its function. Leaves out those that the recorder would, and then returns false. */
bool rs_import_cuda_call(struct rs_imported_process *process, const char *name,
                         struct rs_cuda_calls_record call);

/* What a source knows of the operation in an NCCL kernel. Only `kind` need be set. */
struct rs_nccl_facts {
    const struct rs_nccl_kind *kind;
    int64_t bytes;
    uint64_t group; /* 0 if unknown */
    int32_t group_size;
    bool has_peer;
    int32_t peer, rank; /* in the world */
};

/* Without `facts`, goes by the kernel's name. */
void rs_import_kernel(struct rs_cuda_rows *rows, const char *name, struct rs_kernels_record kernel,
                      const struct rs_nccl_facts *facts);

/* The call with that correlation has put the event into the stream. */
void rs_import_event_record(struct rs_cuda_rows *rows, uint32_t correlation, uint32_t context,
                            uint32_t stream, uint32_t event);

/* A kind in /copies, from CUPTI's letters for it, such as HtoD. */
const char *rs_copy_kind(const char *letters);

void rs_cuda_rows_end(struct rs_cuda_rows *rows);
