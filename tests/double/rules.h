/* What the parts of the CUPTI double share. Any thread. */
#pragma once

#include "double.h"

/* CUPTI names this one, but refuses it, as it does those that the driver lacks. */
enum { DOUBLE_LATER_CALL = 2000 };

/* Success, unless DOUBLE_FAIL picks this call. */
CUptiResult double_outcome(const char *function);

/* With DOUBLE_STRICT, it aborts if a launch or a copy is under way in another thread. So do
 * switching the counters or the tracing of GPU work then, a first subscription after cuInit, and
 * changing or freeing a buffer from a forced flush. */
void double_forbid_launches(void);

/* The GPU's counters, which one client at a time has. DOUBLE_COUNTERS is what taking them returns.
 */
CUptiResult double_take_counters(const char *function,
                                 void (*observer)(const struct double_kernel *));
void double_return_counters(void);

/* What the old functions and those for several subscribers have in common. */
extern _Atomic bool double_has_used_old_functions;
bool double_refuses_old_functions(void);
void double_note_unsubscription(CUpti_SubscriberHandle subscriber);
__typeof__(cuptiSubscribe) double_subscribe_first;
__typeof__(cuptiActivityRegisterCallbacks) double_register_callbacks;
CUptiResult double_switch_kind(CUpti_ActivityKind kind, bool on);
CUptiResult double_switch_call(bool is_drivers, CUpti_CallbackId id, bool on);
