/* Turns other tools' traces into spools, from which the job's own writer makes the file. One
 * thread, which starts others. */
#pragma once

#include "analysis/import/inputs.h"

#include <stdint.h>

struct rs_imported_spools {
    /* All ranks in order, and then their children. */
    RS_VECTOR(struct rs_imported_spool {
        char *path;     /* NULL for a rank without data */
        int32_t parent; /* -1 for a rank */
    })
    all;
    char job[16]; /* an id, which is the same whenever these traces are imported */
};

/* `folder` is empty, and the caller removes it. Free the spools after a failure too. */
rs_status rs_import(const struct rs_inputs *inputs, const char *folder,
                    struct rs_imported_spools *spools);
void rs_imported_spools_free(struct rs_imported_spools *spools);
