/* CUPTI's callbacks on the application's threads. A process has only one subscriber, so we become
 * it only when an option, a command or NCCL needs that. */
#pragma once

#include "system/options.h"

/* While CUDA starts, before tracing does. A process's first subscription crashes threads that are
 * calling CUDA at that moment, so the first of these makes one and ends it. */
void rs_callbacks_prepare(void);
void rs_callbacks_start(const struct rs_options *options);

/* Any thread: from now on, those in nccl_plugin.h go there. */
void rs_callbacks_follow_nccl(void);

/* For the control thread: tends the sessions, and watches launches from the first sample on. */
void rs_callbacks_service(bool close_sessions);

/* For the control thread, whenever it has decoded all that CUPTI has returned. */
void rs_callbacks_check_captures(void);

/* For the control thread. The first tries to make the gate see all, while everything is traced. */
void rs_callbacks_catch_up(void);
void rs_callbacks_stop(void);
