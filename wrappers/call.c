#include "wrappers/call.h"

#include "runtime/journal.h"
#include "wrappers/dispatch/dispatch.h"

#include <dlfcn.h>

void *rs_next_find(void *_Atomic *hidden, const char *name) {
    void *next = rs_dispatch_next(name);
    atomic_store_explicit(hidden, next, memory_order_relaxed);
    return next;
}

atomic_bool rs_calls_are_ours;

void *rs_next_unrecorded(void *next, const char *profiling_name) {
    void *direct = dlsym(rs_pmpi.library, profiling_name);
    return direct ? direct : next;
}

void rs_call_close_always(struct rs_call *call) {
    call->row.thread = call->caller->thread;
    if (!rs_state_keeps(call->row.start))
        rs_journal_put_row(rs_table_mpi, &call->row, sizeof call->row);
    else
        rs_call_close(call);
}
