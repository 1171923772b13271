/* Finds libraries that the process has already loaded, RTLD_LOCAL ones too, so that rankscope
 * never brings in a second copy. Any thread may call these; they take the loader's lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The function that a wrapper of this name hides, or NULL. */
void *rs_library_next(const char *name);

/* The same, for a function of which the process may hold several copies: the one that the code at
 * `caller` would have been given. */
void *rs_library_next_for(const void *caller, const char *name);

/* A dlopen handle of the library whose definition of the symbol the application uses, or NULL. */
void *rs_library_with(const char *symbol);

/* The same for the library that holds this address. */
void *rs_library_at(const void *address);

bool rs_library_is_loaded(const char *name);

/* The allocated path of `relative`, taken from the calling library's or program's folder; NULL on
 * failure. */
char *rs_library_neighbour(const char *relative);

/* The C library's setenv. Bash exports its own, which must not run before bash's main. */
void rs_library_setenv(const char *name, const char *value, bool replace);

/* A function pointer, or any other pointer, that dlsym is to fill. */
struct rs_symbol {
    const char *name;
    void *pointer;
};

/* Fills what the library has. Returns the first name that it lacks, or NULL. */
const char *rs_library_bind(void *library, const struct rs_symbol *symbols, size_t count);
