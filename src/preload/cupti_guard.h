/* CUPTI has one client, unless all use its newer functions. rankscope stands in for the functions
 * with which a program becomes a client, and makes way where it must, so that the program's
 * profiler works and neither is handed the other's buffers. Any thread. */
#pragma once

#include <stdbool.h>

/* While CUDA starts. From now on, every way to that library's functions leads through ours. If
 * `release_subscription` returns true, a program that only subscribes does not end the recording.
 * It is NULL if we use the newer functions. Returns false if the program is a client already, and
 * cannot stay one beside us. */
bool rs_cupti_guard_start(void *cupti, bool (*release_subscription)(void));

bool rs_cupti_guard_wants(const char *name);

/* What to hand out in place of CUPTI's function of a wanted name. */
void *rs_cupti_guard_wrap(const char *name, void *function);
