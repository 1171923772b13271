/* Builds the process's heartbeat: its clocks, its use of the CPU, and the rows that are still open.
 * For the control thread, except where noted. */
#pragma once

#include "format/commands.h"
#include "format/heartbeat.h"

/* Any thread. */
void rs_heartbeat_describe(int tree_root, int world_size);

/* For a new spool: journals the first clock readings. */
void rs_heartbeat_start(void);

/* Reads the clocks, and journals the readings. */
void rs_heartbeat_read_clocks(void);

/* Call it before the drain that precedes the heartbeat, so that no row falls between the two. */
void rs_heartbeat_gather(void);

void rs_heartbeat_answer(struct rs_answer *answer);

/* `failure` is NULL unless the life is RS_LIFE_FAILED. */
rs_status rs_heartbeat_write(enum rs_life life, const char *failure);
