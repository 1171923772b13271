/* Makes symbols readable. Results are allocated, and NULL when out of memory. Any thread. */
#pragma once

/* A name that is not mangled C++ stays as it is. */
char *rs_demangle(const char *symbol);

/* A demangled function's name without its return type and parameters. */
char *rs_drop_signature(const char *name);

/* Both in turn, for a function of C, C++ or Fortran in a symbol table. It is valid UTF-8. */
char *rs_function_of_symbol(const char *symbol);

/* In place. */
void rs_drop_template_arguments(char *name);
