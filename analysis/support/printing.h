/* Prints into memory. Any thread. */
#pragma once

#include "analysis/support/allocation.h"

#include <stdio.h>

/* It must not move until it has ended. */
struct rs_printing {
    FILE *out;
    char *text;
    size_t size;
};

static inline FILE *rs_printing_begin(struct rs_printing *printing) {
    return printing->out = rs_non_null(open_memstream(&printing->text, &printing->size));
}

/* The text, allocated. */
static inline char *rs_printing_end(struct rs_printing *printing) {
    rs_require(fclose(printing->out) == 0 ? RS_OK : RS_FAILED);
    return rs_non_null(printing->text);
}
