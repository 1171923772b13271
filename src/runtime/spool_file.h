/* This process's spool file. Whoever starts the runtime creates and moves it; from then on only the
 * control thread writes to it. */
#pragma once

#include "format/heartbeat.h"

/* Creates `entry`; if `data` is not NULL, as a link to that file. See disk_share.h for its cap. */
rs_status rs_spool_create(const char *entry, const char *data, int64_t most_bytes);

rs_status rs_spool_move(const char *from, const char *to);

/* Makes the entry anew, as a copy of the open file. */
rs_status rs_spool_restore(const char *entry);

/* Writes the journal and the threads' full chunks, or with `all` every record so far. After a
 * failure, only a heartbeat may follow. */
rs_status rs_spool_drain(bool all);

/* Fills in the serial number, the progress and the checksum. */
rs_status rs_spool_beat(struct rs_heartbeat *beat);

/* Lets other hosts see what has been written, which an NFS client otherwise holds back. */
void rs_spool_sync(void);

void rs_spool_close(void);

/* In a forked child: lets go of the parent's file. */
void rs_spool_after_fork(void);
