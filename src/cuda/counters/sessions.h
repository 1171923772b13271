/* A GPU's counters serve one instrument of one process at a time. A session is this process's hold
 * on them. A launch opens it, since only that shows which context is in use; the control thread
 * empties and closes it. */
#pragma once

#include "cuda/cupti/library.h"
#include "format/commands.h"

struct rs_counter_session {
    CUcontext context;
    int ordinal;
    int16_t gpu; /* its number in the spool; -1 until the control thread has come by */
    void *state; /* the instrument's */
};

/* One thread at a time calls these for a session, and all but `drain` with the launch gate shut. A
 * sampler is one with `drain`; it is opened and closed while its context is idle. */
struct rs_instrument {
    const char *product; /* in words, as "PC samples" */
    rs_status (*open)(struct rs_counter_session *session);
    /* May be NULL. After the last, it keeps nothing back, since it may be impossible to close. */
    rs_status (*drain)(struct rs_counter_session *session, bool is_last);
    void (*close)(struct rs_counter_session *session); /* after a failure of either, too */
};

/* The first two are NULL in a build with headers older than they are. */
extern const struct rs_instrument *const rs_counters, *const rs_pm_sampling, *const rs_pc_sampling;

/* What the options, the window and the commands ask for now, or NULL. Any thread. */
const struct rs_instrument *rs_counter_sessions_wanted(void);

/* Before a launch, on its thread and outside the gate. Opens the context's session if that is due,
 * and returns it unless it is refused. It need not be open. */
struct rs_counter_session *rs_counter_sessions_before_launch(CUcontext context);

/* With the gate shut: whether it is still open; and ends it, for rs_failure()'s reason. */
bool rs_counter_session_is_open(const struct rs_counter_session *session);
void rs_counter_session_fail(struct rs_counter_session *session);

/* On the thread that is about to destroy the context. */
void rs_counter_sessions_forget(CUcontext context);

/* For the control thread. Empties the sessions, and closes those that are not wanted, or all.
 * Returns whether any is still open. */
bool rs_counter_sessions_service(bool close_all);

/* The same once the client is leaving, also for one that a launch is just opening. */
void rs_counter_sessions_end(void);

/* Any thread: a launch has gone around the gate, so none can safely be opened or closed again. */
void rs_counter_sessions_freeze(void);

/* In a forked child, which would else keep the locks for as long as it lives. */
void rs_counter_sessions_after_fork(void);

/* Whether one is open that is no longer wanted. */
bool rs_counter_sessions_are_overdue(void);

/* Any thread: tells the user that the instrument is not at work, for rs_failure()'s reason. */
void rs_counter_sessions_warn(const struct rs_instrument *instrument);

void rs_counter_sessions_answer(struct rs_answer *answer);
