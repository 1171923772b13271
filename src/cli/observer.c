#include "cli/observer.h"

#include "base/hash.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/vector.h"
#include "format/spool.h"
#include "job/launcher.h"
#include "system/host_lock.h"
#include "system/options.h"
#include "system/path.h"
#include "system/process.h"
#include "system/timed_call.h"

#include <elf.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FIRST_PAUSE_NS (10 * RS_MS)
#define LONGEST_PAUSE_NS (5 * RS_SECOND)
/* For the host's other tasks, which may use a GPU where rank 0 does not. */
#define LINGERING_NS (2 * RS_SECOND)

struct observer {
    const char *program, *output;
    int pid, launcher, host_lock;
    int64_t birth, start_ns;
    char reason[RS_MESSAGE_BYTES / 2]; /* what it has seen, or "" */
    bool is_certain;                   /* that the program uses MPI or CUDA */
};

typedef RS_VECTOR(int) pid_list;

static void add_children(int pid, pid_list *pids) {
    char pattern[64];
    glob_t files = {0};
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", pid);
    glob(pattern, GLOB_NOSORT, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        FILE *file = fopen(files.gl_pathv[i], "re");
        for (char word[16]; file && fscanf(file, "%15s", word) == 1;)
            (void)rs_vector_push(pids, (int)strtol(word, NULL, 10));
        if (file)
            fclose(file);
    }
    globfree(&files);
}

static void note(struct observer *observer, const char *program, const char *what,
                 bool is_certain) {
    if (observer->is_certain || (*observer->reason && !is_certain))
        return;
    snprintf(observer->reason, sizeof observer->reason, "%.200s %s", basename(program), what);
    observer->is_certain = is_certain;
}

/* A static program may only be a launcher of others, as many container runtimes are. */
static void look_at_file(struct observer *observer, const char *path, const char *name) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    struct stat facts = {0};
    const Elf64_Ehdr *header =
        file >= 0 && fstat(file, &facts) == 0 && facts.st_size > (off_t)sizeof *header
            ? mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, file, 0)
            : MAP_FAILED;
    close(file);
    if (header == MAP_FAILED)
        return;
    size_t size = (size_t)facts.st_size;
    bool is_static = memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
                     header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_phoff < size &&
                     header->e_phnum * sizeof(Elf64_Phdr) <= size - header->e_phoff;
    for (size_t i = 0; is_static && i < header->e_phnum; i++)
        is_static =
            ((const Elf64_Phdr *)((const char *)header + header->e_phoff))[i].p_type != PT_INTERP;
    if (is_static)
        note(observer, name,
             "is linked statically, so nothing can be preloaded into it; link it dynamically",
             memmem(header, size, "MPI_Init", strlen("MPI_Init")));
    munmap((void *)header, size);
}

/* Right after the start, the process may still be `rankscope run`, or be loading its libraries. */
static void look_at_process(struct observer *observer, int pid) {
    char path[48], program[PATH_MAX] = "";
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    if (readlink(path, program, sizeof program - 1) <= 0 ||
        strcmp(basename(program), "rankscope") == 0)
        return;
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    bool has_preload = false, has_libc = false, needs_preload = false;
    for (char line[PATH_MAX]; maps && fgets(line, sizeof line, maps);) {
        has_preload |= strstr(line, "/librankscope.so") != NULL;
        has_libc |= strstr(line, "/libc.so") || strstr(line, "/libc-");
        needs_preload |= strstr(line, "/libmpi.so") || strstr(line, "/libcuda.so");
    }
    if (maps)
        fclose(maps);
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    if (needs_preload && !has_preload)
        note(observer, program,
             "has lost LD_PRELOAD, as when a script or a container replaces it; put 'rankscope "
             "run' directly before it",
             true);
    else if (!has_libc && !*observer->reason)
        look_at_file(observer, path, program);
}

static void look_at_processes(struct observer *observer) {
    pid_list pids = {0};
    (void)rs_vector_push(&pids, observer->pid);
    for (size_t i = 0; i < pids.count && !observer->is_certain; i++) {
        look_at_process(observer, pids.items[i]);
        add_children(pids.items[i], &pids);
    }
    rs_vector_free(&pids);
}

/* As execvp finds it, and else in the current folder. */
static void look_at_program(struct observer *observer) {
    const char *folders = strchr(observer->program, '/') ? NULL : getenv("PATH");
    char path[PATH_MAX];
    for (size_t length; folders && *folders; folders += length + (folders[length] == ':')) {
        length = strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s/%s", (int)length, folders, observer->program);
        if (access(path, X_OK) == 0) {
            look_at_file(observer, path, path);
            return;
        }
    }
    look_at_file(observer, observer->program, observer->program);
}

/* A process on another host, or in a container with a network of its own, cannot connect. Any field
 * of the name, and any tag, may stand for anything. */
