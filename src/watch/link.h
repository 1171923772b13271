/* A rank's connection to the watcher of its node, which the first rank there starts. Nothing here
 * waits for the watcher. For the control thread. */
#pragma once

#include "format/watch.h"

/* Fills in the rank. A process that is no rank of MPI's or NCCL's sends nothing. */
void rs_link_send(struct rs_reading reading);

/* Prints and journals what the judge has said. */
void rs_link_take_notices(void);

void rs_link_close(void);
void rs_link_after_fork(void);
