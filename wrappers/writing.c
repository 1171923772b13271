#include "wrappers/writing.h"

#include "base/text.h"
#include "runtime/environment.h"
#include "system/memory.h"
#include "system/timed_call.h"
#include "wrappers/lifecycle.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

/* The writers keep to the deadline by themselves, between steps, unless a step hangs. */
#define GRACE_NS (15 * RS_SECOND)

/* More than the write takes, since Open MPI crashes where it cannot allocate. */
#define NEEDED_BYTES (64 * RS_MIB)
#define NEEDED_ADDRESSES (512 * RS_MIB)

static struct {
    __typeof__(rankscope_store_write) *write;
    struct rs_store_task task;
    int stop_signal; /* one that the program does not handle; or 0 */
    sem_t ended;
    bool is_written;
} writing;

static bool has_memory(void) {
    struct rs_free_memory memory = rs_memory_free();
    return memory.own_bytes >= NEEDED_ADDRESSES &&
           memory.shared_bytes / rs_launcher_local_size(rs_lifecycle.identity.size) >= NEEDED_BYTES;
}

bool rs_writing_prepare(const struct rs_store_task *task) {
    /* An HDF5 in the global scope would capture the module's symbols, whatever its version. ROMIO
     * hangs at a limit on file size. A rank without a spool may be unable to write. */
    struct rlimit file_size;
    if (dlsym(RTLD_DEFAULT, "H5open") || !task->spool || rs_timed_call_is_overdue() ||
        rs_clock_ns(CLOCK_MONOTONIC) > task->deadline_ns || !has_memory() ||
        getrlimit(RLIMIT_FSIZE, &file_size) != 0 || file_size.rlim_cur != RLIM_INFINITY)
        return false;
    /* Libraries of one family have several names, and the module must not bring a second. */
    void *linked = dlopen(RS_MPI_SONAME, RTLD_LAZY | RTLD_NOLOAD);
    char *path = linked == rs_pmpi.library
                     ? rs_text_format("%s/" RS_FAMILY_NAME "/store.so", rs_environment()->modules)
                     : NULL;
    void *module = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    free(path);
    writing.write = module ? dlsym(module, "rankscope_store_write") : NULL;
    dlerror();
    return writing.write != NULL;
}

static void *write_file(void *unused) {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, writing.stop_signal);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    writing.is_written = writing.write(&writing.task);
    sem_post(&writing.ended);
    return unused;
}

static int find_unused_signal(void) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    struct sigaction action;
    for (int number = SIGRTMAX - 1; number > SIGRTMIN; number--)
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL &&
            !sigismember(&blocked, number))
            return number;
    return 0;
}

static void sleep_for_good(int number) {
    (void)number;
    for (;;)
        pause();
}

/* A thread that waits for the disk takes the signal before it does anything else. */
static void stop_for_good(pthread_t thread) {
    struct sigaction action = {.sa_handler = sleep_for_good};
    sigfillset(&action.sa_mask);
    if (sigaction(writing.stop_signal, &action, NULL) == 0)
        pthread_kill(thread, writing.stop_signal);
    pthread_detach(thread);
}

/* No call of MPI-IO can be given a time limit, or be interrupted. So the write has a thread of its
 * own, which can be left behind. It is the only one in MPI meanwhile, and Open MPI ties nothing to
 * a thread. */
enum rs_writing_outcome rs_writing_run(const struct rs_store_task *task) {
    writing.task = *task;
    writing.stop_signal = find_unused_signal();
    sem_init(&writing.ended, 0, 0);
    rs_calls_are_ours = true;
    /* ROMIO calls srand(). A program may have other functions of these names, as NWChem has. */
    void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    __typeof__(initstate) *start_generator = dlsym(libc, "initstate");
    __typeof__(setstate) *set_generator = dlsym(libc, "setstate");
    static int32_t own_generator[32];
    char *generator = start_generator(1, (char *)own_generator, sizeof own_generator);
    pthread_t thread;
    bool has_thread = rs_thread_start(&thread, 0, write_file, NULL) == 0;
    if (!has_thread)
        writing.is_written = writing.write(task);
    bool has_ended =
        !has_thread || rs_semaphore_await(&writing.ended, task->deadline_ns + GRACE_NS);
    if (has_thread && has_ended)
        pthread_join(thread, NULL);
    else if (has_thread)
        stop_for_good(thread);
    set_generator(generator);
    rs_calls_are_ours = false;
    return !has_ended           ? RS_WRITING_HUNG
           : writing.is_written ? RS_WRITING_DONE
                                : RS_WRITING_DECLINED;
}
