#include "cuda/counters/selection.h"

#include "base/lock.h"
#include "base/map.h"
#include "cuda/control/launch_gate.h"
#include "format/kernel_names.h"
#include "preload/interface.h"

#include <regex.h>
#include <unistd.h>

enum { MOST_KERNELS = 1 << 15, MOST_STREAMS = 256 };

static struct {
    rs_lock lock;
    bool compiled, saw_waiting_kernel, lost_track;
    regex_t chosen, waiting;
    struct rs_map kernels;
    struct busy_stream { /* that a kernel which waits for a peer was launched into */
        CUcontext context;
        CUstream stream;
        pid_t thread; /* if the handle means a different stream to each; else 0 */
    } streams[MOST_STREAMS];
    size_t stream_count;
} selection;

static void tell_once(atomic_flag *told, const char *text) {
    if (!atomic_flag_test_and_set(told))
        rankscope_runtime.problem(RS_GAP_OTHER, rankscope_runtime.ticks(), text);
}

static bool compile(regex_t *compiled, const char *pattern) {
    return !pattern || regcomp(compiled, pattern, REG_EXTENDED | REG_NOSUB) == 0;
}

static struct rs_kernel_progress *add_kernel(uint64_t key, const char *symbol) {
    const struct rs_options *options = rankscope_runtime.prepare();
    selection.compiled =
        selection.compiled || (compile(&selection.chosen, options->metrics_kernels) &&
                               compile(&selection.waiting, options->comm_kernels));
    bool has_room = selection.compiled && selection.kernels.count < MOST_KERNELS;
    struct rs_kernel_progress *kernel = has_room ? calloc(1, sizeof *kernel) : NULL;
    struct rs_map_slot *slot = kernel ? rs_map_insert(&selection.kernels, key) : NULL;
    if (!slot) {
        free(kernel);
        selection.lost_track = true;
        return NULL;
    }
    kernel->name = rankscope_runtime.string(symbol);
    kernel->waits_for_peer =
        rs_is_communication_kernel(symbol) ||
        (options->comm_kernels && regexec(&selection.waiting, symbol, 0, NULL, 0) == 0);
    kernel->is_chosen =
        !kernel->waits_for_peer &&
        (!options->metrics_kernels || regexec(&selection.chosen, symbol, 0, NULL, 0) == 0);
    selection.saw_waiting_kernel |= kernel->waits_for_peer;
    return slot->value.pointer = kernel;
}

/* With the lock held. */
static struct rs_kernel_progress *find_kernel(const struct rs_launch *launch) {
    if (!launch->symbol)
        return NULL;
    uint64_t key = rs_hash_text((uintptr_t)launch->context, launch->symbol) | 1;
    const struct rs_map_slot *slot = rs_map_find(&selection.kernels, key);
    return slot ? slot->value.pointer : add_kernel(key, launch->symbol);
}

struct rs_kernel_progress *rs_selection_choose(const struct rs_launch *launch) {
    static atomic_flag told = ATOMIC_FLAG_INIT;
    if (rankscope_runtime.state() != RS_RECORDING)
        return NULL;
    if (!launch->symbol)
        tell_once(&told,
                  "kernels inside CUDA graphs have no hardware counters; --pc-sampling sees them");
    rs_lock_take(&selection.lock);
    struct rs_kernel_progress *kernel = find_kernel(launch);
    rs_lock_release(&selection.lock);
    int64_t limit = rankscope_runtime.prepare()->metrics_limit;
    return kernel && kernel->is_chosen && (!limit || kernel->rounds < limit) ? kernel : NULL;
}

static struct busy_stream stream_of(CUcontext context, CUstream stream) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (struct busy_stream){context, stream, stream == CU_STREAM_PER_THREAD ? gettid() : 0};
}

static bool is_same(struct busy_stream a, struct busy_stream b) {
    return a.context == b.context && a.stream == b.stream && a.thread == b.thread;
}

/* A graph may hold any kernel that has been captured. */
void rs_counters_note(const struct rs_launch *launch) {
    rs_lock_take(&selection.lock);
    const struct rs_kernel_progress *kernel = find_kernel(launch);
    bool is_new = kernel ? kernel->waits_for_peer : selection.saw_waiting_kernel;
    for (size_t i = 0; is_new && i < selection.stream_count; i++)
        is_new = !is_same(selection.streams[i], stream_of(launch->context, launch->stream));
    selection.lost_track |= is_new && selection.stream_count == MOST_STREAMS;
    if (is_new && selection.stream_count < MOST_STREAMS)
        selection.streams[selection.stream_count++] = stream_of(launch->context, launch->stream);
    rs_lock_release(&selection.lock);
}

void rs_counters_forget(CUcontext context, const CUstream *stream) {
    rs_lock_take(&selection.lock);
    for (size_t i = selection.stream_count; i-- > 0;)
        if (stream ? is_same(selection.streams[i], stream_of(context, *stream))
                   : selection.streams[i].context == context)
            selection.streams[i] = selection.streams[--selection.stream_count];
    rs_lock_release(&selection.lock);
}

/* The driver is asked with no lock held. Another thread's default stream cannot be asked about. */
static bool have_waiting_kernels_ended(CUcontext context) {
    for (;;) {
        struct busy_stream found = {0};
        rs_lock_take(&selection.lock);
        bool lost_track = selection.lost_track;
        for (size_t i = 0; i < selection.stream_count; i++)
            found = selection.streams[i].context == context ? selection.streams[i] : found;
        rs_lock_release(&selection.lock);
        if (lost_track || !found.context)
            return !lost_track;
        if (!is_same(found, stream_of(context, found.stream)) ||
            rs_cuda.cuStreamQuery(found.stream) == CUDA_ERROR_NOT_READY)
            return false;
        rs_counters_forget(context, &found.stream);
    }
}

/* Synchronising, or even a query, would also break the capture of a graph. */
bool rs_selection_is_safe(const struct rs_launch *launch) {
    static atomic_flag told = ATOMIC_FLAG_INIT;
    if (rs_gate_captures)
        return false;
    bool is_safe = have_waiting_kernels_ended(launch->context);
    if (!is_safe)
        tell_once(&told, "launches have no hardware counters while a kernel that waits for a peer "
                         "may be running");
    return is_safe;
}
