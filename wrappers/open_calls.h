/* What the control thread sees of the threads that call MPI, while they go on. The caller holds the
 * lock of their list. */
#pragma once

#include "runtime/collectors.h"
#include "wrappers/caller.h"

/* A thread's latest call, which it may also ask for itself. The start is 0 if that has returned, or
 * gave way to another meanwhile. */
struct rs_mpi_record rs_open_calls_call(const struct rs_caller *caller);

/* For the heartbeat: one thread's open polls and its current call. Needs its lock for polls. */
void rs_open_calls_give_rows(struct rs_caller *caller, rs_open_row_sink *sink);

/* For `rankscope ctl`: of the thread in that list that has lately spent most time in MPI. */
void rs_open_calls_answer(const struct rs_caller *callers, struct rs_answer *answer);

/* With the call that is under way. */
struct rs_spending rs_open_calls_spending(const struct rs_caller *caller);

const char *rs_function_name(int function);
