#include "wrappers/caller.h"

#include "clock/ticks.h"
#include "runtime/control.h"
#include "wrappers/call_sums.h"
#include "wrappers/open_calls.h"
#include "wrappers/unwinding.h"

#include <pthread.h>
#include <unistd.h>

enum { REQUEST_ID_BLOCK = 4096 };

/* A shorter pause between two polls is the loop's own cost, and so counts as time in MPI. */
#define LOOP_PAUSE_NS (5 * RS_US)
/* A longer one ends the loop. */
#define LONGEST_PAUSE_NS (100 * RS_MS)
/* Pieces of work between polls take at least this long. */
#define LEAST_WORK_NS (500 * RS_US)

atomic_bool rs_callers_in_mpi;
bool rs_callers_concurrent;
RS_THREAD_LOCAL struct rs_caller *rs_caller;

static struct {
    pthread_mutex_t lock;
    pthread_key_t exit_key;
    struct rs_caller *all;
    int64_t loop_pause_ticks, longest_pause_ticks, least_work_ticks;
    pid_t first_thread;
    atomic_uint request_ids;
} callers = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void store_polls(struct rs_caller *caller) {
    for (size_t i = 0; i < caller->poll_count; i++)
        rs_buffer_put(rs_table_mpi, &caller->polls[i], sizeof caller->polls[i]);
    caller->poll_count = 0;
}

void rs_caller_flush_polls(struct rs_caller *caller) {
    rs_lock_take(&caller->poll_lock);
    store_polls(caller);
    rs_lock_release(&caller->poll_lock);
}

/* A second thread that polls between pieces of work may make no other call. So its loop also ends
 * at a pause of over twice the usual, which shows when it has run out of work. */
static bool has_rested(const struct rs_caller *caller, int64_t pause) {
    const struct rs_mpi_record *row = caller->polls;
    if (pause < 2 * callers.least_work_ticks || !caller->poll_count || row->count < 2 ||
        caller->thread == callers.first_thread)
        return false;
    int64_t usual = row->duration / (row->count - 1);
    return usual >= callers.least_work_ticks && pause > 2 * usual;
}

/* A loop may poll in several ways. Each has its own row, so that calls are counted by function;
 * the rows overlap in time, and `outside` keeps any moment from counting twice. */
static void fold_poll(struct rs_caller *caller, const struct rs_mpi_record *poll) {
    int64_t pause = poll->start - caller->last_poll_end;
    caller->last_poll_end = poll->start + poll->duration;
    if (pause > callers.longest_pause_ticks || has_rested(caller, pause))
        store_polls(caller);

    for (struct rs_mpi_record *row = caller->polls; row < caller->polls + caller->poll_count;
         row++) {
        if (row->function != poll->function || row->site != poll->site)
            continue;
        int64_t since_last = poll->start - (row->start + row->duration);
        row->outside += since_last - (pause < callers.loop_pause_ticks ? pause : 0);
        row->duration = caller->last_poll_end - row->start;
        row->count++;
        if (row->comm != poll->comm)
            row->comm = -1;
        return;
    }
    if (caller->poll_count == RS_OPEN_POLLS)
        store_polls(caller);
    caller->polls[caller->poll_count] = *poll;
    caller->polls[caller->poll_count++].thread = caller->thread;
}

void rs_caller_fold_poll(struct rs_caller *caller, const struct rs_mpi_record *poll) {
    rs_lock_take(&caller->poll_lock);
    fold_poll(caller, poll);
    rs_lock_release(&caller->poll_lock);
}

static void give_open_rows(rs_open_row_sink *sink) {
    pthread_mutex_lock(&callers.lock);
    for (struct rs_caller *caller = callers.all; caller; caller = caller->next) {
        if (!caller->thread)
            continue;
        rs_lock_take(&caller->poll_lock);
        rs_open_calls_give_rows(caller, sink);
        rs_lock_release(&caller->poll_lock);
    }
    pthread_mutex_unlock(&callers.lock);
}

static void answer(struct rs_answer *to) {
    pthread_mutex_lock(&callers.lock);
    rs_open_calls_answer(callers.all, to);
    pthread_mutex_unlock(&callers.lock);
}

static void add_sums(struct rs_raw_reading *to) {
    pthread_mutex_lock(&callers.lock);
    rs_call_sums_add(callers.all, to);
    pthread_mutex_unlock(&callers.lock);
}

static bool is_in_call(void) {
    return rs_caller && rs_caller->open.frame;
}

static bool after_fork(void) {
    rs_callers_in_mpi = false;
    return false;
}

void rs_callers_out_of_memory(void) {
    rs_state_fail("out of memory");
    rs_control_wake();
}

static void on_thread_exit(void *memory) {
    if (!rs_callers_record())
        return;
    struct rs_caller *caller = memory;
    rs_unwinding_finish(caller);
    while (caller->spare_nodes)
        free(rs_node_take(caller));
    pthread_mutex_lock(&callers.lock);
    rs_caller_flush_polls(caller);
    *caller = (struct rs_caller){
        .current.spent = caller->current.spent, .counts = caller->counts, .next = caller->next};
    pthread_mutex_unlock(&callers.lock);
    rs_caller = NULL;
}

struct rs_caller *rs_caller_create(void) {
    pthread_mutex_lock(&callers.lock);
    struct rs_caller *caller = callers.all;
    while (caller && caller->thread)
        caller = caller->next;
    if (!caller && (caller = calloc(1, sizeof *caller))) {
        caller->next = callers.all;
        callers.all = caller;
    }
    if (caller) {
        caller->thread = gettid();
        caller->current.source = -1;
        caller->readings[0] = caller->readings[1] = rs_open_calls_spending(caller);
    }
    pthread_mutex_unlock(&callers.lock);
    pthread_setspecific(callers.exit_key, caller);
    return rs_caller = rs_callers_check(caller);
}

void rs_caller_take_request_ids(struct rs_caller *caller) {
    unsigned first = atomic_fetch_add(&callers.request_ids, REQUEST_ID_BLOCK) & RS_COUNTER_MASK;
    caller->next_request = (int32_t)first;
    caller->request_limit = (int32_t)RS_MIN(first + REQUEST_ID_BLOCK, RS_COUNTER_MASK);
}

void rs_callers_start(bool concurrent) {
    static const struct rs_collector collector = {.give_open_rows = give_open_rows,
                                                  .answer = answer,
                                                  .after_fork = after_fork,
                                                  .add_sums = add_sums,
                                                  .is_in_call = is_in_call};
    if (rs_callers_in_mpi) /* through a session */
        return;
    rs_callers_concurrent = concurrent;
    callers.loop_pause_ticks = rs_ticks_roughly(LOOP_PAUSE_NS);
    callers.longest_pause_ticks = rs_ticks_roughly(LONGEST_PAUSE_NS);
    callers.least_work_ticks = rs_ticks_roughly(LEAST_WORK_NS);
    callers.first_thread = gettid();
    rs_callers_in_mpi = pthread_key_create(&callers.exit_key, on_thread_exit) == 0;
    rs_collector_register(RS_COLLECTOR_MPI, &collector);
}

void rs_callers_stop(void) {
    pthread_mutex_lock(&callers.lock);
    for (struct rs_caller *caller = callers.all; caller; caller = caller->next)
        rs_caller_flush_polls(caller);
    rs_callers_in_mpi = false;
    pthread_mutex_unlock(&callers.lock);
}
