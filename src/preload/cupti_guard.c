#include "preload/cupti_guard.h"

#include "base/numbers.h"
#include "runtime/runtime.h"
#include "system/libraries.h"
#include "system/rebind.h"

#include <stdatomic.h>
#include <string.h>

enum {
    CUPTI_ERROR_NOT_COMPATIBLE = 14,
    CUPTI_ERROR_NOT_INITIALIZED = 15,
    CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39
};

/* Each takes at most four pointers. */
typedef int cupti_function(void *, void *, void *, void *);

/* When we make way. */
enum rule { ALWAYS, UNLESS_SHARING, IF_REFUSED, IF_SUBSCRIPTION_REFUSED };

struct guard {
    const char *name;
    cupti_function *stand_in;
    enum rule rule;
    void *_Atomic looked_up; /* the function for which the program has last been given ours */
    void *_Atomic displaced; /* that of the library which we use ourselves */
};

static bool (*_Atomic release)(void);
static atomic_bool has_started, has_new_client;

/* A process may hold several CUPTIs. */
static cupti_function *find_next(const struct guard *guard, const void *caller) {
    void *next = guard->looked_up ? guard->looked_up : rs_library_next_for(caller, guard->name);
    return next && next != (void *)guard->stand_in ? next : guard->displaced;
}

static int pass_on(const struct guard *guard, const void *caller, void *const with[4]) {
    cupti_function *next = find_next(guard, caller);
    if (!next)
        return CUPTI_ERROR_NOT_INITIALIZED;
    bool (*release_subscription)(void) = release;
    has_new_client |= guard->rule == UNLESS_SHARING;
    if (guard->rule != ALWAYS && (guard->rule != UNLESS_SHARING || !release_subscription)) {
        int result = next(with[0], with[1], with[2], with[3]);
        bool is_refused = result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED ||
                          (result == CUPTI_ERROR_NOT_COMPATIBLE && !release_subscription);
        if (!is_refused || !has_started)
            return result;
    }
    if (guard->rule != IF_SUBSCRIPTION_REFUSED || !release_subscription || !release_subscription())
        rs_runtime_yield_cupti();
    return next(with[0], with[1], with[2], with[3]);
}

/* The last ones are those with which a client of the older functions may begin. */
#define GUARDS(X) \
    X(0, cuptiSubscribe, IF_SUBSCRIPTION_REFUSED) \
    X(1, cuptiSubscribe_v2, IF_SUBSCRIPTION_REFUSED) \
    X(2, cuptiActivityRegisterCallbacks, ALWAYS) \
    X(3, cuptiActivityRegisterCallbacks_v2, UNLESS_SHARING) \
    X(4, cuptiActivityEnable, IF_REFUSED) \
    X(5, cuptiActivitySetAttribute, IF_REFUSED) \
    X(6, cuptiActivityRegisterTimestampCallback, IF_REFUSED) \
    X(7, cuptiSetThreadIdType, IF_REFUSED)

#define DECLARE(number, name, rule) static cupti_function stand_in_##number;
GUARDS(DECLARE)

#define LIST(number, name, rule) {#name, stand_in_##number, rule, NULL, NULL},
static struct guard guards[] = {GUARDS(LIST)};

#define DEFINE(number, name, rule) \
    static int stand_in_##number(void *a, void *b, void *c, void *d) { \
        return pass_on(&guards[number], __builtin_return_address(0), (void *[]){a, b, c, d}); \
    } \
    __attribute__((visibility("default"), alias("stand_in_" #number))) cupti_function name;
GUARDS(DEFINE)

static struct guard *guard_named(const char *name) {
    for (size_t i = 0; i < RS_COUNT_OF(guards); i++)
        if (strcmp(name, guards[i].name) == 0)
            return &guards[i];
    return NULL;
}

static void *displace(const char *name, void *function) {
    struct guard *guard = guard_named(name);
    if (!guard)
        return function;
    guard->displaced = function;
    return guard->stand_in;
}

bool rs_cupti_guard_start(void *cupti, bool (*release_subscription)(void)) {
    release = release_subscription;
    has_started = true;
    rs_rebind_definitions(cupti, displace);
    return !has_new_client || !release_subscription;
}

bool rs_cupti_guard_wants(const char *name) {
    return guard_named(name);
}

void *rs_cupti_guard_wrap(const char *name, void *function) {
    struct guard *guard = guard_named(name);
    guard->looked_up = function == (void *)guard->stand_in ? NULL : function;
    return guard->stand_in;
}
