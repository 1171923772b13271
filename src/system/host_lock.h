/* Locks for one host that leave no file, and end with their owner: names of abstract sockets. No
 * data ever passes through them. Any thread. */
#pragma once

#include "system/descriptor.h"

#include <stdint.h>

/* Closing the descriptor gives the claim up. It is not open if the claim is taken. */
struct rs_descriptor rs_claim(const char *purpose, uint64_t key);

/* Lets others await the end of a claim. */
void rs_claim_show(const struct rs_descriptor *claim);

/* Becomes readable when that claim is given up. It is not open if nobody shows one. */
struct rs_descriptor rs_claim_await(const char *purpose, uint64_t key);

/* Makes a shown claim readable for its owner. Its key is the hash of that text; NULL calls nobody.
 */
void rs_claim_call(const char *purpose, const char *key);
