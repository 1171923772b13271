/* Once a thread has instantiated a graph, CUPTI 13 leaks 32 bytes at each of its later launches,
 * whatever is traced, and even with all tracing off. That is gigabytes an hour. So graphs are
 * instantiated on a thread that ends right afterwards. */
#pragma once

#include "preload/driver_hook.h"

/* Any thread. */
rs_driver_runner rs_instantiate_elsewhere;
