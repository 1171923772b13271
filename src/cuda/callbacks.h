/* Routes CUPTI's callbacks, which come on the application's threads: launches to the gate and the
 * counters, waits to their notes, and some to NCCL's collector. */
#pragma once

#include "system/options.h"

/* While CUDA starts, before tracing does. */
void rs_callbacks_start(const struct rs_options *options);

/* For the control thread: services the counter sessions, and intercepts launches from the first
 * sample on. */
void rs_callbacks_service(bool close_sessions);

/* For the control thread, whenever it has decoded all that CUPTI has returned. */
void rs_callbacks_check_captures(void);

/* For the control thread. The first tries to make the gate see all, while everything is traced. */
void rs_callbacks_catch_up(void);
void rs_callbacks_stop(void);
