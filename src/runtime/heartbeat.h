/* Builds the process's heartbeat: its clocks, its use of the CPU, and the rows that are still open.
 * For the control thread, except where noted. */
#pragma once

#include "format/commands.h"
#include "format/heartbeat.h"

/* False once there is no more room. */
typedef bool rs_open_row_sink(enum rs_table_id table, const void *record, size_t size);

/* A part of the profiler that holds rows until they end. Its functions run on the control thread.
 */
struct rs_witness {
    void (*give_open_rows)(rs_open_row_sink *sink);
    void (*stop)(void);                       /* when the recording ends early; may be NULL */
    void (*answer)(struct rs_answer *answer); /* fills in its part; may be NULL */
};

enum rs_witness_place {
    RS_WITNESS_MPI,
    RS_WITNESS_GPU,
    RS_WITNESS_NCCL,
    RS_WITNESS_NVTX,
    RS_WITNESS_WINDOWS,
    RS_WITNESS_PLACES
};

/* Any thread. */
void rs_heartbeat_watch(enum rs_witness_place place, const struct rs_witness *witness);
void rs_heartbeat_describe(int tree_root, int world_size);

/* For a new spool: journals the first clock readings. `read_gpu_clock` may be NULL. */
void rs_heartbeat_start(int64_t (*read_gpu_clock)(void));

/* Reads the clocks, and journals the readings. */
void rs_heartbeat_read_clocks(int64_t (*read_gpu_clock)(void));

/* Call it before the drain that precedes the heartbeat, so that no row falls between the two. */
void rs_heartbeat_gather(void);

void rs_heartbeat_answer(struct rs_answer *answer);
void rs_heartbeat_stop_witnesses(void);

/* `failure` is NULL unless the life is RS_LIFE_FAILED. */
rs_status rs_heartbeat_write(enum rs_life life, const char *failure);

void rs_heartbeat_after_fork(void);
