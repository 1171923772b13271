#include "cuda/nccl/calls.h"

#include "cuda/cupti/client.h"
#include "cuda/nccl/graphs.h"
#include "format/kernel_names.h"
#include "preload/interface.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

struct payload {
    uint64_t comm, bytes;
    int32_t peer; /* or the root, in those that have one */
};

enum { FIRST_SCHEMA = 1 << 24 };

/* Later versions have a twin of each collective, which takes a configuration. */
static const struct function {
    const char *name;
    unsigned schemas[2];
    int8_t event, flags;
} functions[] = {
    {"ncclAllReduce", {5, 25}, RS_EVENT_COLLECTIVE, RS_CALL_SYNCHRONISING},
    {"ncclAllGather", {4, 28}, RS_EVENT_COLLECTIVE, RS_CALL_SYNCHRONISING},
    {"ncclReduceScatter", {7, 29}, RS_EVENT_COLLECTIVE, RS_CALL_SYNCHRONISING},
    {"ncclAlltoAll", {16, 30}, RS_EVENT_COLLECTIVE, RS_CALL_SYNCHRONISING | RS_CALL_SPREAD},
    {"ncclBroadcast", {6, 26}, RS_EVENT_COLLECTIVE, 0},
    {"ncclReduce", {8, 27}, RS_EVENT_COLLECTIVE, 0},
    {"ncclGather", {17, 31}, RS_EVENT_COLLECTIVE, RS_CALL_SPREAD},
    {"ncclScatter", {18, 32}, RS_EVENT_COLLECTIVE, RS_CALL_SPREAD},
    {"ncclSend", {9, 9}, RS_EVENT_SENT, 0},
    {"ncclRecv", {10, 10}, RS_EVENT_RECEIVED, 0},
    /* These have neither an event of the profiler's nor a kernel. */
    {"ncclPutSignal", {21, 21}, RS_EVENT_NONE, RS_CALL_UNFINISHED},
    {"ncclSignal", {22, 22}, RS_EVENT_NONE, RS_CALL_UNFINISHED},
    {"ncclWaitSignal", {23, 23}, RS_EVENT_NONE, RS_CALL_UNFINISHED}};

static _Thread_local struct {
    int32_t id;
    struct rs_nccl_record call; /* its event is none once NCCL has accepted it */
    const char *name;
    uint64_t group;
    bool has_called; /* since its last launch */

    /* The launch under way. */
    struct rs_nccl_member *launching;
    bool is_bracketed; /* by the profiler's event */
    uint32_t correlation;
    CUgraphNode node;
} thread;

void rs_nccl_note_range(uint64_t schema, const void *payload, size_t size) {
    static _Atomic int32_t names[RS_COUNT_OF(functions)];
    thread.call.event = RS_EVENT_NONE;
    for (size_t i = 0; payload && i < RS_COUNT_OF(functions); i++) {
        const struct function *function = &functions[i];
        if (schema != FIRST_SCHEMA + function->schemas[0] &&
            schema != FIRST_SCHEMA + function->schemas[1])
            continue;
        struct payload known = {.peer = -1};
        memcpy(&known, payload, RS_MIN(size, sizeof known));
        if (!names[i])
            names[i] = rankscope_runtime.string(function->name);
        thread.id = thread.id ? thread.id : gettid();
        thread.call = (struct rs_nccl_record){
            .start = rankscope_runtime.ticks(),
            .function = names[i],
            .event = function->event,
            .flags = function->flags,
            .comm = -1,
            .sequence = -1,
            .bytes = function->event ? (int64_t)known.bytes : 0,
            .peer = !function->event || (function->flags & RS_CALL_SYNCHRONISING) ? -1 : known.peer,
            .tag = -1,
            .thread = thread.id};
        thread.name = function->name;
        if (!function->event)
            rankscope_runtime.buffer_put(rs_table_nccl, &thread.call, sizeof thread.call);
    }
}

#define DRIVER(name) \
    { CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name }
