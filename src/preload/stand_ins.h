/* A hooked function needs one of ours to stand for it. These macros make many, numbered in octal.
 */
#pragma once

#include "system/libraries.h"

#include <stdatomic.h>
#include <stddef.h>

#define RS_EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define RS_SIXTY_FOUR(X, n) \
    RS_EIGHT(X, n##0) \
    RS_EIGHT(X, n##1) \
    RS_EIGHT(X, n##2) \
    RS_EIGHT(X, n##3) RS_EIGHT(X, n##4) RS_EIGHT(X, n##5) RS_EIGHT(X, n##6) RS_EIGHT(X, n##7)
#define RS_ONE_MORE(number) +1 // NOLINT(bugprone-macro-parentheses)

/* Exports a function for the programs that are linked to its library. It calls what `wrap` hands
 * out, or returns `missing`. The file defines PARAMETERS and ARGUMENTS. */
#define RS_EXPORT_STAND_IN(name, wrap, missing) \
    __attribute__((visibility("default"))) int name(PARAMETERS); \
    int name(PARAMETERS) { \
        void *found = rs_library_next_for(__builtin_return_address(0), __func__); \
        int (*next)(PARAMETERS) = found ? wrap(__func__, found) : NULL; \
        return next ? next(ARGUMENTS) : (missing); \
    }

/* Returns the number of the function's stand-in, and takes a free one if need be. -1 if there is
 * none, or if the function is a stand-in itself. Any thread. */
static inline int rs_stand_in_for(void *function, void *const *stand_ins, void *_Atomic *functions,
                                  size_t count) {
    for (size_t i = 0; i < count && function != stand_ins[i]; i++) {
        void *taken = NULL;
        if (atomic_compare_exchange_strong(&functions[i], &taken, function) || taken == function)
            return (int)i;
    }
    return -1;
}
