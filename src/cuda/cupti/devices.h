/* What we ask the driver: which GPU an ordinal means, and whether an address is on one. */
#pragma once

#include "system/descriptor.h"

#include <stdbool.h>
#include <stdint.h>

/* The process's number for the GPU, which is journaled on first use. Control thread only. */
int16_t rs_device_number(uint32_t ordinal);
void rs_device_forget_numbers(void);

/* These two are for any thread. Of the job's processes, one at a time gets the lock to a GPU for a
 * purpose; see system/host_lock.h. */
enum { RS_UUID_BYTES = 41 };
bool rs_device_uuid(uint32_t ordinal, char text[RS_UUID_BYTES]);
struct rs_descriptor rs_device_lock(const char *purpose, const char *uuid);

/* Any thread. Answers are remembered until the next rs_device_forget_addresses(). */
bool rs_device_owns_address(const void *address);
void rs_device_forget_addresses(void);
