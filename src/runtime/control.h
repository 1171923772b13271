/* The control thread, which does everything that may block: spooling, heartbeats, emptying the GPU
 * source, timing windows, taking commands, and stopping after a failure. It never calls MPI, and
 * takes no signals. Any thread may call these. */
#pragma once

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

#define RS_CUPTI_TAKEN "the program uses CUPTI itself (--no-gpu leaves it to the program)"

/* Why the GPU source stops: the job goes on without it, wants CUPTI for itself, or is ending. */
enum rs_stop { RS_STOP_EARLY, RS_STOP_FOR_PROGRAM, RS_STOP_FOR_EXIT };

/* These run on the control thread, with no lock of ours held. */
struct rs_source {
    /* Asks for what is complete; with `forced`, for everything. */
    void (*flush)(bool forced);
    /* Journals a bounded amount, and returns whether more waits. */
    bool (*poll)(void);
    /* Later polls deliver what is left. */
    void (*stop)(enum rs_stop why);
    /* For a new spool: whatever it has defined must be defined again. */
    void (*restart)(void);
    int64_t (*read_clock)(void); /* 0 if it cannot */
};

/* What the control thread needs of the runtime. These run on it, too. */
struct rs_control_hooks {
    /* Journals who the process is, for the spool that may follow a rank's. */
    void (*introduce)(void);
    rs_status (*create_spool)(void);
    rs_status (*secure_spool)(void); /* before it is closed */
    /* The recording has ended early: for that reason, or with NULL by command. */
    void (*on_stop)(const char *reason);
};

enum rs_request {
    RS_REQUEST_BEAT = 1,        /* spool what is complete, and write a heartbeat */
    RS_REQUEST_FLUSH = 2,       /* the same for everything, since the process may be about to die */
    RS_REQUEST_EXIT = 4,        /* the same, after stopping the GPU source for the exit */
    RS_REQUEST_YIELD_CUPTI = 8, /* the same, because the application wants CUPTI */
    RS_REQUEST_END_SPOOL = 16,  /* flush, and close the spool; later GPU work gets another */
    RS_REQUEST_END = 32         /* stop the source, close the spool, and end the thread */
};

/* Without a spool, the thread makes one when GPU work arrives. */
rs_status rs_control_start(const struct rs_control_hooks *hooks, bool has_spool);

/* False after a failure, and once a spool has ended with no GPU source to wait for. */
bool rs_control_is_running(void);

void rs_control_attach(const struct rs_source *source);

/* These two are safe in a signal handler. */
void rs_control_wake(void);

/* Returns whether it was done in time; with no time, it only asks. */
bool rs_control_request(unsigned requests, int64_t timeout_ns);

void rs_control_after_fork(void);
