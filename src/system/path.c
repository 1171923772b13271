#include "system/path.h"

#include "base/numbers.h"
#include "base/text.h"
#include "base/vector.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* POSIX's dirname, beside GNU's basename, which leaves its argument alone. */
#include <libgen.h>
#undef basename

enum { MOST_LINKS = 40 };

char *rs_path_absolute(const char *path) {
    char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = here ? rs_text_format("%s/%s", here, path) : rs_text_format("%s", path);
    free(here);
    return absolute;
}

char *rs_pattern_absolute(const char *pattern) {
    char *path = rs_path_absolute(pattern);
    char *escaped = path ? rs_allocate(2 * strlen(path) + 1, 1) : NULL, *to = escaped;
    size_t folder_length = escaped ? strlen(path) - strlen(pattern) : 0;
    for (size_t i = 0; escaped && path[i]; i++) {
        if (path[i] == '%' && i < folder_length)
            *to++ = '%';
        *to++ = path[i];
    }
    free(path);
    return escaped;
}

char *rs_path_folder(const char *path) {
    char *copy = rs_text_format("%s", path);
    char *folder = copy ? rs_text_format("%s", dirname(copy)) : NULL;
    free(copy);
    return folder;
}

char *rs_path_with_tag(const char *path, const char *tag) {
    const char *ending = strrchr(path, '.');
    if (!ending || strchr(ending, '/'))
        ending = path + strlen(path);
    return rs_text_format("%.*s.%s%s", (int)(ending - path), path, tag, ending);
}

char *rs_path_target(const char *path) {
    char *target = rs_text_format("%s", path);
    for (int links = 0; target && links < MOST_LINKS; links++) {
        char text[PATH_MAX] = "";
        if (readlink(target, text, sizeof text - 1) <= 0)
            break;
        int folder_length = *text == '/' ? 0 : (int)(basename(target) - target);
        char *next = rs_text_format("%.*s%s", folder_length, target, text);
        free(target);
        target = next;
    }
    return target;
}

static char *real_target(const char *path) {
    char *target = rs_path_target(path), *folder = target ? rs_path_folder(target) : NULL;
    char real_folder[PATH_MAX];
    char *real = folder && realpath(folder, real_folder)
                     ? rs_text_format("%s/%s", real_folder, basename(target))
                     : NULL;
    free(folder);
    free(target);
    return real;
}

bool rs_path_has_same_target(const char *path, const char *other) {
    char *first = real_target(path), *second = real_target(other);
    bool is_same = first && second && strcmp(first, second) == 0;
    free(first);
    free(second);
    return is_same;
}

rs_status rs_path_check_output(const char *path) {
    struct stat facts = {.st_mode = S_IFREG};
    if (stat(path, &facts) != 0 && errno == ELOOP)
        return rs_fail("'%s': %s", path, strerror(errno));
    if (!*basename(path) || S_ISDIR(facts.st_mode))
        return rs_fail("'%s' is a folder; name a file in it", path);
    return S_ISREG(facts.st_mode) ? RS_OK
                                  : rs_fail("'%s' is a device or a pipe; name a file", path);
}

/* Opening a folder has the client check it, and forget the names in it if it has changed. */
static void refresh_folder_of(char *path) {
    char *slash = strrchr(path, '/');
    if (!slash || slash == path)
        return;
    *slash = '\0';
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT) {
        refresh_folder_of(path);
        folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (folder >= 0)
        close(folder);
    *slash = '/';
}

void rs_path_refresh(const char *path) {
    char absolute[2 * PATH_MAX] = "";
    size_t length = *path != '/' && getcwd(absolute, PATH_MAX) ? strlen(absolute) : 0;
    snprintf(absolute + length, sizeof absolute - length, "%s%s", length ? "/" : "", path);
    refresh_folder_of(absolute);
}

bool rs_path_exists(const char *path) {
    if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    rs_path_refresh(path);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* The sticky bit keeps each user's entries safe from the others. */
bool rs_folder_make_shared(const char *path) {
    if (mkdir(path, S_IRWXU) != 0)
        return errno == EEXIST;
    char above[PATH_MAX + 3];
    struct stat facts;
    snprintf(above, sizeof above, "%s/..", path);
    mode_t mode = stat(above, &facts) == 0 ? facts.st_mode : 0;
    if (mode & (S_IWGRP | S_IWOTH))
        chmod(path,
              S_ISVTX | S_IRWXU | S_IRWXG | (mode & S_ISGID) | (mode & S_IWOTH ? S_IRWXO : 0));
    return true;
}

int rs_folder_lock(const char *folder, int64_t timeout_ns) {
    int64_t deadline_ns = rs_clock_ns(CLOCK_MONOTONIC) + timeout_ns;
    int lock = folder ? open(folder, O_RDONLY | O_CLOEXEC) : -1;
    while (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           rs_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        rs_sleep_ns(5 * RS_MS);
    return lock;
}

// NOLINTNEXTLINE(misc-no-recursion)
static void remove_all_at(int outer, const char *name) {
    int folder = openat(outer, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct dirent64 entries[8];
    for (ssize_t size; folder >= 0 && (size = getdents64(folder, entries, sizeof entries)) > 0;)
        for (const struct dirent64 *entry = entries; (const char *)entry < (char *)entries + size;
             entry = (const struct dirent64 *)((const char *)entry + entry->d_reclen))
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                remove_all_at(folder, entry->d_name);
    if (folder >= 0)
        close(folder);
    unlinkat(outer, name, folder >= 0 ? AT_REMOVEDIR : 0);
}

void rs_path_remove_all(const char *path) {
    remove_all_at(AT_FDCWD, path);
}
