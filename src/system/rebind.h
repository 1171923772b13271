/* Changes which function a name leads to, for the calls that the loader's order of
 * search keeps from a preload. Call from one thread, while no other uses those functions. */
#pragma once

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

/* For each function that the library defines, `wrap` returns it or a stand-in. All later look-ups
 * then find the stand-in, however they are made, and so do the calls that are already bound. */
void rs_rebind_definitions(void *library, void *(*wrap)(const char *name, void *function));

/* Sends the library's calls of other libraries' functions to what `find` returns, unless that is
 * NULL. */
void rs_rebind_imports(void *library, void *(*find)(const char *name));
