#include "host/sampler.h"

#include "base/hash.h"
#include "clock/ticks.h"
#include "host/call_tree.h"
#include "host/cpu_use.h"
#include "host/pace.h"
#include "host/peek.h"
#include "host/python_code.h"
#include "runtime/collectors.h"
#include "runtime/environment.h"
#include "runtime/journal.h"
#include "runtime/runtime.h"
#include "runtime/state.h"
#include "system/timed_call.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PAUSED_PERIOD_NS (32 * RS_LEAST_SAMPLE_PERIOD_NS)

/* A thread is busy once it has had this share of a core, between any two looks, for this long. */
#define BUSY_SHARE 0.9
#define BUSY_NS (50 * RS_MS)

enum {
    MOST_THREADS = 4,
    SPARSE_PERIODS = 4, /* between looks at a busy thread, and between all samples of the others */
    LEAST_STACK_BYTES = 16 << 10,
    FIRST_STACK_BYTES = 64 << 10
};

struct slots {
    struct rs_sampled_thread threads[MOST_THREADS];
    struct rs_capture blocked;
    struct rs_native_stack native;
};

static struct sampler {
    atomic_bool has_started, is_stopped;
    atomic_int wanted[MOST_THREADS]; /* thread ids; the first stands for the process */
    sem_t wake;
    struct slots *slots;

    pthread_mutex_t lock;           /* of the tree and of this; held for one sample at a time */
    struct rs_stacks_record latest; /* of the first thread */

    struct rs_pace pace;
    int64_t looked_ns, running_ns, idle_ns; /* of the first thread */
} sampler = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void note_thread(int id) {
    for (size_t i = 0; i < MOST_THREADS; i++)
        if (sampler.wanted[i] == id)
            return;
    for (size_t i = 1; i < MOST_THREADS; i++)
        if (atomic_compare_exchange_strong(&sampler.wanted[i], &(int){0}, id))
            return;
}

/* Not by fstat(), which may wait for a file's server. */
static bool is_stream(int64_t descriptor) {
    char path[48], target[16] = "";
    if (descriptor < 0 || descriptor > INT32_MAX)
        return false;
    snprintf(path, sizeof path, "/proc/self/fd/%d", (int)descriptor);
    return readlink(path, target, sizeof target - 1) > 0 &&
           (*target != '/' || strncmp(target, "/dev/", 5) == 0);
}

static void record(struct rs_sampled_thread *thread, const struct rs_capture *capture) {
    struct rs_native_stack *native = &sampler.slots->native;
    rs_unwind(capture, &thread->root, native);
    size_t wanted = native->needed_bytes > capture->stack_bytes ? 4 * native->needed_bytes
                                                                : 2 * native->needed_bytes;
    wanted = RS_MAX(wanted, thread->wanted_bytes - thread->wanted_bytes / 16);
    thread->wanted_bytes = RS_MIN(RS_MAX(wanted, LEAST_STACK_BYTES), RS_MOST_STACK_BYTES);
    struct rs_stacks_record row = {
        .start = capture->ticks,
        .weight = (int32_t)((capture->weight_ns + 50 * RS_US) / (100 * RS_US) * 100),
        .flags = (int8_t)((capture->is_blocked ? RS_SAMPLE_BLOCKED : 0) |
                          (capture->python.is_collecting ? RS_SAMPLE_COLLECTING : 0) |
                          (is_stream(capture->first_argument) ? RS_SAMPLE_ON_STREAM : 0)),
        .thread = thread->id};
    pthread_mutex_lock(&sampler.lock);
    row.frame = sampler.is_stopped ? -1 : rs_call_tree_add(native, &capture->python);
    if (row.frame >= 0 && rs_state() == RS_RECORDING && !rs_journal_is_filling())
        rs_journal_put_row(rs_table_stacks, &row, sizeof row);
    if (row.frame >= 0 && thread == sampler.slots->threads && row.start > sampler.latest.start)
        sampler.latest = row;
    pthread_mutex_unlock(&sampler.lock);
}

