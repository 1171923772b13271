/* Makes the rows of /synchronizations. A note or a record tells what a call waited for, and the
 * call's own record tells when; they come in either order. Control thread only. */
#pragma once

#include "cuda/cupti/library.h"

/* Before each buffer, and when there is none. Returns how many rows were lost since the last call.
 */
int64_t rs_synchronizations_take_notes(void);

/* When all buffers have been read: forgets the halves whose other half can no longer come. */
void rs_synchronizations_forget_strays(void);

/* For every call; one that waits or records an event has a row. Returns whether the MPI library has
 * made it. */
bool rs_synchronizations_add_call(const CUpti_ActivityAPI *call, bool has_row);

/* CUPTI's own records. The layouts of 12.0 are a prefix of every later one. */
void rs_synchronizations_add_wait(const CUpti_ActivitySynchronization *wait);
void rs_synchronizations_add_event(const CUpti_ActivityCudaEvent *event);
