/* Three sources describe one of NCCL's calls, on the thread that makes it. Its NVTX range has the
 * operation; NCCL's profiler interface has the communicator, and brackets the launch; and CUPTI's
 * callbacks name the kernel. Any thread. */
#pragma once

#include "cuda/cupti/library.h"
#include "cuda/nccl/operations.h"
#include "cuda/nccl/profiler.h"

/* A range in NCCL's domain begins. Without a payload, all three are 0. */
void rs_nccl_note_range(uint64_t schema, const void *payload, size_t size);

/* Takes any of CUPTI's callbacks. */
void rs_nccl_note_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);

/* From the profiler. The membership is NULL if the communicator is not followed. */
struct rs_nccl_member *rs_nccl_calls_join(uint64_t identity, int size, int place);
void rs_nccl_calls_note_event(struct rs_nccl_member *membership, const struct rs_nccl_event *event);
void rs_nccl_calls_end_launch(void);

/* Without CUPTI: whether the cuLaunchKernelEx that this thread is about to make is NCCL's. */
bool rs_nccl_calls_claim_launch(void);
