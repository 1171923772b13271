/* Loads the store module, which brings HDF5, and has it write the file. For MPI_Finalize only. */
#pragma once

#include "store/module.h"
#include "wrappers/abi/library.h"

/* Whether this rank can take part in a collective write. */
bool rs_writing_prepare(const struct rs_store_task *task);

enum rs_writing_outcome {
    RS_WRITING_DONE,
    RS_WRITING_DECLINED, /* it was not safe, failed, or ran out of time; the spools are there */
    RS_WRITING_HUNG      /* it is still inside MPI, which must not be called again */
};

/* Collective. Returns soon after the task's deadline at the latest. */
enum rs_writing_outcome rs_writing_run(const struct rs_store_task *task);
