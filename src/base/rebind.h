/* Changes which function a name or an address leads to, for the calls that the loader's order of
 * search keeps from a preload. Call from one thread, while no other uses those functions. */
#pragma once

#include "base/status.h"

#include <stdbool.h>

/* Whether this library is preloaded, rather than loaded later or as another's dependency. */
bool rs_rebind_is_preloaded(void);

/* Gives this library's functions precedence over those of the same names in the libraries that were
 * preloaded before it, as if it had come first. Only the names that `is_wanted` count. */
void rs_rebind_take_lead(bool (*is_wanted)(const char *name));

/* The function that has lost its place to ours in that way, or NULL. Any thread. */
void *rs_rebind_displaced(const char *name);

/* Sends the calls that the other loaded libraries make by that name to `function`. */
void rs_rebind_calls(const char *name, void *function);

/* A jump that has been written over the start of a function. A zeroed one is not in place. */
struct rs_detour {
    unsigned char *function;
    unsigned char original[16];
};

/* Sends every call of `function` to `replacement`, however its address was found. Does nothing
 * where the system forbids that. To call the function, remove the detour first. */
void rs_detour_place(struct rs_detour *detour, void *function, void *replacement);
void rs_detour_remove(struct rs_detour *detour);
