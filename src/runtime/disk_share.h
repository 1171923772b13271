/* Keeps the job's spools to a small share of the room on their disk or under their quota, so that
 * the program can still write its own files. Each process assumes that the others' spools are as
 * large as its own. For whoever writes the spool, except where noted. */
#pragma once

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

struct rs_disk_users {
    const char *folder;       /* the job's on that disk */
    const char *tree_folder;  /* whose spools count for each rank too */
    int ranks, ranks_on_host; /* the second counts on a disk of the host's own */
    bool has_rank_spools;     /* beside those of the process trees */
};

/* A spool that gives its room back keeps at least this much. */
enum { RS_KEPT_SPOOL_BYTES = 256 << 10 };

/* Any thread. They must stay valid. */
void rs_disk_share_describe(const struct rs_disk_users *users);

/* For a new spool: lowers `cap_bytes` to its share. Fails if there is no room to begin. */
rs_status rs_disk_share_begin(int file, int64_t *cap_bytes);

enum rs_disk_action {
    RS_DISK_GO_ON,
    RS_DISK_STOP,     /* the spool must not grow */
    RS_DISK_GIVE_BACK /* the program is running short, and may need what the spool holds */
};

/* Before the spool reaches that size, and now and then while it does not grow. It asks the file
 * system only when that is due. */
enum rs_disk_action rs_disk_share_check(int file, int64_t spool_bytes);

/* Before the spool is closed: waits a while for a reservation to be given back. */
void rs_disk_share_end(void);
void rs_disk_share_after_fork(void);
