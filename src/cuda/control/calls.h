/* The CUDA calls that we trace: those that launch, copy, fill, synchronise, record an event or
 * allocate. One thread at a time may switch them; the rest is for the control thread. */
#pragma once

#include "cuda/cupti/library.h"

#include <stdbool.h>

/* Past the ids of any CUPTI so far; the run-time library may be newer than our headers. */
enum { RS_MOST_CALL_IDS = 2048 };

/* NULL for an unused id. Any thread. */
const char *rs_calls_driver_name(CUpti_CallbackId driver_call);

/* Whether it launches, copies or fills. Any thread. */
bool rs_calls_gives_work(CUpti_CallbackId driver_call);

/* While CUDA starts, and before any of the others. */
rs_status rs_calls_prepare(void);

/* Only the first of each counts: if a call's tracing is switched off while a thread is inside it,
 * CUPTI may never again report that thread's entries to it, which would then go around the launch
 * gate. */
rs_status rs_calls_trace(void);
bool rs_calls_are_traced(void); /* Any thread. */
void rs_calls_stop(void);

/* Makes a harmless call that CUPTI records; false if it could not, as before the first window. */
bool rs_calls_probe(void);

struct rs_call_name {
    int32_t number; /* of the function's name as a string, without CUPTI's version endings */
    enum rs_call_effect {
        RS_NO_EFFECT,
        RS_UNWANTED,
        RS_BEGINS_CAPTURE, /* these two are only counted */
        RS_ENDS_CAPTURE,
        RS_SYNCHRONISES, /* or records an event */
        RS_MAKES_MANAGED_MEMORY
    } effect;
};

struct rs_call_name rs_calls_name(const CUpti_ActivityAPI *call);
