/* The entry point of the store module, which the preload opens only to write the file. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

struct rs_store_task {
    MPI_Comm comm;
    const char *spool; /* this rank's */
    const char *output, *job_folder;
    bool children; /* of any rank */
    bool announce;
};

/* Collective. Writes the file and removes the spools, or tells the user how to recover them. */
void rankscope_store_write(const struct rs_store_task *task);
