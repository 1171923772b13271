#include "system/process.h"

#include "base/hash.h"
#include "base/map.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void rs_read_kernel_text(const char *path, char *text, size_t size) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = file >= 0 ? read(file, text, size - 1) : 0;
    text[RS_MAX(count, 0)] = '\0';
    if (file >= 0)
        close(file);
}

struct rs_host_name rs_host_name(void) {
    struct rs_host_name name = {""};
    gethostname(name.text, sizeof name.text - 1);
    return name;
}

struct task {
    char state;            /* 0 if it is gone */
    bool has_left_threads; /* it is a main thread that has ended alone, by pthread_exit() */
    int parent;
    int64_t used_ticks, birth_ticks;
};

/* The fields are numbered as in proc(5). */
static struct task read_task(const char *folder, int id) {
    enum { STATE = 3, PARENT = 4, FLAGS = 9, USER_TIME = 14, SYSTEM_TIME = 15, THREADS = 20 };
    enum { START_TIME = 22, PF_SIGNALED = 0x400 };
    char path[48], text[1024];
    snprintf(path, sizeof path, "%s/%d/stat", folder, id);
    rs_read_kernel_text(path, text, sizeof text);
    struct task task = {0};
    const char *field = strrchr(text, ')');
    bool was_killed = false;
    for (int i = STATE; field && i <= START_TIME && (field = strchr(field + 1, ' ')); i++) {
        if (i == STATE)
            task.state = field[1];
        if (i == PARENT)
            task.parent = (int)strtol(field, NULL, 10);
        if (i == FLAGS)
            was_killed = strtoul(field, NULL, 10) & PF_SIGNALED;
        if (i == THREADS)
            task.has_left_threads = task.state == 'Z' && !was_killed && strtol(field, NULL, 10) > 1;
        if (i == USER_TIME || i == SYSTEM_TIME)
            task.used_ticks += strtoll(field, NULL, 10);
        if (i == START_TIME)
            task.birth_ticks = strtoll(field, NULL, 10);
    }
    return task;
}

int64_t rs_process_birth(int pid) {
    struct task task = read_task("/proc", pid);
    bool lives = task.state == 'Z' ? task.has_left_threads : task.state != 0;
    return lives ? task.birth_ticks + 1 : 0;
}

int rs_process_parent(int pid) {
    return read_task("/proc", pid).parent;
}

int64_t rs_process_start_ns(int pid) {
    int64_t birth = rs_process_birth(pid);
    int64_t boot_ns = rs_clock_ns(CLOCK_REALTIME) - rs_clock_ns(CLOCK_BOOTTIME);
    return birth ? boot_ns + birth * (RS_SECOND / sysconf(_SC_CLK_TCK)) : 0;
}

uint64_t rs_process_id_space(void) {
    char boot[40], self[16] = "";
    struct stat ids;
    rs_read_kernel_text("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    bool is_known = *boot && stat("/proc/self/ns/pid", &ids) == 0 &&
                    readlink("/proc/self", self, sizeof self - 1) > 0 &&
                    strtol(self, NULL, 10) == getpid(); /* else /proc is another namespace's */
    return is_known ? rs_hash_text(ids.st_ino, boot) : (uint64_t)rs_clock_ns(CLOCK_REALTIME);
}

bool rs_process_inherits(const char *variable) {
    char path[32], *entry = NULL;
    snprintf(path, sizeof path, "/proc/%d/environ", (int)getppid());
    const char *value = getenv(variable);
    FILE *variables = value ? fopen(path, "re") : NULL;
    if (!variables)
        return false;
    bool found = false;
    size_t length = strlen(variable), capacity = 0;
    while (!found && getdelim(&entry, &capacity, '\0', variables) > 0)
        found = strncmp(entry, variable, length) == 0 && entry[length] == '=' &&
                strcmp(entry + length + 1, value) == 0;
    free(entry);
    fclose(variables);
    return found;
}

uint64_t rs_process_hash_option(int pid, const char *option) {
    char path[32], *word = NULL;
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    FILE *words = fopen(path, "re");
    uint64_t hash = 0;
    size_t capacity = 0;
    for (bool follows = false; words && !hash && getdelim(&word, &capacity, '\0', words) > 0;) {
        hash = follows ? rs_hash_text(0, word) | 1 : 0;
        follows = strcmp(word, option) == 0;
    }
    free(word);
    if (words)
        fclose(words);
    return hash;
}

bool rs_process_has_open(int pid, int64_t birth, const struct stat *file) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return rs_process_birth(pid) == birth;
    bool found = false;
    struct stat open_file;
    for (const struct dirent *entry; !found && (entry = readdir(descriptors));)
        found = fstatat(dirfd(descriptors), entry->d_name, &open_file, 0) == 0
                    ? open_file.st_dev == file->st_dev && open_file.st_ino == file->st_ino
                    : errno != ENOENT && rs_process_birth(pid) == birth;
    closedir(descriptors);
    /* The list is the main thread's. */
    return found || (read_task("/proc", pid).has_left_threads && rs_process_birth(pid) == birth);
}

/* `due` has, by thread, the time that it will have used after a whole tick more. */
static bool all_had_turns(struct rs_map *due) {
    static const char folder[] = "/proc/self/task";
    DIR *threads = opendir(folder);
    if (!threads)
        return false;
    bool all = true;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        int id = (int)strtol(entry->d_name, NULL, 10);
        if (!id || id == gettid())
            continue;
        struct task task = read_task(folder, id);
        struct rs_map_slot *slot = rs_map_insert(due, rs_map_key32(id));
        if (slot && !slot->value.number)
            slot->value.number = (uint64_t)task.used_ticks + 3; /* two sums are rounded down */
        all &= (task.state != 'R' && task.state != 'D') ||
               (slot && (uint64_t)task.used_ticks >= slot->value.number);
    }
    closedir(threads);
    return all;
}

/* One look is not enough: a thread may wake another that has just been seen asleep. */
bool rs_process_await_turns(int64_t timeout_ns) {
    enum { LOOKS = 3 };
    int64_t deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + timeout_ns;
    struct rs_map due = {0};
    int good_looks = 0;
    while (good_looks < LOOKS && rs_clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
        good_looks = all_had_turns(&due) ? good_looks + 1 : 0;
        rs_sleep_ns(2 * RS_MS);
    }
    rs_map_free(&due);
    return good_looks == LOOKS;
}

int64_t rs_process_others_cpu_ns(void) {
    return rs_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - rs_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}
