/* Calls that begin while another of the thread has not returned. Either MPI has called back into
 * the program, or an exception or a longjmp has left that call, which then still needs its row.
 * Nothing tells of the leaving, so the stack is asked at the next call. For the thread itself. */
#pragma once

#include "wrappers/abi/library.h"
#include "wrappers/caller.h"

/* `frame` is the new wrapper's. Returns false if its call is not the program's own. */
bool rs_unwinding_reenter(struct rs_caller *caller, int function, bool fortran, void *const *frame);

/* The call in that frame has returned, inside another. NULL is for one that was never entered. */
void rs_unwinding_return(struct rs_caller *caller, void *const *frame);

/* The thread is ending. */
void rs_unwinding_finish(struct rs_caller *caller);

/* A handler that calls the program's. It notes the error first, since that may never return. */
MPI_Comm_errhandler_function *rs_unwinding_wrap_handler(MPI_Comm_errhandler_function *handler);
