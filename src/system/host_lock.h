/* Locks for one host that leave no file, and end with their owner: names of abstract sockets. No
 * data passes through them, but for that of a watched job; see format/watch.h. Any thread. */
#pragma once

#include "system/descriptor.h"

#include <stdint.h>

/* Closing the descriptor gives the lock up. It is not open if the lock is taken. */
struct rs_descriptor rs_host_lock_take(const char *purpose, uint64_t key);

/* Lets others await the end of a lock. */
void rs_host_lock_listen(const struct rs_descriptor *host_lock);

/* Becomes readable when that lock is given up. It is not open if nobody shows one. */
struct rs_descriptor rs_host_lock_await(const char *purpose, uint64_t key);

/* Any user can take a name, or connect to one. */
bool rs_host_lock_is_of_own_user(int connection);

/* Makes a lock that listens readable for its owner. Its key is the hash of that text; NULL calls
 * nobody. */
void rs_host_lock_notify(const char *purpose, const char *key);
