/* Stands between the CUDA runtime, or any other user of the driver, and the driver's functions that
 * instantiate a graph; in a watched job, also those that launch or wait. The users are linked to
 * those, or find them through dlsym and cuGetProcAddress. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each function that is hooked takes at most eleven integers or pointers. */
enum { RS_DRIVER_ARGUMENTS = 11 };
#define RS_DRIVER_PARAMETERS \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, \
        uintptr_t h, uintptr_t i, uintptr_t j, uintptr_t k
typedef int rs_driver_function(RS_DRIVER_PARAMETERS);

enum rs_driver_role {
    RS_DRIVER_OTHER,
    RS_DRIVER_LOOKUP,
    RS_DRIVER_INSTANTIATION,
    RS_DRIVER_INSTANTIATION_WITH_PARAMETERS, /* its third is a CUDA_GRAPH_INSTANTIATE_PARAMS */
    /* The rest are the work of a watched job. */
    RS_DRIVER_LAUNCH,
    RS_DRIVER_LAUNCH_EX,
    RS_DRIVER_GRAPH_LAUNCH,
    RS_DRIVER_STREAM_WAIT,
    RS_DRIVER_BLOCKING /* a synchronisation or a copy */
};

struct rs_driver_call {
    rs_driver_function *function;
    const uintptr_t *arguments;
    enum rs_driver_role role;
    bool is_per_thread; /* it takes no stream to mean the thread's own */
};

static inline int rs_driver_call_make(const struct rs_driver_call *call) {
    const uintptr_t *with = call->arguments;
    return call->function(with[0], with[1], with[2], with[3], with[4], with[5], with[6], with[7],
                          with[8], with[9], with[10]);
}

/* From now on, `runner` makes those calls. The second is for while CUDA starts, and returns false
 * without the preload, since the runtime has then found its functions already. */
typedef int rs_driver_runner(const struct rs_driver_call *call);
void rs_driver_hook_take_instantiations(rs_driver_runner *runner);
bool rs_driver_hook_take_work(void *driver, rs_driver_runner *runner);

bool rs_driver_hook_wants(const char *name);

/* What to hand out in place of the driver's function of that name. */
void *rs_driver_hook_wrap(const char *name, void *function);
