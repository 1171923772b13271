#include "base/process.h"

#include "base/map.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct task {
    char state; /* 0 if it is gone */
    int64_t used_ticks, birth_ticks;
};

/* The fields are numbered as in proc(5). */
static struct task read_task(const char *folder, int id) {
    enum { STATE = 3, USER_TIME = 14, SYSTEM_TIME = 15, START_TIME = 22 };
    char path[48], text[1024] = "";
    snprintf(path, sizeof path, "%s/%d/stat", folder, id);
    struct task task = {0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return task;
    const char *field = read(file, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(file);
    for (int i = STATE; field && i <= START_TIME && (field = strchr(field + 1, ' ')); i++) {
        if (i == STATE && field[1] != 'Z')
            task.state = field[1];
        if (i == USER_TIME || i == SYSTEM_TIME)
            task.used_ticks += strtoll(field, NULL, 10);
        if (i == START_TIME)
            task.birth_ticks = strtoll(field, NULL, 10);
    }
    return task;
}

int64_t rs_process_birth(int pid) {
    struct task task = read_task("/proc", pid);
    return task.state ? task.birth_ticks + 1 : 0;
}

bool rs_process_has_open(int pid, const struct stat *file) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return false;
    bool found = false;
    struct stat open_file;
    for (const struct dirent *entry; !found && (entry = readdir(descriptors));)
        found = fstatat(dirfd(descriptors), entry->d_name, &open_file, 0) == 0 &&
                open_file.st_dev == file->st_dev && open_file.st_ino == file->st_ino;
    closedir(descriptors);
    return found;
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
bool rs_process_await_turns(int64_t patience_ns) {
    enum { LOOKS = 3 };
    int64_t deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + patience_ns;
    struct rs_map due = {0};
    int good_looks = 0;
    while (good_looks < LOOKS && rs_clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
        good_looks = all_had_turns(&due) ? good_looks + 1 : 0;
        rs_sleep_ns(2 * RS_MS);
    }
    rs_map_free(&due);
    return good_looks == LOOKS;
}
