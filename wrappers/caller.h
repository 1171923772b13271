/* What the wrappers keep for each thread that calls MPI. Only that thread changes it, until
 * MPI_Finalize, which MPI allows only when the other threads have stopped calling. The control
 * thread reads the current call and the open polls. */
#pragma once

#include "base/lock.h"
#include "format/watch.h"
#include "function_list.h"
#include "runtime/buffer.h"

#include <stdlib.h>

enum {
    RS_CACHED_SITES = 256,
    RS_CACHED_COMMS = 8,
    RS_OPEN_POLLS = 8,
    RS_SPARE_NODES = 1024,
    RS_OUTER_CALLS = 8
};

/* A function's number is also the number of its name among the fixed strings. */
#define RS_DECLARE_MPI_FUNCTION(name) RS_MPI_##name,
enum rs_function { RS_MPI_NONE, RS_MPI_FUNCTIONS(RS_DECLARE_MPI_FUNCTION) RS_MPI_FUNCTION_COUNT };
_Static_assert((int)RS_MPI_FUNCTION_COUNT <= (int)RS_FIXED_STRINGS, "too many functions");

/* Requests and receives share one size, so that one list recycles both. */
union rs_node {
    union rs_node *next;
    unsigned char bytes[112];
};

/* The columns of /mpi that say what a call is waiting for. */
#define RS_OPEN_CALLS_COLUMNS(X) \
    X(function) X(site) X(event) X(comm) X(sequence) X(bytes) X(peer) X(tag)

/* What tells whether a call is still under way; see unwinding.h. */
struct rs_open_call {
    void *const *frame;         /* its wrapper's; NULL outside MPI */
    void *return_address;       /* as saved there */
    struct rs_receive *receive; /* that it has posted, or NULL */
    bool fortran;
};

/* One in whose callback the current call was made. */
struct rs_outer_call {
    struct rs_open_call open;
    struct rs_mpi_record row;
};

struct rs_caller {
    /* A reader that finds the same `start` before and after the other fields has one call's. */
    struct {
#define RS_DECLARE_CURRENT(name) _Atomic __typeof__((struct rs_mpi_record){0}.name)(name);
        RS_OPEN_CALLS_COLUMNS(RS_DECLARE_CURRENT)
        _Atomic int32_t source, source_tag; /* of a send-receive; else the source is -1 */
        _Atomic int64_t start;              /* 0 outside MPI */
        _Atomic int64_t left, spent;        /* when its last call ended; and all its calls' time */
        _Atomic int64_t failed; /* when MPI last called an error handler of the program's */
    } current;
    struct rs_open_call open;
    size_t outer_count;

    struct rs_spending { /* the control thread's two latest readings, the older first */
        int64_t ticks, spent;
    } readings[2];

    bool muted;     /* inside a call whose own MPI calls are not the application's */
    int32_t thread; /* 0 once it has ended */
    int32_t next_request, request_limit; /* a block of the process's request ids */

    union rs_node *spare_nodes;
    size_t spare_count;

    rs_lock poll_lock; /* taken to change these */
    size_t poll_count;
    int64_t last_poll_end;
    struct rs_mpi_record polls[RS_OPEN_POLLS];

    uint64_t comm_epoch;
    struct {
        const void *handle;
        struct rs_comm *comm;
    } comms[RS_CACHED_COMMS];

    struct {
        const void *address;
        int16_t site;
    } sites[RS_CACHED_SITES];

    int error; /* what that handler was given */
    void *stack;
    size_t stack_bytes; /* 0 until asked for */
    struct rs_outer_call outer[RS_OUTER_CALLS];

    /* These and `spent` outlive the thread, and the next new one carries them on. So a program that
     * starts a thread for each step is watched like any other. */
    struct {
        _Atomic int64_t message_bytes, calls[RS_MPI_FUNCTION_COUNT];
        struct rs_sums summed; /* the control thread's, as of its latest sums */
        int64_t summed_ticks;
    } counts;

    struct rs_caller *next;
};

/* Set between MPI_Init and MPI_Finalize, in the process that has called them. */
extern atomic_bool rs_callers_in_mpi;

RS_INLINE bool rs_callers_record(void) {
    return atomic_load_explicit(&rs_callers_in_mpi, memory_order_relaxed) && rs_state_is_running();
}

/* Whether several threads may be inside MPI at once. If not, rs_shared_take() does nothing. */
extern bool rs_callers_concurrent;

extern RS_THREAD_LOCAL struct rs_caller *rs_caller;

void rs_callers_start(bool concurrent);
void rs_callers_stop(void);

/* Stops the recording, whose numbering would go wrong from here on. */
void rs_callers_out_of_memory(void);

static inline void *rs_callers_check(void *memory) {
    if (RS_UNLIKELY(!memory))
        rs_callers_out_of_memory();
    return memory;
}

/* Makes this thread's rs_caller; NULL when out of memory. */
struct rs_caller *rs_caller_create(void);

void rs_caller_take_request_ids(struct rs_caller *caller);

static inline int32_t rs_caller_request_id(struct rs_caller *caller) {
    if (RS_UNLIKELY(caller->next_request == caller->request_limit))
        rs_caller_take_request_ids(caller);
    return caller->next_request++;
}

/* Folds a poll that found nothing into the open row of its function and site. */
void rs_caller_fold_poll(struct rs_caller *caller, const struct rs_mpi_record *poll);
void rs_caller_flush_polls(struct rs_caller *caller);

static inline void rs_shared_take(rs_lock *lock) {
    if (rs_callers_concurrent)
        rs_lock_take(lock);
}

static inline void rs_shared_release(rs_lock *lock) {
    if (rs_callers_concurrent)
        rs_lock_release(lock);
}

static inline void *rs_node_take(struct rs_caller *caller) {
    union rs_node *node = caller->spare_nodes;
    if (RS_UNLIKELY(!node))
        return rs_callers_check(malloc(sizeof *node));
    caller->spare_nodes = node->next;
    caller->spare_count--;
    return node;
}

static inline void rs_node_give(struct rs_caller *caller, void *memory) {
    if (RS_UNLIKELY(caller->spare_count == RS_SPARE_NODES)) {
        free(memory);
        return;
    }
    union rs_node *node = memory;
    node->next = caller->spare_nodes;
    caller->spare_nodes = node;
    caller->spare_count++;
}
