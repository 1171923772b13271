#include "preload/driver_hook.h"

#include "base/numbers.h"
#include "base/text.h"
#include "system/libraries.h"

#include <stdatomic.h>
#include <string.h>

enum kind { LOOKUP, INSTANTIATION, INSTANTIATION_WITH_PARAMETERS };

/* Each name has several versions, and each of those needs a function of its own to stand for it. */
#define HOOKS(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define COUNT(number) +1 // NOLINT(bugprone-macro-parentheses)
static struct hook {
    void *_Atomic function;
    _Atomic enum kind kind;
} hooks[HOOKS(COUNT)];

static rs_instantiation_runner *_Atomic instantiation_runner;

void rs_driver_hook_take_instantiations(rs_instantiation_runner *runner) {
    instantiation_runner = runner;
}

bool rs_driver_hook_wants(const char *name) {
    static const char *const prefixes[] = {"cuGetProcAddress", "cuGraphInstantiate"};
    return rs_text_begins_with_any(name, prefixes, RS_COUNT_OF(prefixes));
}

static int pass_on(const struct hook *hook, struct rs_driver_call call) {
    call.function = hook->function;
    call.has_parameters = hook->kind == INSTANTIATION_WITH_PARAMETERS;
    rs_instantiation_runner *runner = instantiation_runner;
    if (hook->kind != LOOKUP)
        return runner ? runner(&call) : rs_driver_call_make(&call);
    int result = rs_driver_call_make(&call);
    const char *name = (const char *)call.arguments[0]; // NOLINT(performance-no-int-to-ptr)
    void **found = (void **)call.arguments[1];          // NOLINT(performance-no-int-to-ptr)
    if (result == 0 && name && found && *found && rs_driver_hook_wants(name))
        *found = rs_driver_hook_wrap(name, *found);
    return result;
}

#define DEFINE_HOOK(number) \
    static int hook_##number(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) { \
        return pass_on(&hooks[number], (struct rs_driver_call){.arguments = {a, b, c, d, e}}); \
    }
HOOKS(DEFINE_HOOK)

void *rs_driver_hook_wrap(const char *name, void *function) {
#define LIST_HOOK(number) hook_##number,
    static void *const stand_ins[] = {HOOKS(LIST_HOOK)};
    for (size_t i = 0; i < RS_COUNT_OF(hooks); i++) {
        void *taken = NULL;
        if (function == stand_ins[i])
            return function;
        if (atomic_compare_exchange_strong(&hooks[i].function, &taken, function) ||
            taken == function) {
            hooks[i].kind = strstr(name, "GetProcAddress") ? LOOKUP
                            : strstr(name, "WithParams")   ? INSTANTIATION_WITH_PARAMETERS
                                                           : INSTANTIATION;
            return stand_ins[i];
        }
    }
    return function;
}

/* For a program that is linked to the driver. */
enum { CUDA_ERROR_NOT_FOUND = 500 };
#define DEFINE_STAND_IN(name) \
    __attribute__((visibility("default"))) rs_driver_function name; \
    int name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) { \
        void *found = rs_library_next_for(__builtin_return_address(0), __func__); \
        rs_driver_function *next = found ? rs_driver_hook_wrap(__func__, found) : NULL; \
        return next ? next(a, b, c, d, e) : CUDA_ERROR_NOT_FOUND; \
    }
DEFINE_STAND_IN(cuGraphInstantiate)
DEFINE_STAND_IN(cuGraphInstantiate_v2)
DEFINE_STAND_IN(cuGraphInstantiateWithFlags)
DEFINE_STAND_IN(cuGraphInstantiateWithParams)
DEFINE_STAND_IN(cuGraphInstantiateWithParams_ptsz)
