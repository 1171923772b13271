#include "preload/driver_hook.h"

#include "base/numbers.h"
#include "base/text.h"
#include "preload/stand_ins.h"
#include "runtime/environment.h"
#include "system/rebind.h"

#include <stdatomic.h>
#include <string.h>

enum { CUDA_ERROR_NOT_FOUND = 500, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM = 2 };

/* Each name has several versions. */
#define HOOKS(X) RS_SIXTY_FOUR(X, 00) RS_SIXTY_FOUR(X, 01) RS_SIXTY_FOUR(X, 02) RS_SIXTY_FOUR(X, 03)
static struct hook {
    _Atomic enum rs_driver_role role;
    atomic_bool is_per_thread;
} hooks[HOOKS(RS_ONE_MORE)];
static void *_Atomic functions[RS_COUNT_OF(hooks)];

static rs_driver_runner *_Atomic instantiation_runner, *_Atomic work_runner;

static enum rs_driver_role role_of(const char *name) {
    static const struct {
        const char *stem;
        enum rs_driver_role role;
    } stems[] = {{"cuGetProcAddress", RS_DRIVER_LOOKUP},
                 {"cuGraphInstantiateWithParams", RS_DRIVER_INSTANTIATION_WITH_PARAMETERS},
                 {"cuGraphInstantiate", RS_DRIVER_INSTANTIATION},
                 {"cuLaunchKernelEx", RS_DRIVER_LAUNCH_EX},
                 {"cuLaunchKernel", RS_DRIVER_LAUNCH},
                 {"cuLaunchCooperativeKernelMultiDevice", RS_DRIVER_OTHER},
                 {"cuLaunchCooperativeKernel", RS_DRIVER_LAUNCH},
                 {"cuGraphLaunch", RS_DRIVER_GRAPH_LAUNCH},
                 {"cuStreamWaitEvent", RS_DRIVER_STREAM_WAIT},
                 {"cuMemcpy", RS_DRIVER_BLOCKING},
                 {"cuCtxSynchronize", RS_DRIVER_BLOCKING},
                 {"cuStreamSynchronize", RS_DRIVER_BLOCKING},
                 {"cuEventSynchronize", RS_DRIVER_BLOCKING}};
    for (size_t i = 0; i < RS_COUNT_OF(stems); i++)
        if (rs_text_begins_with_any(name, &stems[i].stem, 1))
            return stems[i].role < RS_DRIVER_LAUNCH || rs_environment()->options.watch
                       ? stems[i].role
                       : RS_DRIVER_OTHER;
    return RS_DRIVER_OTHER;
}

static void *wrap(const char *name, void *function, bool is_per_thread);

__attribute__((noinline)) static int pass_on(const struct hook *hook, const uintptr_t *arguments) {
    struct rs_driver_call call = {functions[hook - hooks], arguments, hook->role,
                                  hook->is_per_thread};
    rs_driver_runner *runner = call.role >= RS_DRIVER_LAUNCH ? work_runner : instantiation_runner;
    if (call.role != RS_DRIVER_LOOKUP)
        return runner ? runner(&call) : rs_driver_call_make(&call);
    int result = rs_driver_call_make(&call);
    const char *name = (const char *)arguments[0]; // NOLINT(performance-no-int-to-ptr)
    void **found = (void **)arguments[1];          // NOLINT(performance-no-int-to-ptr)
    if (result == 0 && name && found && *found)
        *found = wrap(name, *found, arguments[3] == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    return result;
}

#define PARAMETERS RS_DRIVER_PARAMETERS
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k
#define DEFINE_HOOK(number) \
    static int hook_##number(PARAMETERS) { \
        return pass_on(&hooks[number], (uintptr_t[RS_DRIVER_ARGUMENTS]){ARGUMENTS}); \
    }
HOOKS(DEFINE_HOOK)

static void *wrap(const char *name, void *function, bool is_per_thread) {
#define LIST_HOOK(number) hook_##number,
    static void *const stand_ins[] = {HOOKS(LIST_HOOK)};
    enum rs_driver_role role = role_of(name);
    int at = role ? rs_stand_in_for(function, stand_ins, functions, RS_COUNT_OF(hooks)) : -1;
    if (at < 0)
        return function;
    hooks[at].is_per_thread = is_per_thread;
    hooks[at].role = role;
    return stand_ins[at];
}

bool rs_driver_hook_wants(const char *name) {
    return role_of(name);
}

void *rs_driver_hook_wrap(const char *name, void *function) {
    return wrap(name, function, strstr(name, "_pt"));
}

void rs_driver_hook_take_instantiations(rs_driver_runner *runner) {
    instantiation_runner = runner;
}

static void *wrap_work(const char *name, void *function) {
    return role_of(name) >= RS_DRIVER_LAUNCH ? rs_driver_hook_wrap(name, function) : function;
}

bool rs_driver_hook_take_work(void *driver, rs_driver_runner *runner) {
    if (!rs_rebind_is_preloaded())
        return false;
    work_runner = runner;
    rs_rebind_definitions(driver, wrap_work);
    return true;
}

/* For a program that is linked to the driver. */
#define DEFINE_STAND_IN(name) RS_EXPORT_STAND_IN(name, rs_driver_hook_wrap, CUDA_ERROR_NOT_FOUND)
DEFINE_STAND_IN(cuGraphInstantiate)
DEFINE_STAND_IN(cuGraphInstantiate_v2)
DEFINE_STAND_IN(cuGraphInstantiateWithFlags)
DEFINE_STAND_IN(cuGraphInstantiateWithParams)
DEFINE_STAND_IN(cuGraphInstantiateWithParams_ptsz)