/* `waited_ns` is the time that a look at a blocked thread stands for, or 0 for no look. */
static void sample(size_t slot, int64_t period_ns, int64_t waited_ns) {
    struct rs_sampled_thread *thread = &sampler.slots->threads[slot];
    struct rs_capture *blocked = &sampler.slots->blocked;
    if (!thread->id && !(thread->id = sampler.wanted[slot]))
        return;
    thread->wanted_bytes = thread->wanted_bytes ? thread->wanted_bytes : FIRST_STACK_BYTES;
    thread->python_state = rs_python_thread(thread->id, thread->self);
    rs_capture_set_period(thread, period_ns);
    for (uint64_t filled = thread->filled; thread->emptied < filled; thread->emptied++)
        record(thread, &thread->running[thread->emptied % RS_QUEUED_CAPTURES]);
    if (!waited_ns)
        return;
    if (rs_capture_look(thread, blocked) == RS_THREAD_GONE) {
        rs_capture_close(thread);
        thread->emptied = thread->filled;
        thread->self = thread->python_state = 0;
        sampler.wanted[slot] = thread->id = 0;
    } else if (blocked->ticks) {
        blocked->weight_ns = waited_ns;
        record(thread, blocked);
    }
}

/* The cost outside a window says nothing about the period inside. */
static void reckon(void) {
    int64_t cost_ns = rs_clock_ns(CLOCK_THREAD_CPUTIME_ID), period_ns = sampler.pace.period_ns;
    for (size_t i = 0; i < MOST_THREADS; i++)
        cost_ns += sampler.slots->threads[i].handler_ns;
    rs_pace_reckon(&sampler.pace, rs_clock_ns(CLOCK_MONOTONIC), cost_ns);
    if (rs_state() != RS_RECORDING)
        sampler.pace.period_ns = period_ns;
}

/* The moment in that period of the wall clock at which to look. It falls by chance, so that looks
 * cannot get into step with the program. But it is the same on all ranks, and is also one of those
 * for half the period: ranks that wait for each other then lose the time once, and not in turn. */
static int64_t moment_in(int64_t start_ns, int64_t period_ns) {
    for (;; period_ns /= 2) {
        uint64_t chance = rs_hash_combine((uint64_t)start_ns, (uint64_t)period_ns) >> 16;
        if (period_ns == RS_LEAST_SAMPLE_PERIOD_NS)
            return start_ns + (int64_t)(chance % RS_LEAST_SAMPLE_PERIOD_NS);
        start_ns += chance % 2 ? period_ns / 2 : 0;
    }
}

static int64_t time_until_look(int64_t period_ns) {
    int64_t now_ns = rs_clock_ns(CLOCK_REALTIME), start_ns = now_ns - now_ns % period_ns,
            moment_ns = moment_in(start_ns, period_ns);
    return (moment_ns > now_ns ? moment_ns : moment_in(start_ns + period_ns, period_ns)) - now_ns;
}

/* Outside a window, it only keeps the latest stack. */
static int64_t current_period(void) {
    return rs_state() == RS_RECORDING ? sampler.pace.period_ns : PAUSED_PERIOD_NS;
}

/* Signals then give all its samples. Waking up is most of our cost, so that can be rarer. */
static bool is_first_thread_busy(int64_t now_ns) {
    const struct rs_sampled_thread *thread = sampler.slots->threads;
    int64_t running_ns = thread->has_timer ? rs_thread_cpu_ns(thread->id) : 0;
    if ((double)(running_ns - sampler.running_ns) <
        BUSY_SHARE * (double)(now_ns - sampler.looked_ns))
        sampler.idle_ns = now_ns;
    sampler.running_ns = running_ns;
    sampler.looked_ns = now_ns;
    return now_ns - sampler.idle_ns > BUSY_NS;
}

static void *run(void *unused) {
    rs_peek_claim();
    sampler.pace = rs_pace_begin(rs_clock_ns(CLOCK_MONOTONIC));
    for (int64_t turn = 0; rs_state_is_running() && rs_peek_open(); turn++) {
        bool is_sparse = is_first_thread_busy(rs_clock_ns(CLOCK_MONOTONIC)) &&
                         SPARSE_PERIODS * current_period() <= PAUSED_PERIOD_NS;
        int64_t turn_ns = current_period() * (is_sparse ? SPARSE_PERIODS : 1),
                wake_ns = time_until_look(turn_ns);
        wake_ns += rs_clock_ns(CLOCK_MONOTONIC);
        bool looks = turn && !rs_semaphore_await(&sampler.wake, wake_ns);
        if (sampler.is_stopped || !rs_peek_open())
            break;
        int64_t period_ns = current_period(), others_ns = SPARSE_PERIODS * period_ns;
        sample(0, period_ns, looks ? turn_ns : 0);
        for (size_t slot = 1; slot < MOST_THREADS; slot++)
            sample(slot, others_ns,
                   looks && (is_sparse || turn % SPARSE_PERIODS == 0) ? others_ns : 0);
        reckon();
    }
    for (size_t slot = 0; slot < MOST_THREADS; slot++)
        rs_capture_close(&sampler.slots->threads[slot]);
    rs_peek_close();
    return unused;
}

