#include "host/capture.h"

#include "clock/ticks.h"
#include "host/peek.h"
#include "system/process.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <ucontext.h>
#include <unistd.h>

/* The C library keeps this signal for setuid() in a process with threads. A program can neither
 * handle it, block it nor wait for it, so it gets in the way of nothing of the program's. That is
 * also why it takes system calls to use it. */
enum { SIGNAL = 33 };

enum { USER_CLOCK = 5, WHOLE_CLOCK = 6 }; /* the low bits of a thread's clock id */
enum { RED_ZONE_BYTES = 128, MOST_PERIODS = 4 };

struct kernel_action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

static struct kernel_action libcs_action;
static int clock_kind; /* 0 without signals */

static clockid_t clock_of(int id, int kind) {
    return (clockid_t)(~(unsigned)id << 3 | (unsigned)kind);
}

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    return syscall(SYS_clock_gettime, clock, &now) == 0 ? rs_timespec_ns(now) : -1;
}

int64_t rs_thread_cpu_ns(int id) {
    return read_clock(clock_of(id, WHOLE_CLOCK));
}

static void copy_stacks(struct rs_sampled_thread *thread, struct rs_capture *capture) {
    uintptr_t top = capture->registers[RS_STACK_POINTER];
    capture->stack_start = top ? top - RED_ZONE_BYTES : 0;
    capture->stack_bytes = rs_peek(capture->stack_start, capture->stack, thread->wanted_bytes);
    rs_python_walk(thread->python_state, &capture->python);
}

static void take_registers(const mcontext_t *context, struct rs_capture *capture) {
#if defined(__x86_64__)
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (size_t i = 0; i < RS_COUNT_OF(order); i++)
        capture->registers[i] = (uintptr_t)context->gregs[order[i]];
    bool left_call = context->gregs[REG_RCX] == context->gregs[REG_RIP];
    capture->first_argument = left_call ? context->gregs[REG_RDI] : -1;
#elif defined(__aarch64__)
    for (size_t i = 0; i < RS_STACK_POINTER; i++)
        capture->registers[i] = context->regs[i];
    capture->registers[RS_STACK_POINTER] = context->sp;
    capture->registers[RS_PROGRAM_COUNTER] = context->pc;
    capture->first_argument = -1;
#else
    (void)context, (void)capture;
#endif
}

/* It takes no lock, allocates nothing, and reads the program's memory only through the kernel. */
static void on_signal(int number, siginfo_t *details, void *context) {
    if (details->si_code != SI_TIMER) {
        libcs_action.handler(number, details, context);
        return;
    }
    struct rs_sampled_thread *thread = details->si_value.sival_ptr;
    if (thread->filled - thread->emptied == RS_QUEUED_CAPTURES)
        return;
    int saved_errno = errno;
    struct rs_capture *capture = &thread->running[thread->filled % RS_QUEUED_CAPTURES];
    int64_t cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    thread->self = (uintptr_t)pthread_self();
    capture->ticks = rs_ticks();
    capture->weight_ns = RS_MIN(cpu_ns - thread->cpu_ns, MOST_PERIODS * thread->period_ns);
    take_registers(&((const ucontext_t *)context)->uc_mcontext, capture);
    copy_stacks(thread, capture);
    thread->cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    thread->handler_ns += thread->cpu_ns - cpu_ns;
    thread->filled++;
    errno = saved_errno;
}

static bool has_text(const char *path) {
    char start[2];
    rs_read_kernel_text(path, start, sizeof start);
    return *start >= '0';
}

/* Newer kernels let a timer of CPU time expire only as the thread returns from the kernel. Older
 * ones do so in a tick, which is harmless for a timer that only counts ticks in the program's own
 * code. Cores without ticks count that otherwise, and so does an emulated kernel, which lacks the
 * file. */
static int choose_clock(void) {
    struct utsname system;
    char *rest = system.release;
    long version = uname(&system) == 0 ? 100 * strtol(rest, &rest, 10) : 0;
    version += version ? strtol(rest + 1, NULL, 10) : 0;
#if defined(__x86_64__)
    bool expires_on_return = version >= 510;
#elif defined(__aarch64__)
    bool expires_on_return = version >= 517;
#else
    bool expires_on_return = false;
    return 0;
#endif
    if (!has_text("/proc/thread-self/syscall"))
        return 0;
    return expires_on_return                               ? WHOLE_CLOCK
           : has_text("/sys/devices/system/cpu/nohz_full") ? 0
                                                           : USER_CLOCK;
}

