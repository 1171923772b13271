/* Reads the stacks of CPython 3.10 to 3.14 from its memory, without its lock and without calling
 * into it. The sampler's thread, except where noted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RS_MOST_PYTHON_FRAMES = 160 };

/* The innermost comes first. */
struct rs_python_stack {
    size_t count;
    bool is_collecting; /* the garbage collector runs, on whichever thread */
    struct rs_python_frame {
        uintptr_t code, instruction;
        uintptr_t native; /* an address in the native frame that interprets it, or 0 */
    } frames[RS_MOST_PYTHON_FRAMES];
};

/* Offsets in its structs. */
struct rs_python_layout {
    int minor;
    size_t threads, next_thread, thread_id, native_chain, top_frame;
    size_t previous_chain, caller, code, instruction, entry_mark;
    size_t file, name, first_line, lines, instructions;
    size_t ascii_bytes, compact_bytes;
};
extern struct rs_python_layout rs_python_layout;

/* Any thread, before the sampler starts. Returns the version of a Python that cannot be read, or
 * NULL. */
const char *rs_python_find(void);

/* An address in the interpreter's own code, or 0 without one. */
uintptr_t rs_python_address(void);

/* The interpreter's state of that thread, or 0. `self` is its pthread_t, or 0. */
uintptr_t rs_python_thread(int id, uintptr_t self);

/* Safe in a signal handler, but for errno. `thread` may be 0. */
void rs_python_walk(uintptr_t thread, struct rs_python_stack *stack);
