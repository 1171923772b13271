/* The entry point of the store module, which the preload opens only to write the file. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

struct rs_store_task {
    MPI_Comm comm;
    const char *spool; /* this rank's */
    const char *output, *job_folder;
    int64_t deadline_ns; /* by the monotonic clock */
    bool children;       /* of any rank */
    bool announce;
};

/* Collective. Writes the file and removes the spools. Where that is not safe or fails, it returns
 * false on all ranks, and has brought the spools to where one process can read them. */
bool rankscope_store_write(const struct rs_store_task *task);