static bool has_left_output(const struct observer *observer) {
    const char *output = observer->output ? observer->output : "rankscope-%i.h5";
    const char *ending = strrchr(basename(output), '.');
    char pattern[2 * PATH_MAX + 2], *to = pattern;
    for (const char *at = output; *at && at != ending && to < pattern + sizeof pattern - 4; at++) {
        bool is_field = *at == '%' && at[1] && at[1] != '%';
        at += is_field ? 1 + strspn(at + 1, "0123456789") : *at == '%' && at[1] == '%';
        if (!*at)
            break;
        to += is_field ? sprintf(to, "*") : sprintf(to, *at == '/' ? "%c" : "\\%c", *at);
    }
    sprintf(to, "*");
    rs_path_refresh(output);
    glob_t paths = {0};
    glob(pattern, GLOB_NOSORT, NULL, &paths);
    bool found = false;
    struct stat facts;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        const char *own_ending = strrchr(paths.gl_pathv[i], '.');
        bool is_ours = !ending || (own_ending && (strcmp(own_ending, ending) == 0 ||
                                                  strcmp(own_ending, RS_SPOOL_ENDING) == 0));
        found |= is_ours && stat(paths.gl_pathv[i], &facts) == 0 &&
                 rs_timespec_ns(facts.st_mtim) >= observer->start_ns;
    }
    globfree(&paths);
    return found;
}

static bool is_released(const struct observer *observer, int ending, int64_t timeout_ns) {
    struct pollfd events[] = {{observer->host_lock, POLLIN, 0}, {ending, POLLIN, 0}};
    return poll(events, RS_COUNT_OF(events), (int)(timeout_ns / RS_MS)) > 0 && events[0].revents;
}

static bool has_other_tasks(const struct observer *observer) {
    pid_list pids = {0};
    add_children(observer->launcher, &pids);
    bool found = false;
    RS_VECTOR_EACH (pid, &pids)
        found |= *pid != getpid() && rs_process_birth(*pid);
    rs_vector_free(&pids);
    return found;
}

/* Returns whether there is something to say. Slurm kills what a step's tasks leave behind, so there
 * a certain reason is given at once. */
static bool observe(struct observer *observer) {
    int ending = (int)syscall(SYS_pidfd_open, observer->pid, 0);
    look_at_program(observer);
    for (int64_t pause_ns = FIRST_PAUSE_NS; rs_process_birth(observer->pid) == observer->birth;
         pause_ns = RS_MIN(pause_ns + pause_ns / 4, LONGEST_PAUSE_NS)) {
        if (observer->is_certain && rs_launcher_step())
            return true;
        if (is_released(observer, ending, pause_ns))
            return false;
        look_at_processes(observer);
    }
    int64_t deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + LINGERING_NS;
    while (!observer->is_certain && rs_launcher_size() > 1 && has_other_tasks(observer) &&
           rs_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        if (is_released(observer, -1, FIRST_PAUSE_NS))
            return false;
    alarm(RS_DISK_TIMEOUT_NS / RS_SECOND); /* the launcher waits for our stderr */
    return !is_released(observer, -1, 0) && !has_left_output(observer);
}

static _Noreturn void run(struct observer *observer) {
    prctl(PR_SET_NAME, "rankscope-run");
    rs_close_other_files(observer->host_lock); /* the program or its launcher may wait on them */
    if (observe(observer))
        rs_message(
            "nothing %s recorded%s: %s", observer->is_certain && rs_launcher_step() ? "is" : "was",
            rs_launcher_size() > 1 ? " in rank 0" : "",
            *observer->reason ? observer->reason
                              : "no process with the preload used MPI or CUDA. If this program "
                                "does, a script or a container has dropped LD_PRELOAD "
                                "or set RANKSCOPE_OFF");
    _exit(0);
}

void rs_observer_start(const char *program, const char *output) {
    /* We take over from an outer one. */
    rs_host_lock_notify(RS_OBSERVER_VARIABLE, getenv(RS_OBSERVER_VARIABLE));

    char key[RS_JOB_ID_BYTES];
    rs_launcher_job_id(key);
    setenv(RS_OBSERVER_VARIABLE, key, true);
    /* The first process of a container would get the observer as its child. */
    if (rs_launcher_rank() != 0 || getpid() == 1)
        return;
    struct rs_descriptor host_lock = rs_host_lock_take(RS_OBSERVER_VARIABLE, rs_hash_text(0, key));
    struct observer observer = {program,
                                output,
                                getpid(),
                                getppid(),
                                host_lock.number,
                                rs_process_birth(getpid()),
                                .start_ns = rs_clock_ns(CLOCK_REALTIME_COARSE)};
    if (host_lock.is_open && observer.birth) {
        rs_host_lock_listen(&host_lock);
        pid_t between = fork();
        if (between == 0 && fork() == 0)
            run(&observer);
        if (between == 0)
            _exit(0);
        if (between > 0)
            waitpid(between, NULL, 0);
    }
    rs_descriptor_close(&host_lock);
}
