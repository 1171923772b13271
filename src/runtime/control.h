/* The control thread, which does everything that may block: spooling, heartbeats, draining the
 * collectors, timing windows, taking commands, and stopping after a failure. It never calls MPI,
 * and takes no signals. Any thread may call these. */
#pragma once

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

/* What the control thread needs of the runtime. These run on it, too. */
struct rs_control_hooks {
    /* Journals who the process is, for the spool that may follow a rank's. */
    void (*introduce)(void);
    rs_status (*create_spool)(void);
    rs_status (*secure_spool)(void);        /* before it is closed */
    void (*on_failure)(const char *reason); /* the recording has stopped */
};

enum rs_request {
    RS_REQUEST_BEAT = 1,        /* spool what is complete, and write a heartbeat */
    RS_REQUEST_FLUSH = 2,       /* the same for everything, since the process may be about to die */
    RS_REQUEST_EXIT = 4,        /* the same, after stopping the collectors for the exit */
    RS_REQUEST_YIELD_CUPTI = 8, /* the same, because the application wants CUPTI */
    RS_REQUEST_END_SPOOL = 16,  /* flush, and close the spool; later GPU work gets another */
    RS_REQUEST_END = 32         /* stop the collectors, close the spool, and end the thread */
};

/* Without a spool, the thread makes one when GPU work arrives. */
rs_status rs_control_start(const struct rs_control_hooks *hooks, bool has_spool);

/* False after a failure, and once a spool has ended with no collector that may need another. */
bool rs_control_is_running(void);

/* These two are safe in a signal handler. */
void rs_control_wake(void);

/* Returns whether it was done in time; with no time, it only asks. */
bool rs_control_request(unsigned requests, int64_t timeout_ns);

void rs_control_after_fork(void);
