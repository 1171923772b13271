/* The programs and libraries in the process. They are found through /proc, because the loader's own
 * list needs a lock that a forked child would inherit. The sampler's thread. */
#pragma once

#include "format/build_id.h"

struct rs_module {
    uintptr_t start, end; /* of all its mappings */
    uintptr_t bias;       /* from an address in the file to one in memory */
    uintptr_t unwind_table;
    char *path;
    char build_id[RS_BUILD_ID_TEXT];
    uint64_t key; /* changes if another is loaded in its place */

    /* For its own use. */
    bool has_code;
    uint64_t inode, header_hash;
    int64_t checked_ns;
};

/* Before each stack. Returns whether any module has gone, so that what is known of addresses must
 * be forgotten. Modules stay valid until the next call. */
bool rs_modules_refresh(void);

/* Or NULL. */
const struct rs_module *rs_module_at(uintptr_t address);

void rs_modules_after_fork(void);
