/* Takes a thread's registers and a copy of its stack, without a privilege and without disturbing
 * any of its calls. The sampler's thread, except where noted.
 *
 * A blocked thread is read through /proc, and gets no signal. A running one gets a signal from a
 * timer of its own CPU time, which Linux delivers only on the way back to the program's code. */
#pragma once

#include "host/python.h"
#include "system/descriptor.h"

#include <stdatomic.h>

enum { RS_REGISTERS = 33, RS_MOST_STACK_BYTES = 256 << 10, RS_QUEUED_CAPTURES = 6 };

#if defined(__x86_64__)
enum { RS_FRAME_POINTER = 6, RS_STACK_POINTER = 7, RS_PROGRAM_COUNTER = 16 };
#else
enum { RS_FRAME_POINTER = 29, RS_STACK_POINTER = 31, RS_PROGRAM_COUNTER = 32 };
#endif

struct rs_capture {
    int64_t ticks, weight_ns;
    /* By DWARF's numbers; all 0 if only Python's stack is known. */
    uintptr_t registers[RS_REGISTERS];
    bool is_blocked;        /* then only the stack pointer and the program counter are known */
    int64_t first_argument; /* of the system call that it is in or has just left; or -1 */
    struct rs_python_stack python;
    uintptr_t stack_start;
    size_t stack_bytes;
    unsigned char stack[RS_MOST_STACK_BYTES];
};

/* It is never freed, since a signal may be on its way. */
struct rs_sampled_thread {
    int id;
    _Atomic uintptr_t self, python_state; /* each may be 0 */
    _Atomic size_t wanted_bytes;          /* of its stack */
    _Atomic int64_t handler_ns;           /* spent in our handler so far */
    _Atomic uint64_t filled, emptied;     /* counts for the ring below, which the handler fills */
    struct rs_capture running[RS_QUEUED_CAPTURES];
    uintptr_t root; /* see unwind.h */

    /* For its own use. */
    struct rs_descriptor call_file;
    bool has_timer;
    int timer;
    _Atomic int64_t period_ns, cpu_ns;
};

/* Any thread, once ours has been started. Returns whether signals are safe on this system. */
bool rs_capture_prepare(void);

/* The period is in CPU time, and is at most 3 s. */
void rs_capture_set_period(struct rs_sampled_thread *thread, int64_t period_ns);
void rs_capture_close(struct rs_sampled_thread *thread);

enum rs_thread_state { RS_THREAD_GONE, RS_THREAD_RUNNABLE, RS_THREAD_BLOCKED, RS_THREAD_UNKNOWN };

/* Fills `capture` but for its weight, unless the thread is gone or the signals see to it. Its ticks
 * are 0 then. */
enum rs_thread_state rs_capture_look(struct rs_sampled_thread *thread, struct rs_capture *capture);

/* Or -1 if it is gone. */
int64_t rs_thread_cpu_ns(int id);
