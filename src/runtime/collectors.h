/* A collector gathers one kind of record. Its library's start-up code registers it: for the
 * preload, that is prepare_once() in runtime.c. It writes its rows through buffer.h or journal.h,
 * and asks state.h whether to. The runtime calls it back through the functions below, each of which
 * may be NULL. */
#pragma once

#include "format/commands.h"
#include "format/schema.h"
#include "format/watch.h"

/* The list. Where a heartbeat has too little room for all open rows, the earlier ones come
 * first. */
enum rs_collector_id {
    RS_COLLECTOR_MPI,
    RS_COLLECTOR_GPU,
    RS_COLLECTOR_NCCL,
    RS_COLLECTOR_NVTX,
    RS_COLLECTOR_WINDOWS,
    RS_COLLECTOR_STACKS,
    RS_COLLECTOR_CPU_USE,
    RS_COLLECTOR_SUMS,
    RS_COLLECTOR_COUNT
};

/* The job goes on without the collector, wants CUPTI for itself, or is ending. */
enum rs_stop { RS_STOP_EARLY, RS_STOP_FOR_PROGRAM, RS_STOP_FOR_EXIT };

#define RS_CUPTI_TAKEN "the program uses CUPTI itself (--no-gpu leaves it to the program)"

/* `type` is a table, or another type of record. False once there is no more room. */
typedef bool rs_open_row_sink(unsigned type, const void *record, size_t size);

struct rs_collector {
    /* These run on the control thread, with no lock of ours held. */

    /* Four times a second and for each request: takes readings that are due, or asks a vendor's
     * library for its complete records; with `forced`, for all. At the end, `stop` comes instead.
     */
    void (*flush)(bool forced);
    /* Journals a bounded amount, and returns whether more waits. */
    bool (*drain)(void);
    /* It may come more than once. Later drains deliver what is left. */
    void (*stop)(enum rs_stop why);
    /* For a new spool after MPI_Finalize: whatever it has defined must be defined again. Only a
     * collector that has this keeps the control thread alive then. */
    void (*restart)(void);
    /* Gives the rows that have begun but not ended, so that a kill does not lose them. */
    void (*give_open_rows)(rs_open_row_sink *sink);
    /* Fills in its part of the answer to `rankscope ctl`. */
    void (*answer)(struct rs_answer *answer);
    /* The clock of its records, where that is not the host's; 0 if it cannot be read. */
    int64_t (*read_gpu_clock)(void);

    /* On the thread that makes a window's edge, one at a time: before the window opens, or after it
     * has closed. It may hear the same twice, and must not wait without end. */
    void (*follow_window)(bool is_open);

    /* In a forked child. Unless this returns true, the collector leaves the list. */
    bool (*after_fork)(void);

    /* On any thread, and without waiting: that thread has called MPI, CUDA or NVTX. */
    void (*note_thread)(int id);

    /* On the control thread, in a watched job: adds its totals. */
    void (*add_sums)(struct rs_raw_reading *to);

    /* On any thread, and without waiting: whether that is inside one of the calls that it records.
     */
    bool (*is_in_call)(void);
};

/* Any thread. The collector must stay valid. */
void rs_collector_register(enum rs_collector_id id, const struct rs_collector *collector);

/* One without functions if none has registered. */
const struct rs_collector *rs_collector_at(enum rs_collector_id id);

/* Goes through the collectors that have that function. */
#define RS_EACH_COLLECTOR(collector, function) \
    for (enum rs_collector_id id_ = 0; id_ < RS_COLLECTOR_COUNT; id_++) \
        for (const struct rs_collector *(collector) = rs_collector_at(id_); \
             (collector) && (collector)->function; (collector) = NULL)

void rs_collectors_after_fork(void);
void rs_collectors_note_thread(int id);
