/* How much more memory this process may take. Any thread. */
#pragma once

#include <stdint.h>

struct rs_free_memory {
    int64_t shared_bytes; /* what the host and the cgroups have left, for all their processes */
    int64_t own_bytes;    /* of address space, under this process's own limits */
};

/* Each is INT64_MAX where no limit is known. */
struct rs_free_memory rs_memory_free(void);

/* What counts against RLIMIT_DATA so far. */
int64_t rs_memory_data_bytes(void);
