/* The life cycle of the process's one runtime. Loading the library only reads the environment; the
 * spool and the control thread appear when MPI or CUDA starts. Any thread may call these. */
#pragma once

#include "format/schema.h"
#include "system/options.h"

#include <stdatomic.h>

struct rs_rank_identity {
    int rank, size, local_rank, application;
};

/* Where a job's data goes. */
struct rs_destination {
    const char *output, *job;
    int64_t origin_ns; /* see job/process_tree.h */
};

/* NULL until CUDA has started. */
extern bool (*_Atomic rs_runtime_is_device_memory)(const void *address);

/* Readies the clock and the buffers, but starts no thread and makes no file. */
const struct rs_options *rs_runtime_prepare(void);

/* Before MPI_Init: where this process would have its job's data go. Valid until the process ends;
 * the output is "" when out of memory. */
struct rs_destination rs_runtime_propose(void);

/* Starts the runtime if CUDA has not, and files the spool under this rank of the job. From here on
 * MPI_Finalize, and not the process's exit, ends that spool. */
rs_status rs_runtime_start_rank(const struct rs_rank_identity *identity, struct rs_destination to);

/* Both start the runtime if MPI_Init has not. They return whether anything, or GPU work, can be
 * recorded. */
bool rs_runtime_start_without_rank(void);
bool rs_runtime_start_for_cuda(void);

/* Once the GPU's collector has registered. Any thread that calls MPI may call
 * `is_device_memory`. */
void rs_runtime_attach_cuda(bool (*is_device_memory)(const void *));

/* Notes in the file that something is missing, and tells the user unless another process has. */
void rs_runtime_problem(enum rs_gap_kind kind, int64_t since_ticks, const char *reason);

/* Spools what is left, until the deadline by the monotonic clock. Returns the rank's spool, or NULL
 * if it has none. */
const char *rs_runtime_finish_rank(int64_t deadline_ns);

/* The job's folder of spools, or NULL when out of memory. */
const char *rs_runtime_job_folder(void);

const char *rs_runtime_output(void);

/* This process's rank; -1 in a child of a rank, and after MPI_Finalize. */
enum { RS_WITHOUT_MPI = -2 };
int rs_runtime_mpi_rank(void);

/* After rs_runtime_finish_rank(): whether any other process under this rank has a spool. */
bool rs_runtime_has_children(void);

/* Prints a message, unless another process of the job has printed one on that topic. */
void rs_runtime_tell_once(const char *topic, const char *format, ...) RS_PRINTF(2);

/* Tells `rankscope run` that this process records, or says itself why not. */
void rs_runtime_release_observer(void);

/* Spools everything so far, since the job is about to be killed. */
void rs_runtime_flush(void);

/* The process is exiting. Safe in a signal handler, and in the child of a vfork. On a small
 * alternate stack it only closes the spool. */
void rs_runtime_exit(void);

/* The application is about to take CUPTI's buffer callbacks. */
void rs_runtime_yield_cupti(void);
