/* Three sources describe one of NCCL's calls, on the thread that makes it. Its NVTX range has the
 * operation; NCCL's profiler interface has the communicator, and brackets the launch; and CUPTI's
 * callbacks name the kernel. Any thread. */
#pragma once

#include "cuda/cupti/library.h"

/* A range in NCCL's domain begins. Without a payload, all three are 0. */
void rs_nccl_note_range(uint64_t schema, const void *payload, size_t size);

/* Takes any of CUPTI's callbacks. */
void rs_nccl_note_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
