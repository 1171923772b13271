#include "system/timed_call.h"

#include <errno.h>
#include <fpu_control.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct call {
    rs_status (*work)(void *);
    sem_t done;
    atomic_bool is_claimed; /* by the work's end or by the caller's leaving, whichever is first */
    rs_status status;
    char failure[RS_MESSAGE_BYTES];
    max_align_t argument[];
};

static atomic_int overdue_calls;

/* A new thread inherits these modes, and with them the program's traps. HDF5 1.14.3 runs into the
 * one for invalid arithmetic. <fenv.h> would need libm. */
struct float_modes {
    fpu_control_t control;
    unsigned sse;
};
static const struct float_modes default_modes = {_FPU_DEFAULT, 0x1f80};

static struct float_modes exchange_float_modes(struct float_modes modes) {
    struct float_modes previous = {0};
    _FPU_GETCW(previous.control);
    _FPU_SETCW(modes.control);
#if defined(__x86_64__)
    previous.sse = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(modes.sse);
#endif
    return previous;
}

int rs_thread_start(pthread_t *thread, size_t stack_bytes, void *(*run)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_bytes)
        pthread_attr_setstacksize(&attributes, stack_bytes);
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    struct float_modes modes = exchange_float_modes(default_modes);
    int error = pthread_create(thread, &attributes, run, argument);
    exchange_float_modes(modes);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error;
}

static void *run(void *memory) {
    struct call *call = memory;
    call->status = call->work(call->argument);
    if (call->status != RS_OK)
        snprintf(call->failure, sizeof call->failure, "%s", rs_failure());
    if (atomic_exchange(&call->is_claimed, true))
        overdue_calls--; /* the caller may still be looking at `call`, so it stays */
    else
        sem_post(&call->done);
    return NULL;
}

bool rs_semaphore_await(sem_t *semaphore, int64_t deadline_ns) {
    struct timespec deadline = rs_timespec_of(deadline_ns);
    while (sem_clockwait(semaphore, CLOCK_MONOTONIC, &deadline) != 0)
        if (errno != EINTR)
            return false;
    return true;
}

bool rs_timed_call_is_overdue(void) {
    return overdue_calls > 0;
}

rs_status rs_timed_call(rs_status (*work)(void *), void *argument, size_t size,
                        int64_t timeout_ns) {
    static const char stall[] = "the disk does not answer";
    if (rs_timed_call_is_overdue())
        return rs_fail(stall);
    struct call *call = calloc(1, sizeof *call + size);
    pthread_t thread;
    if (call) {
        call->work = work;
        sem_init(&call->done, 0, 0);
        memcpy(call->argument, argument, size);
    }
    if (!call || rs_thread_start(&thread, 0, run, call) != 0) {
        free(call);
        return work(argument);
    }
    if (!rs_semaphore_await(&call->done, rs_clock_ns(CLOCK_MONOTONIC) + timeout_ns) &&
        !atomic_exchange(&call->is_claimed, true)) {
        overdue_calls++;
        pthread_detach(thread);
        return rs_fail(stall);
    }
    pthread_join(thread, NULL);
    memcpy(argument, call->argument, size);
    rs_status status = call->status == RS_OK ? RS_OK : rs_fail("%s", call->failure);
    free(call);
    return status;
}
