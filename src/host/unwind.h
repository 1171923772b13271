/* Turns a copy of a native stack into its frames, with libunwind and the modules' own unwind
 * tables. The sampler's thread, except where noted. */
#pragma once

#include "host/capture.h"
#include "host/modules.h"

enum { RS_MOST_NATIVE_FRAMES = 256 };

/* The innermost comes first. */
struct rs_native_stack {
    size_t count;
    size_t needed_bytes; /* of the copy; more than it has if that cut the stack short */
    struct rs_native_frame {
        const struct rs_module *module; /* NULL for generated code */
        uintptr_t address;              /* inside the instruction */
        uintptr_t function;             /* its start, or 0 */
        uintptr_t stack_pointer;
    } frames[RS_MOST_NATIVE_FRAMES];
};

/* Any thread, before the sampler starts. Without the library, a stack has one frame. */
bool rs_unwind_open(void);

/* `root` is kept for each thread, and is 0 at first. */
void rs_unwind(const struct rs_capture *capture, uintptr_t *root, struct rs_native_stack *stack);
