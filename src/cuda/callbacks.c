#include "cuda/callbacks.h"

#include "cuda/activity/buffers.h"
#include "cuda/activity/decode.h"
#include "cuda/control/calls.h"
#include "cuda/control/launch_gate.h"
#include "cuda/control/tracing.h"
#include "cuda/control/waits.h"
#include "cuda/counters/counters.h"
#include "cuda/counters/source_lines.h"
#include "cuda/cupti/client.h"
#include "cuda/nccl/calls.h"
#include "preload/interface.h"
#include "system/process.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

#define CATCHING_UP_NS (500 * RS_MS)
#define FIRST_LOOK_NS (50 * RS_MS)

#define DRIVER(name) CUPTI_DRIVER_TRACE_CBID_##name

enum call { LAUNCH, LAUNCH_EX, GRAPH_LAUNCH, BEGIN_CAPTURE, END_CAPTURE, OTHER_WORK };

/* Each has a twin for per-thread default streams. */
static const struct {
    CUpti_CallbackId id, per_thread_id;
    enum call call;
} calls[] = {
#define CALL(name, call) \
    { DRIVER(name), DRIVER(name##_ptsz), call }
    CALL(cuLaunchKernel, LAUNCH),
    CALL(cuLaunchCooperativeKernel, LAUNCH), /* its parameters begin alike */
    CALL(cuLaunchKernelEx, LAUNCH_EX),
    CALL(cuGraphLaunch, GRAPH_LAUNCH),
    CALL(cuStreamBeginCapture, BEGIN_CAPTURE),
    CALL(cuStreamBeginCapture_v2, BEGIN_CAPTURE),
#if CUDA_VERSION >= 12030
    CALL(cuStreamBeginCaptureToGraph, BEGIN_CAPTURE),
#endif
    CALL(cuStreamEndCapture, END_CAPTURE)};

static struct {
    const struct rs_options *options;
    atomic_bool follows_resources;
    atomic_bool gives_work[RS_MOST_CALL_IDS];
    atomic_bool is_intercepting;
    atomic_bool knows_captures; /* none is under way that began before we intercepted launches */
    _Atomic int64_t intercepted_ticks;
    _Atomic int64_t launches_to_skip;
} callbacks;

/* The call that this thread is in. CUPTI's own calls inside it are passed over. */
static _Thread_local struct {
    uint32_t correlation;
    enum { OUTSIDE, PREPARING, IN_GATE, MEASURING } state;
    int unannounced; /* calls whose exit came without an entry */
} current;

/* Modules only while they are sampled, since CUPTI then calls back at every launch. */
static bool follow_resources(bool on) {
    const CUpti_CallbackIdResource events[] = {
        CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
        CUPTI_CBID_RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_PROFILED};
    if (callbacks.follows_resources != on && rs_client_try_lock()) {
        const struct rs_instrument *wanted = rs_counter_sessions_wanted();
        rs_status status = RS_OK;
        for (size_t i = 0; i < RS_COUNT_OF(events) && status == RS_OK; i++)
            status = rs_client_switch(i < 2 || (on && wanted == rs_pc_sampling),
                                      CUPTI_CB_DOMAIN_RESOURCE, events[i]);
        callbacks.follows_resources = on && status == RS_OK;
        rs_client_unlock();
        if (status != RS_OK && wanted)
            rs_counter_sessions_warn(wanted);
    }
    return callbacks.follows_resources;
}

static struct rs_launch describe(enum call call, bool per_thread, const CUpti_CallbackData *data) {
    const void *parameters = data->functionParams;
    const CUlaunchConfig *configuration =
        call == LAUNCH_EX ? ((const cuLaunchKernelEx_params *)parameters)->config : NULL;
    CUstream stream = call == LAUNCH         ? ((const cuLaunchKernel_params *)parameters)->hStream
                      : call == GRAPH_LAUNCH ? ((const cuGraphLaunch_params *)parameters)->hStream
                      : configuration        ? configuration->hStream
                                             : NULL;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    stream = !stream && per_thread ? CU_STREAM_PER_THREAD : stream;
    return (struct rs_launch){data->context, stream, call == GRAPH_LAUNCH ? NULL : data->symbolName,
                              data->correlationId};
}

static void before_call(enum call call, bool per_thread, const CUpti_CallbackData *data) {
    current.correlation = data->correlationId;
    current.state = PREPARING;
    rs_tracing_before_launch();
    bool launches = call <= GRAPH_LAUNCH && data->context;
    struct rs_launch launch = launches ? describe(call, per_thread, data) : (struct rs_launch){0};
    bool counts = launches && callbacks.options->metrics;
    bool may_open = launches && rs_counter_sessions_wanted() && follow_resources(true);
    if (RS_WITH_COUNTERS && counts && may_open && rs_counters_begin(&launch)) {
        current.state = MEASURING;
        return;
    }
    if (may_open && !counts && !rs_gate_captures && callbacks.is_intercepting &&
        callbacks.knows_captures)
        rs_counter_sessions_before_launch(data->context);
    rs_gate_enter();
    if (RS_WITH_COUNTERS && counts)
        rs_counters_note(&launch);
    rs_gate_captures += call == BEGIN_CAPTURE;
    current.state = callbacks.is_intercepting ? IN_GATE : OUTSIDE;
    if (current.state == OUTSIDE) /* its exit will not be reported */
        rs_gate_leave();
}

static void after_call(enum call call, const CUpti_CallbackData *data) {
    bool worked = *(const CUresult *)data->functionReturnValue == CUDA_SUCCESS;
    if ((call == BEGIN_CAPTURE && !worked) || (call == END_CAPTURE && rs_gate_captures > 0))
        rs_gate_captures--;
    if (RS_WITH_COUNTERS && current.state == MEASURING)
        rs_counters_end();
    else
        rs_gate_leave();
    current.state = OUTSIDE;
    if (call <= GRAPH_LAUNCH && callbacks.launches_to_skip > 0 && --callbacks.launches_to_skip == 0)
        rankscope_runtime.end_warm_up();
}

static void on_driver_call(CUpti_CallbackId id, const CUpti_CallbackData *data) {
    bool enters = data->callbackSite == CUPTI_API_ENTER;
    rs_waits_note_call(id, data);
    if (id == DRIVER(cuProfilerStart) || id == DRIVER(cuProfilerStop)) {
        if (!enters)
            rankscope_runtime.trigger(RS_TRIGGER_CUDA, id == DRIVER(cuProfilerStart));
        return;
    }
    size_t i = 0;
    while (i < RS_COUNT_OF(calls) && id != calls[i].id && id != calls[i].per_thread_id)
        i++;
    bool is_listed = i < RS_COUNT_OF(calls);
    if (!is_listed && (id >= RS_MOST_CALL_IDS || !callbacks.gives_work[id]))
        return;
    enum call call = is_listed ? calls[i].call : OTHER_WORK;
    if (enters && current.state == OUTSIDE)
        before_call(call, is_listed && id != calls[i].id, data);
    else if (!enters && current.state >= IN_GATE && current.correlation == data->correlationId)
        after_call(call, data);
    /* One may have been under way when we began to intercept. */
    else if (!enters && current.state == OUTSIDE && callbacks.is_intercepting &&
             ++current.unannounced == 2)
        rs_counter_sessions_freeze();
}

static void on_resource(CUpti_CallbackId id, const CUpti_ResourceData *data) {
    if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED || id == CUPTI_CBID_RESOURCE_MODULE_PROFILED) {
        const CUpti_ModuleResourceData *module = data->resourceDescriptor;
        rs_lines_keep(module->moduleId, module->pCubin, module->cubinSize);
        return;
    }
    bool is_context = id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING;
    if (!is_context && id != CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING)
        return;
    if (RS_WITH_COUNTERS)
        rs_counters_forget(data->context, is_context ? NULL : &data->resourceHandle.stream);
    if (is_context)
        rs_counter_sessions_forget(data->context);
}

static void CUPTIAPI on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                 const void *data) {
    (void)unused;
    int saved_errno = errno;
    rs_nccl_note_callback(domain, id, data);
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
        on_driver_call(id, data);
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        on_resource(id, data);
    errno = saved_errno;
}

