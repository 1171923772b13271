/* Preloaded, this makes rank 1's MPI-IO report success and write nothing, as on a full disk. */
#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static bool loses_writes(int file) {
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) < 0)
        return false;
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    return rank && strcmp(rank, "1") == 0 && strstr(path, ".partial");
}

ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset) {
    __typeof__(pwrite) *real = dlsym(RTLD_NEXT, "pwrite");
    return loses_writes(file) ? (ssize_t)size : real(file, bytes, size, offset);
}

ssize_t pwritev(int file, const struct iovec *parts, int count, off_t offset) {
    ssize_t written = 0;
    for (int i = 0; i < count; i++)
        written += pwrite(file, parts[i].iov_base, parts[i].iov_len, offset + written);
    return written;
}
