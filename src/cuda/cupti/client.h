/* rankscope as CUPTI's client. It can leave CUPTI while the recording of MPI goes on, so this has a
 * phase of its own. A process has only one subscriber, and we become it only when an option, a
 * command or NCCL needs that. Any thread, except where noted. */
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

/* While CUDA starts, before tracing does. A process's first subscription crashes threads that are
 * calling CUDA at that moment, so this makes one and ends it. */
void rs_client_prepare(CUpti_CallbackFunc handler);

rs_status rs_client_subscribe(void);
bool rs_client_has_subscribed(void);
rs_status rs_client_enable(CUpti_CallbackDomain domain, CUpti_CallbackId id);

/* The same for use inside a callback, which must not wait: switch between these two. */
bool rs_client_try_lock(void);
rs_status rs_client_switch(bool on, CUpti_CallbackDomain domain, CUpti_CallbackId id);
void rs_client_unlock(void);

/* While leaving, so that the application's own client can subscribe. */
void rs_client_unsubscribe(void);