#define RESOURCE(name) \
    { CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_##name }

static const struct callback {
    CUpti_CallbackDomain domain;
    CUpti_CallbackId id;
} callbacks[] = {DRIVER(cuLaunchKernelEx),
                 DRIVER(cuLaunchKernelEx_ptsz),
                 DRIVER(cuGraphLaunch),
                 DRIVER(cuGraphLaunch_ptsz),
                 DRIVER(cuGraphInstantiate),
                 DRIVER(cuGraphInstantiate_v2),
                 DRIVER(cuGraphInstantiateWithFlags),
                 DRIVER(cuGraphInstantiateWithParams),
                 DRIVER(cuGraphInstantiateWithParams_ptsz),
                 DRIVER(cuGraphExecDestroy),
                 RESOURCE(GRAPHNODE_CREATED),
                 RESOURCE(GRAPHNODE_CLONED),
                 RESOURCE(GRAPHNODE_DESTROY_STARTING)};

static void begin_launch(struct rs_nccl_member *membership, bool is_bracketed) {
    thread.launching = membership;
    thread.is_bracketed = is_bracketed;
    thread.correlation = 0;
    thread.node = NULL;
}

void rs_nccl_calls_end_launch(void) {
    rs_nccl_operations captured = thread.launching
                                      ? rs_nccl_launched(thread.launching, thread.correlation)
                                      : (rs_nccl_operations){0};
    if (captured.items)
        rs_graphs_keep(thread.node, captured);
    begin_launch(NULL, false);
}

/* The profiler hears of no launch for symmetric memory, nor for a lone broadcast. Such a kernel is
 * told by its name. */
static void note_launch(const CUpti_CallbackData *call, bool enters, bool worked) {
    if (enters && !thread.is_bracketed)
        begin_launch(rs_nccl_awaits_launch() && call->symbolName &&
                             rs_is_nccl_kernel(call->symbolName)
                         ? rs_nccl_find_launching(thread.group, call->context)
                         : NULL,
                     false);
    thread.correlation = call->correlationId;
    if (worked && !thread.is_bracketed)
        rs_nccl_calls_end_launch();
}

/* Each call's first parameter is the executable graph, or where it goes. */
static void note_call(CUpti_CallbackId id, const CUpti_CallbackData *call) {
    bool enters = call->callbackSite == CUPTI_API_ENTER;
    bool worked = !enters && *(const CUresult *)call->functionReturnValue == CUDA_SUCCESS;
    switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz:
        note_launch(call, enters, worked);
        break;
    case CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch:
    case CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz:
        if (worked)
            rs_graphs_launched(*(const CUgraphExec *)call->functionParams, call->correlationId);
        break;
    case CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiate:
    case CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiate_v2:
    case CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags:
    case CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams:
    case CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams_ptsz:
        if (enters)
            rs_graphs_begin_instance();
        else
            rs_graphs_end_instance(worked ? **(CUgraphExec *const *)call->functionParams : NULL);
        break;
    case CUPTI_DRIVER_TRACE_CBID_cuGraphExecDestroy:
        if (enters)
            rs_graphs_forget_instance(*(const CUgraphExec *)call->functionParams);
        break;
    default:
        break;
    }
}

static atomic_bool has_callbacks;

void rs_nccl_note_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    if (!has_callbacks)
        return;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
        note_call(id, data);
        return;
    }
    const CUpti_GraphData *graph = ((const CUpti_ResourceData *)data)->resourceDescriptor;
    if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED && !thread.node)
        thread.node = graph->node;
    else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED)
        rs_graphs_copy_node(graph->originalNode, graph->node);
    else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING)
        rs_graphs_forget_node(graph->node);
}

static void enable_callbacks(void) {
    has_callbacks = true;
    rs_status status = rs_client_subscribe();
    for (size_t i = 0; i < RS_COUNT_OF(callbacks) && status == RS_OK; i++)
        status = rs_client_enable(callbacks[i].domain, callbacks[i].id);
    if (status == RS_OK)
        return;
    char text[RS_MESSAGE_BYTES];
    snprintf(text, sizeof text, "NCCL's calls are not tied to their kernels: %.800s", rs_failure());
    rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(), text);
}

struct rs_nccl_member *rs_nccl_calls_join(uint64_t identity, int size, int place) {
    if (strcmp(rankscope_runtime.version, RS_VERSION) != 0 || rankscope_runtime.prepare()->no_gpu ||
        !rs_is_running(rankscope_runtime.state()))
        return NULL;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CUcontext context = NULL;
    if (rs_client_phase != RS_CLIENT_ABSENT) {
        pthread_once(&once, enable_callbacks);
        rs_cuda.cuCtxGetCurrent(&context);
    }
    return rs_nccl_join(identity, size, place, context);
}

/* An all-to-all is many messages to NCCL, of which the first stands for it. */
void rs_nccl_calls_note_event(struct rs_nccl_member *membership,
                              const struct rs_nccl_event *event) {
    static _Atomic uint64_t groups;
    if (event->type == RS_NCCL_GROUP) {
        thread.group = ++groups;
    } else if (event->type == RS_NCCL_LAUNCH) {
        begin_launch(membership, true);
    } else if (membership && thread.call.event) {
        rs_nccl_call((struct rs_nccl_operation){membership, thread.call, thread.name}, thread.group,
                     event->type == RS_NCCL_MESSAGE ? event->message.is_captured
                                                    : event->collective.is_captured);
        thread.call.event = RS_EVENT_NONE;
        thread.has_called = true;
    }
}

bool rs_nccl_calls_claim_launch(void) {
    bool is_nccls = thread.is_bracketed || (thread.has_called && rs_nccl_awaits_launch());
    thread.has_called = false;
    return is_nccls;
}
