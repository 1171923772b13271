/* Where each CUDA event was recorded. CUPTI gives the stream in one record and the time in that of
 * the call, and this joins the two into a row. Control thread only. */
#pragma once

#include "cuda/cupti/library.h"

/* The layout of 12.0 is a prefix of every later one. */
void rs_events_note_stream(const CUpti_ActivityCudaEvent *event);
void rs_events_note_call(const CUpti_ActivityAPI *call);
