/* Preloaded, this gives the folder FS_FOLDER the habits of a cluster's file system:
 *
 *   FS_NFS=1          statfs says NFS, and flock takes a lock of the kind that fcntl takes
 *   FS_LOCK_ERRNO=N   every lock fails with that errno
 *   FS_MISSES=1       a name that was missing stays so for the process, until it lists the folder
 *   FS_QUOTA=BYTES    a quota that nothing tells of, as on NFS and Lustre
 *   FS_BUSY=1         reserving room takes half a second, as on a disk that others write to
 *   FS_STALL_OPEN=T   once FS_FOLDER/stall exists, opening a path with the text T never returns
 *   FS_STALL_WRITE=T  nor does writing to one
 */
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define ALSO(name, other) __asm__(".globl " #other "\n.set " #other ", " #name)

struct path {
    char text[PATH_MAX];
};

static bool is_inside(const char *path) {
    const char *folder = getenv("FS_FOLDER");
    return folder && strncmp(path, folder, strlen(folder)) == 0;
}

static struct path path_of(int file) {
    struct path path = {""};
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path.text, sizeof path.text - 1) < 0)
        *path.text = '\0';
    return path;
}

static struct path absolute(const char *name) {
    struct path path = {""};
    if (*name != '/' && getcwd(path.text, sizeof path.text / 2))
        path.text[strlen(path.text)] = '/';
    size_t length = strlen(path.text);
    snprintf(path.text + length, sizeof path.text - length, "%s", name);
    return path;
}

static int refuse(int error) {
    errno = error;
    return -1;
}

static void stall_if(const char *variable, const char *path) {
    char mark[PATH_MAX];
    snprintf(mark, sizeof mark, "%s/stall", getenv("FS_FOLDER"));
    const char *text = getenv(variable);
    while (text && is_inside(path) && strstr(path, text) &&
           syscall(SYS_faccessat, AT_FDCWD, mark, F_OK) == 0)
        usleep(100000);
}

static struct {
    pthread_mutex_t lock;
    struct path paths[256];
} misses = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Whether the name counts as missing, given whether it is. */
static bool is_missed(const char *name) {
    struct path path = absolute(name);
    if (!getenv("FS_MISSES") || !is_inside(path.text))
        return false;
    pthread_mutex_lock(&misses.lock);
    struct path *unused = NULL;
    bool is_known = false;
    for (struct path *at = misses.paths; at < *(&misses.paths + 1); at++) {
        is_known |= strcmp(at->text, path.text) == 0;
        unused = *at->text ? unused : at;
    }
    if (!is_known && unused && syscall(SYS_faccessat, AT_FDCWD, name, F_OK) != 0)
        *unused = path;
    pthread_mutex_unlock(&misses.lock);
    return is_known;
}

static void forget_misses(const char *folder) {
    struct path path = absolute(folder);
    size_t length = strlen(path.text);
    while (length && strchr("/.", path.text[length - 1]))
        length--;
    pthread_mutex_lock(&misses.lock);
    for (struct path *at = misses.paths; at < *(&misses.paths + 1); at++)
        if (strncmp(at->text, path.text, length) == 0 && !strchr(at->text + length + 1, '/'))
            *at->text = '\0';
    pthread_mutex_unlock(&misses.lock);
}

DIR *opendir(const char *name) {
    forget_misses(name);
    return REAL(opendir)(name);
}

int open(const char *name, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    stall_if("FS_STALL_OPEN", absolute(name).text);
    if (flags & O_DIRECTORY)
        forget_misses(name);
    return !(flags & O_CREAT) && is_missed(name) ? refuse(ENOENT) : REAL(open)(name, flags, mode);
}
ALSO(open, open64);

int access(const char *name, int how) {
    return is_missed(name) ? refuse(ENOENT) : REAL(access)(name, how);
}

int fstatfs(int file, struct statfs *facts) {
    int result = REAL(fstatfs)(file, facts);
    if (getenv("FS_NFS") && is_inside(path_of(file).text))
        facts->f_type = NFS_SUPER_MAGIC;
    return result;
}

int statfs(const char *name, struct statfs *facts) {
    int result = REAL(statfs)(name, facts);
    if (getenv("FS_NFS") && is_inside(absolute(name).text))
        facts->f_type = NFS_SUPER_MAGIC;
    return result;
}

static int lock_error(int file) {
    const char *number = getenv("FS_LOCK_ERRNO");
    return number && is_inside(path_of(file).text) ? (int)strtol(number, NULL, 10) : 0;
}

int fcntl(int file, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    bool locks = command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
                 command == F_OFD_SETLKW;
    return locks && lock_error(file) ? refuse(lock_error(file))
                                     : REAL(fcntl)(file, command, argument);
}
ALSO(fcntl, fcntl64);

int flock(int file, int how) {
    if (lock_error(file))
        return refuse(lock_error(file));
    if (!getenv("FS_NFS") || !is_inside(path_of(file).text))
        return REAL(flock)(file, how);
    struct flock whole = {.l_type = (short)(how & LOCK_UN   ? F_UNLCK
                                            : how & LOCK_EX ? F_WRLCK
                                                            : F_RDLCK)};
    return REAL(fcntl)(file, how & LOCK_NB ? F_OFD_SETLK : F_OFD_SETLKW, &whole);
}

static _Thread_local long long used_bytes;

static int add_size(const char *path, const struct stat *facts, int kind) {
    (void)path;
    used_bytes += kind == FTW_F ? facts->st_blocks * 512 : 0;
    return 0;
}

static bool exceeds_quota(int file, long long bytes) {
    const char *quota = getenv("FS_QUOTA"), *folder = getenv("FS_FOLDER");
    if (!quota || !folder || !is_inside(path_of(file).text))
        return false;
    used_bytes = 0;
    ftw(folder, add_size, 8);
    return used_bytes + bytes > strtoll(quota, NULL, 10);
}

int fallocate(int file, int mode, off_t offset, off_t bytes) {
    if (getenv("FS_BUSY") && is_inside(path_of(file).text))
        usleep(500000);
    return !(mode & FALLOC_FL_PUNCH_HOLE) && exceeds_quota(file, bytes)
               ? refuse(EDQUOT)
               : REAL(fallocate)(file, mode, offset, bytes);
}

static bool may_write(int file, size_t bytes) {
    stall_if("FS_STALL_WRITE", path_of(file).text);
    return !exceeds_quota(file, (long long)bytes);
}

ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset) {
    return may_write(file, size) ? REAL(pwrite)(file, bytes, size, offset) : refuse(EDQUOT);
}
ALSO(pwrite, pwrite64);

ssize_t pwritev(int file, const struct iovec *parts, int count, off_t offset) {
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += parts[i].iov_len;
    return may_write(file, size) ? REAL(pwritev)(file, parts, count, offset) : refuse(EDQUOT);
}
