#include "preload/cupti_guard.h"

#include "base/numbers.h"
#include "base/text.h"
#include "preload/stand_ins.h"
#include "runtime/runtime.h"
#include "system/rebind.h"

#include <stdatomic.h>
#include <string.h>

enum { CUPTI_ERROR_NOT_INITIALIZED = 15, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39 };

/* Each takes at most six integers or pointers. */
#define PARAMETERS void *a, void *b, void *c, void *d, void *e, void *f
#define ARGUMENTS a, b, c, d, e, f
typedef int cupti_function(PARAMETERS);

enum role { UNGUARDED, SUBSCRIBES, REGISTERS, OTHER_OLD };

#define GUARDS(X) RS_SIXTY_FOUR(X, 00) RS_SIXTY_FOUR(X, 01)
static struct guard {
    _Atomic enum role role;
    atomic_bool is_old;
} guards[GUARDS(RS_ONE_MORE)];
static void *_Atomic functions[RS_COUNT_OF(guards)];

static bool (*_Atomic release)(void);
static atomic_bool is_sharing, has_new_client;

static enum role role_of(const char *name) {
    static const char *const stems[] = {"cuptiActivity", "cuptiSetThreadIdType",
                                        "cuptiGetThreadIdType"};
    static const char *const for_both[] = {"cuptiActivityFlushAll", "cuptiActivityGetEnabledKinds",
                                           "cuptiActivityGetStructSize",
                                           "cuptiActivityConfigureUnified"};
    if (!rs_text_begins_with_any(name, &(const char *){"cupti"}, 1))
        return UNGUARDED;
    return strstr(name, "cuptiSubscribe")              ? SUBSCRIBES
           : strstr(name, "ActivityRegisterCallbacks") ? REGISTERS
           : rs_text_begins_with_any(name, stems, RS_COUNT_OF(stems)) && !strstr(name, "_v2") &&
                   !rs_text_begins_with_any(name, for_both, RS_COUNT_OF(for_both))
               ? OTHER_OLD
               : UNGUARDED;
}

static void make_way(void) {
    rs_runtime_yield_cupti();
    is_sharing = false;
}

/* While we share, CUPTI must not even refuse one of the older functions: neither side could go on
 * after that. */
__attribute__((noinline)) static int pass_on(const struct guard *guard, PARAMETERS) {
    cupti_function *next = functions[guard - guards];
    bool (*release_subscription)(void) = release;
    if (guard->is_old ? is_sharing || guard->role == REGISTERS
                      : release_subscription && guard->role == REGISTERS)
        make_way();
    has_new_client |= guard->role == REGISTERS && !guard->is_old;
    int result = next(ARGUMENTS);
    if (guard->role != SUBSCRIBES || result != CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return result;
    if (!release_subscription || !release_subscription())
        make_way();
    return next(ARGUMENTS);
}

#define DEFINE_GUARD(number) \
    static int guard_##number(PARAMETERS) { \
        return pass_on(&guards[number], ARGUMENTS); \
    }
GUARDS(DEFINE_GUARD)

bool rs_cupti_guard_wants(const char *name) {
    return role_of(name);
}

void *rs_cupti_guard_wrap(const char *name, void *function) {
#define LIST_GUARD(number) guard_##number,
    static void *const stand_ins[] = {GUARDS(LIST_GUARD)};
    enum role role = role_of(name);
    int at = role ? rs_stand_in_for(function, stand_ins, functions, RS_COUNT_OF(guards)) : -1;
    if (at < 0)
        return function;
    guards[at].is_old = !strstr(name, "_v2");
    guards[at].role = role;
    return stand_ins[at];
}

bool rs_cupti_guard_start(void *cupti, bool (*release_subscription)(void)) {
    release = release_subscription;
    is_sharing = !release_subscription;
    rs_rebind_definitions(cupti, rs_cupti_guard_wrap);
    return !has_new_client || is_sharing;
}

/* For a program that is linked to CUPTI, and calls it before CUDA starts. */
#define DEFINE_STAND_IN(name) \
    RS_EXPORT_STAND_IN(name, rs_cupti_guard_wrap, CUPTI_ERROR_NOT_INITIALIZED)
DEFINE_STAND_IN(cuptiSubscribe)
DEFINE_STAND_IN(cuptiSubscribe_v2)
DEFINE_STAND_IN(cuptiActivityRegisterCallbacks)
DEFINE_STAND_IN(cuptiActivityRegisterCallbacks_v2)