/* For good, as in calls.h. And never half: an entry without its exit would block the gate. */
static rs_status intercept(void) {
    if (callbacks.is_intercepting)
        return RS_OK;
    rs_status status = rs_client_subscribe();
    for (size_t i = 0; i < 2 * RS_COUNT_OF(calls) && status == RS_OK; i++)
        status = rs_client_enable(CUPTI_CB_DOMAIN_DRIVER_API,
                                  i % 2 ? calls[i / 2].per_thread_id : calls[i / 2].id);
    /* Counters shut the gate for every launch, which a blocking copy would delay. */
    for (CUpti_CallbackId id = 1;
         id < RS_MOST_CALL_IDS && !callbacks.options->metrics && status == RS_OK; id++) {
        callbacks.gives_work[id] = rs_calls_gives_work(id);
        if (callbacks.gives_work[id])
            status = rs_client_enable(CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
    callbacks.is_intercepting = status == RS_OK;
    return status;
}

void rs_callbacks_start(const struct rs_options *options) {
    callbacks.options = options;
    rs_client_prepare(on_callback);
    rs_waits_start(options->buffer_bytes / 2);
    callbacks.launches_to_skip = options->skip_launches;
    if ((options->metrics || options->sample_metrics) && !RS_WITH_COUNTERS)
        rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(),
                                  "no hardware counters: this rankscope was built with a CUDA "
                                  "older than 12.8. Tracing goes on");
    bool triggers = options->trigger == RS_TRIGGER_CUDA;
    bool is_needed = options->metrics || options->sample_metrics || options->pc_sampling ||
                     options->skip_launches || triggers;
    bool has_windows = rankscope_runtime.state() != RS_RECORDING || options->duration_ns ||
                       options->trigger >= RS_TRIGGER_MPI;
    bool intercepts = (is_needed || has_windows) && intercept() == RS_OK;
    callbacks.knows_captures = intercepts;
    rs_gate_sees_all = intercepts && !options->metrics;

    if (!is_needed ||
        (intercepts &&
         (!triggers ||
          (rs_client_enable(CUPTI_CB_DOMAIN_DRIVER_API, DRIVER(cuProfilerStart)) == RS_OK &&
           rs_client_enable(CUPTI_CB_DOMAIN_DRIVER_API, DRIVER(cuProfilerStop)) == RS_OK))))
        return;
    char text[RS_MESSAGE_BYTES];
    snprintf(
        text, sizeof text,
        "no counters, and no waiting for launches or cudaProfilerStart: %.800s. Tracing goes on",
        rs_failure());
    rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(), text);
    callbacks.launches_to_skip = 0;
    rankscope_runtime.end_warm_up();
    rankscope_runtime.trigger(RS_TRIGGER_CUDA, true);
}

