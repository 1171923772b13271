/* sampled HABIT SECONDS: does one thing that a sampler could upset, again and again, and aborts if
 * anything is amiss. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))

static void fail(const char *condition) {
    fprintf(stderr, "%s does not hold; errno is %d\n", condition, errno);
    abort();
}

static double seconds_of(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void spin(double seconds) {
    errno = EDOM;
    for (double end = seconds_of(CLOCK_MONOTONIC) + seconds; seconds_of(CLOCK_MONOTONIC) < end;)
        CHECK(errno == EDOM);
}

/* Each of these returns EINTR after any handler, whatever its flags. */
static void brief_calls(void) {
    static int epoll;
    epoll = epoll ? epoll : epoll_create1(0);
    const struct timespec brief = {0, 1000};
    struct epoll_event event;
    sigset_t all, none, before;
    sigfillset(&all);
    sigemptyset(&none);
    prctl(PR_SET_TIMERSLACK, 1);
    for (int i = 0; i < 200; i++) {
        CHECK(nanosleep(&brief, NULL) == 0);
        CHECK(select(0, NULL, NULL, NULL, &(struct timeval){0, 1}) == 0);
        CHECK(poll(NULL, 0, 0) == 0);
    }
    CHECK(epoll_wait(epoll, &event, 1, 1) == 0);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    spin(0.002);
    CHECK(ppoll(NULL, 0, &brief, &none) == 0);
    spin(0.002);
    CHECK(sigtimedwait(&all, NULL, &brief) == -1 && errno == EAGAIN);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static volatile sig_atomic_t ticks;

static void count_tick(int number) {
    if (number != SIGPROF)
        abort();
    ticks++;
}

/* It takes every signal, and profiles itself. */
static void own_profiler(void) {
    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGABRT ? SIG_DFL : count_tick);
    ticks = 0;
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
    double before = seconds_of(CLOCK_PROCESS_CPUTIME_ID);
    while (ticks < 10)
        spin(0.001);
    double used = seconds_of(CLOCK_PROCESS_CPUTIME_ID) - before;
    CHECK(used > 0.1);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
}

static void *change_user(void *unused) {
    CHECK(setuid(getuid()) == 0);
    return unused;
}

/* The C library signals all threads for that. */
static void set_ids(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, change_user, NULL) == 0);
    spin(0.0005);
    pthread_join(thread, NULL);
}

static void load_library(void) {
    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    CHECK(library);
    dlclose(library);
}

static void load_and_fork(void) {
    int status;
    for (int i = 0; i < 20; i++)
        load_library();
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        load_library();
        free(malloc(100));
        execl("/bin/true", "true", NULL);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void generated_code(void) {
#if defined(__x86_64__)
    /* It spoils the frame pointer, and counts down from its argument. */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xfd, 0x48, 0xff,
                                         0xcf, 0x75, 0xfb, 0x5d, 0xc3};
    void *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((void (*)(long))memcpy(page, code, sizeof code))(1 << 22);
    munmap(page, sizeof code);
#endif
    spin(0.001);
}

static void fibre(void) {
    spin(0.002);
    usleep(500);
}

/* Its stack is unmapped at once, and nothing is mapped above it. */
static void fibres(void) {
    enum { BYTES = 32 << 10 };
    ucontext_t own, other;
    char *stack =
        mmap(NULL, 2UL * BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(stack + BYTES, BYTES);
    getcontext(&other);
    other.uc_stack = (stack_t){.ss_sp = stack, .ss_size = BYTES};
    other.uc_link = &own;
    makecontext(&other, fibre, 0);
    CHECK(swapcontext(&own, &other) == 0);
    munmap(stack, BYTES);
}

/* It puts a file of its own in the place of the sampler's. */
static void take_descriptors(void) {
    int own = open("own", O_RDWR | O_CREAT, 0600), taken[256], count = 0;
    for (int number = 3; number < 256; number++) {
        char path[32], target[64] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", number);
        if (readlink(path, target, sizeof target - 1) > 0 &&
            (strstr(target, "/mem") || strstr(target, "/syscall")))
            taken[count++] = dup2(own, number);
    }
    spin(0.05);
    while (count--)
        CHECK(write(taken[count], "x", 1) == 1 && close(taken[count]) == 0);
    close(own);
}

static void forbid_tracing(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                &(struct sock_fprog){sizeof rules / sizeof *rules, rules}) == 0);
}

int main(int argc, char **argv) {
#define HABIT(name) \
    { #name, name }
    static const struct {
        const char *name;
        void (*run)(void);
    } habits[] = {HABIT(brief_calls),     HABIT(own_profiler),   HABIT(set_ids),
                  HABIT(load_and_fork),   HABIT(generated_code), HABIT(fibres),
                  HABIT(take_descriptors)};
    forbid_tracing();
    MPI_Init(&argc, &argv);
    double end = seconds_of(CLOCK_MONOTONIC) + strtod(argv[2], NULL);
    for (size_t i = 0; i < sizeof habits / sizeof *habits; i++)
        while (strcmp(argv[1], habits[i].name) == 0 && seconds_of(CLOCK_MONOTONIC) < end)
            habits[i].run();
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    return MPI_Finalize();
}
