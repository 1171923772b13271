/* rankscope as CUPTI's client. It can leave CUPTI while the recording of MPI goes on, so this has a
 * phase of its own. Before CUPTI 13.3, a process has only one subscriber. Any thread, except where
 * noted. */
#pragma once

#include "cuda/cupti/library.h"

#include <stdatomic.h>

enum rs_client_phase {
    RS_CLIENT_ABSENT,
    RS_CLIENT_ATTACHED,
    RS_CLIENT_LEAVING, /* no tracing, sampler or callback is switched on any more */
    RS_CLIENT_GONE     /* any call would attach a CUPTI that the application has finalised */
};

/* Only cuda/collector.c changes it, and only forwards. */
extern _Atomic enum rs_client_phase rs_client_phase;

/* While CUDA starts. So must the first subscription be, which crashes threads that are calling CUDA
 * at that moment. */
void rs_client_prepare(CUpti_CallbackFunc handler);

rs_status rs_client_subscribe(void);
/* For a use that can do without. The second unsubscribes and returns true, unless there has been a
 * call of rs_client_subscribe(). */
rs_status rs_client_subscribe_for_now(void);
bool rs_client_release(void);

bool rs_client_has_subscribed(void);
rs_status rs_client_enable(CUpti_CallbackDomain domain, CUpti_CallbackId id);

/* The same for use inside a callback, which must not wait: switch between these two. */
bool rs_client_try_lock(void);
rs_status rs_client_switch(bool on, CUpti_CallbackDomain domain, CUpti_CallbackId id);
void rs_client_unlock(void);

/* While leaving, so that the application's own client can subscribe. */
void rs_client_unsubscribe(void);
