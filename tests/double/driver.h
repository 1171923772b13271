/* What the parts of the driver's double share. Any thread. */
#pragma once

#include "double.h"

#include <stdatomic.h>

#pragma GCC visibility push(hidden)

/* contexts.c */
extern _Thread_local int driver_ordinal; /* of the current context's GPU */
CUcontext driver_context(int ordinal);
int driver_ordinal_of(CUcontext context);

/* timeline.c. Work starts on CUPTI's clock, and a GPU is idle by double_steady_ns(). */
enum { MOST_GPUS = 10, LATENCY_NS = 5000 };
int64_t driver_wall_lead_ns(void);
int64_t driver_thread_time_ns(void);
uint64_t driver_enqueue(int ordinal, int64_t duration_ns);
int64_t driver_extend(double_length *length, bool has_own_stream);
int64_t driver_idle_from(int ordinal);

/* reporting.c. A callback has the thread's first parameter and result. */
extern atomic_uint driver_correlations;
extern _Thread_local void *driver_first_parameter;
extern _Thread_local CUresult driver_result;
void driver_emit(uint64_t end, union double_record record);
void driver_emit_call(CUpti_ActivityKind api, CUpti_CallbackId id, uint32_t correlation,
                      uint64_t start);
void driver_call_back(CUpti_CallbackId id, CUpti_ApiCallbackSite site, uint32_t correlation,
                      const char *symbol);
void driver_call_back_twice(CUpti_CallbackId id);
void driver_tell_of_resource(CUpti_CallbackIdResource id, void *descriptor);

/* launches.c */
extern atomic_bool driver_is_capturing, driver_awaits_release;

#pragma GCC visibility pop
