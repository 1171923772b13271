/* Makes symbols readable. Results are allocated. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A name that is not mangled C++ stays as it is. */
char *rs_symbol_demangle(const char *symbol);

/* A demangled function's name without its return type and parameters. */
char *rs_symbol_shorten(const char *name);

/* Both in turn. */
char *rs_symbol_brief(const char *symbol);

/* Such a name, nearer to `width` characters if it has more: first without its namespaces, then with
 * only the template arguments that say most about what it does. */
char *rs_symbol_abbreviate(const char *name, size_t width);

/* Whether a user could mean the symbol by that name: it may be demangled, and lack the parameters,
 * the template's arguments and the namespaces. */
bool rs_symbol_is_named(const char *symbol, const char *name);
