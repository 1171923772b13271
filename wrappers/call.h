/* One MPI call on the hot path: open, enter, the real call, leave, close. The wrapper fills in the
 * row between these steps. Any thread.
 *
 * The common calls pass their rs_call only to inline functions, so that it can live in registers.
 */
#pragma once

#include "clock/ticks.h"
#include "runtime/runtime.h"
#include "wrappers/abi/library.h"
#include "wrappers/caller.h"
#include "wrappers/sites.h"
#include "wrappers/unwinding.h"

struct rs_call {
    struct rs_mpi_record row;
    struct rs_caller *caller;
    bool fortran; /* handles behind pointers are integers, and indexes count from 1 */
};

void *rs_next_find(void *_Atomic *hidden, const char *name);

/* The function that a wrapper hides. Calling it, not PMPI, keeps other preloaded tools working. */
RS_INLINE void *rs_next(void *_Atomic *hidden, const char *name) {
    void *next = atomic_load_explicit(hidden, memory_order_relaxed);
    return RS_LIKELY(next) ? next : rs_next_find(hidden, name);
}

/* Set while we write the file. Other tools are not to take HDF5's calls for the program's. */
extern atomic_bool rs_calls_are_ours;
void *rs_next_unrecorded(void *next, const char *profiling_name);
#define RS_NEXT_UNRECORDED(next, name) \
    (rs_calls_are_ours ? (__typeof__(next))rs_next_unrecorded(next, "P" name) : (next))

/* These three take the frame of the wrapper that they stand in, inlined or not. */
#define rs_call_open(...) rs_call_open_in(__builtin_frame_address(0), __VA_ARGS__)
#define rs_call_enter(...) rs_call_enter_in(__builtin_frame_address(0), __VA_ARGS__)
#define rs_call_leave(...) rs_call_leave_in(__builtin_frame_address(0), __VA_ARGS__)

/* False if the call is not to be recorded. */
RS_INLINE bool rs_call_open_in(void *const *frame, struct rs_call *call, enum rs_function function,
                               bool fortran, const void *return_address) {
    if (RS_UNLIKELY(!rs_callers_record()))
        return false;
    struct rs_caller *caller = RS_LIKELY(rs_caller) ? rs_caller : rs_caller_create();
    if (RS_UNLIKELY(
            !caller ||
            (caller->open.frame && !rs_unwinding_reenter(caller, (int)function, fortran, frame)) ||
            caller->muted))
        return false;

    uintptr_t address = (uintptr_t)return_address;
    __typeof__(&caller->sites[0]) cached =
        &caller->sites[(address ^ address >> 8) % RS_CACHED_SITES];
    if (RS_UNLIKELY(cached->address != return_address)) {
        cached->site = rs_site_number(return_address);
        cached->address = return_address;
    }
    call->row = (struct rs_mpi_record)RS_RECORD_DEFAULTS(mpi);
    call->row.function = (int16_t)function;
    call->row.site = cached->site;
    call->caller = caller;
    call->fortran = fortran;
    return true;
}

RS_INLINE void rs_call_enter_in(void *const *frame, struct rs_call *call) {
    call->caller->open.frame = frame;
    call->caller->open.return_address = frame[1];
    call->caller->open.fortran = call->fortran;
    __typeof__(&call->caller->current) current = &call->caller->current;
#define RS_PUBLISH(name) \
    atomic_store_explicit(&current->name, call->row.name, memory_order_release);
    RS_OPEN_CALLS_COLUMNS(RS_PUBLISH)
    call->row.start = rs_ticks();
    RS_PUBLISH(start)
}

/* Only one thread writes it, so this needs no locked instruction. */
RS_INLINE void rs_add_own(_Atomic int64_t *sum, int64_t more) {
    atomic_store_explicit(sum, atomic_load_explicit(sum, memory_order_relaxed) + more,
                          memory_order_relaxed);
}

RS_INLINE void rs_call_leave_in(void *const *frame, struct rs_call *call, int result) {
    __typeof__(&call->caller->current) current = &call->caller->current;
    int64_t now = rs_ticks();
    call->row.duration = now - call->row.start;
    if (RS_UNLIKELY(call->caller->outer_count)) {
        rs_unwinding_return(call->caller, frame);
    } else {
        call->caller->open.frame = NULL;
        call->caller->open.receive = NULL;
        atomic_store_explicit(&current->start, 0, memory_order_relaxed);
    }
    atomic_store_explicit(&current->left, now, memory_order_relaxed);
    rs_add_own(&current->spent, call->row.duration);
    rs_add_own(&call->caller->counts.calls[call->row.function], 1);
    rs_add_own(&call->caller->counts.message_bytes, call->row.bytes);
    if (RS_UNLIKELY(result != MPI_SUCCESS))
        call->row.flags |= RS_CALL_FAILED;
}

/* Stores the shortest prefix of the row that holds all that differs from the defaults. One that
 * reaches `thread` must have that set. */
RS_INLINE void rs_call_close(struct rs_call *call) {
    RS_ASSERT_LAST_COLUMN(mpi, thread);
    const struct rs_mpi_record *row = &call->row;
    if ((row->flags & RS_CALL_EMPTY_POLL) && rs_state_keeps(row->start)) {
        struct rs_mpi_record poll = *row;
        rs_caller_fold_poll(call->caller, &poll);
        return;
    }
    if (RS_UNLIKELY(call->caller->poll_count))
        rs_caller_flush_polls(call->caller);
    if (row->request != -1)
        rs_buffer_put_mpi(row, RS_SIZE_BEFORE(mpi, count));
    else if (row->peer != -1 || row->tag != -1)
        rs_buffer_put_mpi(row, RS_SIZE_BEFORE(mpi, request));
    else if (row->comm != -1 || row->bytes)
        rs_buffer_put_mpi(row, RS_SIZE_BEFORE(mpi, peer));
    else
        rs_buffer_put_mpi(row, RS_SIZE_BEFORE(mpi, comm));
}

/* For the calls that begin and end a job, which are kept outside the windows too. */
void rs_call_close_always(struct rs_call *call);

/* What functions that are not inline need to know of a call. */
struct rs_occasion {
    struct rs_caller *caller;
    int64_t start, duration;
};

#define RS_OCCASION(call) \
    (&(struct rs_occasion){(call)->caller, (call)->row.start, (call)->row.duration})

/* A row of /requests for something that happens in this call. */
RS_INLINE struct rs_requests_record rs_call_event(const struct rs_occasion *call,
                                                  enum rs_event event, int32_t request) {
    struct rs_requests_record row = RS_RECORD_DEFAULTS(requests);
    row.start = call->start;
    row.duration = call->duration;
    row.event = (int8_t)event;
    row.request = request;
    return row;
}

RS_INLINE void rs_event_put(const struct rs_requests_record *row) {
    RS_ASSERT_LAST_COLUMN(requests, thread);
    if (row->comm != -1)
        rs_buffer_put_requests(row, RS_SIZE_BEFORE(requests, thread));
    else
        rs_buffer_put_requests(row, RS_SIZE_BEFORE(requests, comm));
}

/* Costs one load in a process that has not started CUDA. */
RS_INLINE void rs_call_note_buffer(struct rs_call *call, const void *buffer) {
    bool (*is_device_memory)(const void *) =
        atomic_load_explicit(&rs_runtime_is_device_memory, memory_order_acquire);
    if (is_device_memory && is_device_memory(buffer))
        call->row.flags |= RS_CALL_DEVICE_BUFFER;
}
