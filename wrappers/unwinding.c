#include "wrappers/unwinding.h"

#include "wrappers/messages.h"
#include "wrappers/open_calls.h"

#include <pthread.h>
#include <stdarg.h>

/* A stack of the program's own making may be gone by now, or be only set aside. */
static bool is_on_thread_stack(struct rs_caller *caller, void *const *frame) {
    pthread_attr_t attributes;
    if (!caller->stack_bytes && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &caller->stack, &caller->stack_bytes);
        pthread_attr_destroy(&attributes);
    }
    return (uintptr_t)frame - (uintptr_t)caller->stack < caller->stack_bytes;
}

/* A callback runs deeper in the stack. So may later code, but that overwrites the return
 * address. */
__attribute__((no_sanitize_address)) static bool was_left(const struct rs_open_call *call,
                                                          void *const *frame) {
    return frame >= call->frame || call->frame[1] != call->return_address;
}

static void resume_outer(struct rs_caller *caller) {
    const struct rs_outer_call *outer = &caller->outer[--caller->outer_count];
    caller->open = outer->open;
#define RESTORE(name) caller->current.name = outer->row.name;
    RS_OPEN_CALLS_COLUMNS(RESTORE)
    RESTORE(start)
}

static void forget_open_call(struct rs_caller *caller) {
    caller->open = (struct rs_open_call){0};
    caller->muted = false;
    caller->current.source = -1;
    caller->current.start = 0;
}

/* Without an error, a signal's handler has jumped out, and MPI goes on with what it had begun. */
static void take_back_numbers(struct rs_call *call, struct rs_receive *receive, int error) {
    struct rs_comm *comm = rs_comm_with_number(call->row.comm);
    bool was_refused = !rs_took_message(error);
    for (int rank = 0; call->row.event == RS_EVENT_SENT && was_refused && rank <= comm->peer_count;
         rank++)
        if (rs_comm_peer(comm, rank) == call->row.peer)
            rs_send_undo(call, comm, rank);
    if (call->row.event == RS_EVENT_COLLECTIVE)
        rs_collective_undo(call, comm, error);
    if (call->row.event == RS_EVENT_POSTED && was_refused)
        call->row.event = RS_EVENT_NONE;
    struct rs_requests_record row = rs_call_event(
        RS_OCCASION(call), error == MPI_SUCCESS ? RS_EVENT_FREED : RS_EVENT_RECEIVED, -1);
    if (was_refused)
        rs_receive_withdraw(call->caller, receive);
    else if (receive && rs_receive_complete(call->caller, receive, NULL, &row))
        rs_event_put(&row);
}

/* It ended with its error. Without one, its end is not known, and it gets no time. */
static void close_left_call(struct rs_caller *caller) {
    struct rs_call call = {rs_open_calls_call(caller), caller, false};
    bool has_failed = call.row.flags & RS_CALL_FAILED;
    call.row.flags |= RS_CALL_FAILED;
    call.row.duration = has_failed ? call.row.duration : 0;
    take_back_numbers(&call, caller->open.receive, has_failed ? caller->error : MPI_SUCCESS);
    caller->current.left = call.row.start + call.row.duration;
    forget_open_call(caller);
    rs_call_close(&call);
    if (caller->outer_count)
        resume_outer(caller);
}

/* Returns whether the stack can be asked. If not, no call counts as open any more. */
static bool can_tell(struct rs_caller *caller, void *const *frame) {
    if (is_on_thread_stack(caller, frame) && is_on_thread_stack(caller, caller->open.frame))
        return true;
    caller->outer_count = 0;
    caller->open = (struct rs_open_call){0};
    return false;
}

bool rs_unwinding_reenter(struct rs_caller *caller, int function, bool fortran,
                          void *const *frame) {
    while (caller->open.frame && can_tell(caller, frame) && was_left(&caller->open, frame))
        close_left_call(caller);
    if (!caller->open.frame)
        return true;
    /* Another tool's Fortran wrapper may pass the call on to its C twin. */
    if (caller->muted || (caller->open.fortran && !fortran && caller->current.function == function))
        return false;
    if (caller->outer_count < RS_OUTER_CALLS)
        caller->outer[caller->outer_count++] =
            (struct rs_outer_call){caller->open, rs_open_calls_call(caller)};
    else
        caller->outer_count = 0;
    caller->open = (struct rs_open_call){0};
    return true;
}

void rs_unwinding_return(struct rs_caller *caller, void *const *frame) {
    while (frame && caller->open.frame && caller->open.frame < frame && can_tell(caller, frame))
        close_left_call(caller);
    forget_open_call(caller);
    if (caller->outer_count)
        resume_outer(caller);
}

void rs_unwinding_finish(struct rs_caller *caller) {
    while (caller->open.frame && can_tell(caller, caller->open.frame))
        close_left_call(caller);
}

/* MPI passes nothing that would tell handlers apart, so each needs a function of its own. */
#define HANDLER_WRAPPERS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define COUNT(number) +1 // NOLINT(bugprone-macro-parentheses)
static MPI_Comm_errhandler_function *_Atomic handlers[HANDLER_WRAPPERS(COUNT)];

/* Open MPI adds the function's name, and NULL. */
#define DEFINE_HANDLER_WRAPPER(number) \
    static void handle_##number(MPI_Comm *comm, int *error, ...) { \
        va_list rest; \
        va_start(rest, error); \
        const char *name = va_arg(rest, const char *); \
        va_end(rest); \
        note_error(*error); \
        handlers[number](comm, error, name, NULL); \
    }

static void note_error(int error) {
    if (!rs_caller || !rs_caller->open.frame ||
        rs_caller->current.failed >= rs_caller->current.start)
        return;
    rs_caller->error = error;
    rs_caller->current.failed = rs_ticks();
}

HANDLER_WRAPPERS(DEFINE_HANDLER_WRAPPER)

MPI_Comm_errhandler_function *rs_unwinding_wrap_handler(MPI_Comm_errhandler_function *handler) {
#define LIST_HANDLER_WRAPPER(number) handle_##number,
    static MPI_Comm_errhandler_function *const handler_wrappers[] = {
        HANDLER_WRAPPERS(LIST_HANDLER_WRAPPER)};
    for (size_t i = 0; handler && i < RS_COUNT_OF(handler_wrappers); i++) {
        MPI_Comm_errhandler_function *taken = NULL;
        if (atomic_compare_exchange_strong(&handlers[i], &taken, handler) || taken == handler)
            return handler_wrappers[i];
    }
    return handler;
}