void rs_callbacks_service(bool close_sessions) {
    bool is_commanded = rankscope_runtime.samples_on_command() && !callbacks.options->metrics &&
                        !callbacks.options->sample_metrics;
    if (is_commanded && intercept() != RS_OK) {
        rs_counter_sessions_warn(rs_pc_sampling);
    } else if (is_commanded && !callbacks.knows_captures) {
        /* A thread may be inside the call that begins one. */
        if (!callbacks.intercepted_ticks) {
            rs_process_await_turns(FIRST_LOOK_NS);
            callbacks.intercepted_ticks = rankscope_runtime.ticks();
        }
        rs_activity_buffers_await_lent(FIRST_LOOK_NS);
    }
    if (!rs_client_has_subscribed() || (rs_gate_captures && !close_sessions))
        return;
    if (!rs_counter_sessions_service(close_sessions) && !rs_counter_sessions_wanted())
        follow_resources(false);
}

/* Even a query of the context would break a capture, and only the records tell of one that began
 * before we intercepted launches. */
void rs_callbacks_check_captures(void) {
    if (callbacks.intercepted_ticks && !callbacks.knows_captures &&
        rs_activity_buffers_are_read(callbacks.intercepted_ticks))
        callbacks.knows_captures = rs_decode_captures_have_ended();
}

/* A call from before may be preempted, or wait for earlier work and then for its own. */
void rs_callbacks_catch_up(void) {
    if (rs_gate_sees_all || callbacks.options->metrics || intercept() != RS_OK)
        return;
    bool has_caught_up = rs_process_await_turns(CATCHING_UP_NS);
    for (int waits = 0; waits < 2 && has_caught_up; waits++)
        has_caught_up = rs_activity_buffers_await_lent(CATCHING_UP_NS) &&
                        rs_process_await_turns(CATCHING_UP_NS);
    rs_gate_sees_all = has_caught_up;
}

void rs_callbacks_stop(void) {
    if (rs_gate_leaks) {
        callbacks.is_intercepting = false;
    } else if (callbacks.is_intercepting && rs_gate_shut()) {
        callbacks.is_intercepting = false;
        rs_gate_open();
    }
    if (!callbacks.is_intercepting) /* else a launch is inside, and needs its exit */
        rs_client_unsubscribe();
}
