/* Keeps NVTX ranges until they end, and then records them on the host's clock. Any thread.
 * Names and domains are string numbers. A range whose name is -1 is counted as dropped. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* False if ranges cannot be recorded. */
bool rs_range_prepare(void);

void rs_range_mark(int32_t domain, int32_t name);

/* Both return the range's depth in its domain, or a negative number, as NVTX does. */
int rs_range_push(int32_t domain, int32_t name);
int rs_range_pop(int32_t domain);

uint64_t rs_range_start(int32_t domain, int32_t name);
void rs_range_end(uint64_t id);
