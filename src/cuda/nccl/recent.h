/* NCCL's latest operations, for `rankscope ctl` and for a hang outside a window. Those that take no
 * lock are called with that of operations.c held. */
#pragma once

#include "runtime/collectors.h"

#include <pthread.h>

/* False when out of memory. `name` must be a constant. */
bool rs_nccl_recent_add(const struct rs_nccl_record *row, const char *name);

/* The rest is for the control thread. */

void rs_nccl_recent_give(pthread_mutex_t *lock, rs_open_row_sink *sink);
void rs_nccl_recent_answer(struct rs_nccl_answer *answer);
void rs_nccl_recent_describe(int32_t membership, struct rs_answered_series *collectives);