bool rs_capture_prepare(void) {
    struct kernel_action action;
    if (clock_kind || syscall(SYS_rt_sigaction, SIGNAL, NULL, &action, sizeof action.mask) != 0 ||
        !(action.flags & SA_SIGINFO) || !action.handler || !choose_clock())
        return clock_kind;
    libcs_action = action;
    action.handler = on_signal;
    action.flags |= SA_ONSTACK | SA_RESTART;
    if (syscall(SYS_rt_sigaction, SIGNAL, &action, NULL, sizeof action.mask) == 0)
        clock_kind = choose_clock();
    return clock_kind;
}

/* A timer that began anew with each change would never expire for a thread that seldom runs. */
static void set_timer(const struct rs_sampled_thread *thread, int64_t old_ns, int64_t period_ns) {
    struct itimerspec times = {{0, 0}, {0, 0}};
    syscall(SYS_timer_gettime, thread->timer, &times);
    int64_t left_ns = rs_timespec_ns(times.it_value),
            first_ns = left_ns && old_ns ? RS_MAX(left_ns * period_ns / old_ns, 1) : period_ns;
    times = (struct itimerspec){rs_timespec_of(period_ns), rs_timespec_of(first_ns)};
    syscall(SYS_timer_settime, thread->timer, 0, &times, NULL);
}

void rs_capture_set_period(struct rs_sampled_thread *thread, int64_t period_ns) {
    if (period_ns == thread->period_ns)
        return;
    struct sigevent event = {
        .sigev_value.sival_ptr = thread, .sigev_signo = SIGNAL, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = thread->id;
    if (clock_kind && !thread->has_timer)
        thread->has_timer = syscall(SYS_timer_create, clock_of(thread->id, clock_kind), &event,
                                    &thread->timer) == 0;
    if (!thread->period_ns)
        thread->cpu_ns = rs_thread_cpu_ns(thread->id);
    int64_t old_ns = atomic_exchange(&thread->period_ns, period_ns);
    if (thread->has_timer)
        set_timer(thread, old_ns, period_ns);
}

void rs_capture_close(struct rs_sampled_thread *thread) {
    if (thread->has_timer)
        syscall(SYS_timer_delete, thread->timer);
    thread->has_timer = false;
    thread->period_ns = 0;
    rs_descriptor_close(&thread->call_file);
}

/* "running"; or the call's number and six arguments, or -1; and then the two registers. */
struct call_line {
    char text[192];
};

static struct call_line read_call(struct rs_sampled_thread *thread) {
    struct call_line line = {""};
    int file = rs_descriptor_number(&thread->call_file);
    if (file < 0) {
        snprintf(line.text, sizeof line.text, "/proc/self/task/%d/syscall", thread->id);
        thread->call_file = rs_descriptor_of(open(line.text, O_RDONLY | O_CLOEXEC));
        file = rs_descriptor_number(&thread->call_file);
    }
    long size = syscall(SYS_pread64, file, line.text, sizeof line.text - 1, 0);
    line.text[RS_MAX(size, 0)] = '\0';
    return line;
}

static void take_call(char *text, struct rs_capture *capture) {
    enum { MOST_WORDS = 9 };
    uintptr_t words[MOST_WORDS] = {0};
    size_t count = 0;
    while (count < MOST_WORDS && *text && *text != '\n')
        words[count++] = strtoull(text, &text, 0);
    capture->first_argument = count == MOST_WORDS ? (int64_t)words[1] : -1;
    capture->registers[RS_STACK_POINTER] = count > 2 ? words[count - 2] : 0;
    capture->registers[RS_PROGRAM_COUNTER] = count > 2 ? words[count - 1] : 0;
}

enum rs_thread_state rs_capture_look(struct rs_sampled_thread *thread, struct rs_capture *capture) {
    struct call_line line = read_call(thread);
    enum rs_thread_state state = *line.text == 'r'                  ? RS_THREAD_RUNNABLE
                                 : *line.text                       ? RS_THREAD_BLOCKED
                                 : rs_thread_cpu_ns(thread->id) < 0 ? RS_THREAD_GONE
                                                                    : RS_THREAD_UNKNOWN;
    capture->ticks = 0;
    if (state == RS_THREAD_GONE || (state == RS_THREAD_RUNNABLE && thread->has_timer))
        return state;
    int64_t ticks = rs_ticks(), cpu_ns = rs_thread_cpu_ns(thread->id);
    memset(capture->registers, 0, sizeof capture->registers);
    capture->is_blocked = state == RS_THREAD_BLOCKED;
    capture->first_argument = -1;
    if (capture->is_blocked)
        take_call(line.text, capture);
    copy_stacks(thread, capture);
    /* If it has woken meanwhile, the copy may be of two stacks. */
    if (!capture->is_blocked ||
        (rs_thread_cpu_ns(thread->id) == cpu_ns && *read_call(thread).text != 'r'))
        capture->ticks = ticks;
    return state;
}
