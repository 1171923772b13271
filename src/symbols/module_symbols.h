/* Finds the function, file and line of an address in a program or library. They may also come from
 * its debug file, by a build id or a debug link, but never from a server. One thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RS_MOST_INLINED = 8 };

/* The function that holds the address, and then those that were inlined there. */
struct rs_code_places {
    size_t count;
    struct rs_code_place {
        char *function, *file; /* the second may be NULL */
        int32_t line;
    } each[RS_MOST_INLINED];
};

/* NULL if the file is gone, or is another build; see format/build_id.h. */
struct rs_module_symbols *rs_module_symbols_open(const char *path, const char *build_id);
void rs_module_symbols_close(struct rs_module_symbols *symbols);

/* There is none without a symbol. Lines and inlined functions take much longer. */
struct rs_code_places rs_module_symbols_find(struct rs_module_symbols *symbols, int64_t address,
                                             bool wants_lines);

/* The same for a sampled frame, whose function starts at `function`. `symbols` may be NULL. There
 * is at least one, unless memory is short. */
struct rs_code_places rs_name_frame(struct rs_module_symbols *symbols, const char *path,
                                    int64_t address, int64_t function, bool wants_lines);

void rs_code_places_free(struct rs_code_places *places);

/* Whether the path is that of a language's runtime library, or of rankscope's. */
bool rs_is_runtime_library(const char *path);
