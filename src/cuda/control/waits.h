/* Finds out what each synchronisation waits for, where events are recorded, and which of those
 * calls and of the copies are MPI's own.
 *
 * CUPTI has records for the first two. But with either kind on, it looks at every CUDA call, also
 * at each cudaGetDevice, and that triples the cost of a trace. So callbacks take notes instead, and
 * the records serve only while another tool has the subscription. */
#pragma once

#include "base/vector.h"
#include "cuda/cupti/library.h"

#include <stdatomic.h>

enum rs_wait_kind {
    RS_WAIT_UNKNOWN,
    RS_WAIT_FOR_EVENT,
    RS_WAIT_STREAM_ON_EVENT,
    RS_WAIT_FOR_STREAM,
    RS_WAIT_FOR_CONTEXT,
    RS_WAIT_EVENT_RECORD,
    RS_WAIT_INSIDE_MPI /* has nothing but the correlation, and is noted before its call runs */
};

struct rs_wait_note {
    uint32_t correlation, context, stream, event;
    enum rs_wait_kind kind;
    int64_t start_ns, end_ns; /* of a query, whose call has no record; else 0 */
};

typedef RS_VECTOR(struct rs_wait_note) rs_wait_notes;

/* While CUDA starts, with the size of all of CUPTI's buffers. */
void rs_waits_start(int64_t buffer_bytes);

/* How many may wait for the records of their calls. Further ones are lost. */
size_t rs_waits_most_notes(void);

/* Any thread, for each of CUPTI's callbacks of the driver. */
void rs_waits_note_call(CUpti_CallbackId id, const CUpti_CallbackData *data);

/* Any thread. Gives up the subscription, unless more than the waits depends on it. */
bool rs_waits_release_subscription(void);

/* The rest is for the control thread. */

/* Puts the notes since the last call in place of those given. Returns how many were lost. */
int64_t rs_waits_take(rs_wait_notes *notes);

void rs_waits_stop(void);

/* Whether a note has been lost for want of memory, and not to the limit. */
extern atomic_bool rs_waits_lack_memory;
