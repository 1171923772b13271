/* Stands between the CUDA runtime, or any other user of the driver, and the driver's functions that
 * instantiate a graph. They are linked to those, or find them through dlsym and cuGetProcAddress.
 * Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each function that is hooked takes at most five integers or pointers. */
typedef int rs_driver_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

struct rs_driver_call {
    rs_driver_function *function;
    uintptr_t arguments[5];
    bool has_parameters; /* its third is a CUDA_GRAPH_INSTANTIATE_PARAMS */
};

static inline int rs_driver_call_make(const struct rs_driver_call *call) {
    const uintptr_t *with = call->arguments;
    return call->function(with[0], with[1], with[2], with[3], with[4]);
}

/* From now on, `runner` makes those calls. */
typedef int rs_instantiation_runner(const struct rs_driver_call *call);
void rs_driver_hook_take_instantiations(rs_instantiation_runner *runner);

bool rs_driver_hook_wants(const char *name);

/* What to hand out in place of the driver's function of a wanted name. */
void *rs_driver_hook_wrap(const char *name, void *function);