/* The sampler may be held up inside the lock, and nobody else must be. */
static bool lock_soon(void) {
    for (int tries = 0; tries < 500; tries++) {
        if (pthread_mutex_trylock(&sampler.lock) == 0)
            return true;
        rs_sleep_ns(200 * RS_US);
    }
    return false;
}

void rs_sampler_stop(void) {
    rs_cpu_use_end();
    if (!sampler.slots || atomic_exchange(&sampler.is_stopped, true))
        return;
    sem_post(&sampler.wake);
    if (lock_soon()) /* so that its last definitions are in the journal */
        pthread_mutex_unlock(&sampler.lock);
}

static void stop(enum rs_stop why) {
    (void)why;
    rs_sampler_stop();
}

static void follow_window(bool is_open) {
    if (is_open)
        sem_post(&sampler.wake);
}

static void give_open_rows(rs_open_row_sink *sink) {
    if (rs_state() == RS_RECORDING || sampler.is_stopped || !lock_soon())
        return;
    struct rs_stacks_record row = sampler.latest;
    pthread_mutex_unlock(&sampler.lock);
    row.weight = 0;
    if (row.start)
        sink(rs_table_stacks, &row, sizeof row);
}

static void answer(struct rs_answer *answer) {
    if (!lock_soon())
        return;
    rs_call_tree_describe(sampler.latest.start ? sampler.latest.frame : -1, answer->stack);
    pthread_mutex_unlock(&sampler.lock);
}

/* Timers are not inherited. What the sampler may have been changing is left behind. */
static bool after_fork(void) {
    for (size_t slot = 0; slot < MOST_THREADS; slot++)
        rs_descriptor_close(&sampler.slots->threads[slot].call_file);
    rs_peek_close();
    rs_modules_after_fork();
    rs_python_code_after_fork();
    rs_call_tree_after_fork();
    sampler = (struct sampler){.lock = PTHREAD_MUTEX_INITIALIZER};
    return false;
}

static void note_lack(const char *what) {
    rs_journal_attribute(RS_STACKS_LACK_ATTRIBUTE, what);
}

void rs_sampler_start(void) {
    static const struct rs_collector collector = {.stop = stop,
                                                  .give_open_rows = give_open_rows,
                                                  .answer = answer,
                                                  .follow_window = follow_window,
                                                  .note_thread = note_thread,
                                                  .after_fork = after_fork};
    rs_cpu_use_begin();
    if (rs_environment()->options.no_stacks || atomic_exchange(&sampler.has_started, true))
        return;
    struct slots *slots = rs_peek_open() ? calloc(1, sizeof *slots) : NULL;
    if (!slots) {
        note_lack("all stacks, since /proc/self/mem cannot be read");
        return;
    }
    if (!rs_unwind_open())
        note_lack("the callers of native functions, since libunwind is missing");
    if (!rs_capture_prepare())
        note_lack("the native stacks of running threads, which this kernel cannot give safely");
    const char *unknown = rs_python_find();
    if (unknown)
        rs_runtime_tell_once(
            "python",
            "the stacks of this Python (%.*s) cannot be read, so only native ones are recorded",
            (int)strcspn(unknown, " "), unknown);
    sem_init(&sampler.wake, 0, 0);
    sampler.wanted[0] = gettid();
    slots->threads[0].self = (uintptr_t)pthread_self();
    sampler.slots = slots;
    note_thread(getpid());
    rs_collector_register(RS_COLLECTOR_STACKS, &collector);
    pthread_t thread;
    if (rs_thread_start(&thread, 0, run, NULL) != 0) {
        note_lack("all stacks, since no thread could be started");
        return;
    }
    pthread_setname_np(thread, "rankscope stack");
    pthread_detach(thread);
}
