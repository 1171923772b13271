/* Turns CUPTI's records into ours and journals them. For the control thread only. */
#pragma once

#include "cuda/activity/buffers.h"

/* Adds the records that were left out because their times were missing or reversed. */
rs_status rs_decode_buffer(const struct rs_activity_buffer *buffer, int64_t *invalid);

/* So far, in windows or not. */
int64_t rs_decode_kernel_count(void);

/* Whether a call so far has allocated managed memory. */
bool rs_decode_saw_managed_memory(void);

/* Whether, by the calls so far, there has been a moment without any capture of a graph since this
 * was first asked. */
bool rs_decode_captures_have_ended(void);
