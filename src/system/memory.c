#include "system/memory.h"

#include "base/numbers.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* The number on the first line that begins with `key`, or `otherwise`. */
static int64_t read_number(const char *folder, const char *name, const char *key,
                           int64_t otherwise) {
    char path[2 * PATH_MAX], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return otherwise;
    int64_t number = otherwise;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        const char *digits = line + strlen(key) + strspn(line + strlen(key), " \t");
        number = isdigit((unsigned char)*digits) ? strtoll(digits, NULL, 10) : otherwise;
        break;
    }
    fclose(file);
    return number;
}

static const struct cgroup_version {
    const char *controllers, *mount; /* the first as in /proc/self/cgroup */
    const char *limit, *usage, *cache_keys[2];
} versions[] = {
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", {"active_file ", "inactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}}};

/* A batch system sets the limit some levels above the process. Cached files give way. */
static int64_t free_in_cgroup(const struct cgroup_version *version, const char *group) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%.*s", version->mount, (int)strcspn(group, "\n"), group);
    int64_t least = INT64_MAX;
    for (; strlen(folder) >= strlen(version->mount); *strrchr(folder, '/') = '\0') {
        int64_t limit = read_number(folder, version->limit, "", -1);
        int64_t used = read_number(folder, version->usage, "", 0);
        for (size_t i = 0; i < RS_COUNT_OF(version->cache_keys); i++)
            used -= read_number(folder, "memory.stat", version->cache_keys[i], 0);
        if (limit >= 0)
            least = RS_MIN(least, limit - RS_MAX(used, 0));
    }
    return least;
}

static int64_t free_in_cgroups(void) {
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return INT64_MAX;
    int64_t least = INT64_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        for (size_t i = 0; i < RS_COUNT_OF(versions); i++) {
            const char *at = strstr(line, versions[i].controllers);
            int64_t left =
                at ? free_in_cgroup(&versions[i], at + strlen(versions[i].controllers)) : INT64_MAX;
            least = RS_MIN(least, left);
        }
    }
    fclose(groups);
    return least;
}

static int64_t free_under_limit(int resource, const char *usage_key) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > INT64_MAX)
        return INT64_MAX;
    return (int64_t)limit.rlim_cur - RS_KIB * read_number("/proc/self", "status", usage_key, 0);
}

struct rs_free_memory rs_memory_free(void) {
    int64_t host = RS_KIB * read_number("/proc", "meminfo", "MemAvailable:", INT64_MAX / RS_KIB);
    int64_t cgroups = free_in_cgroups();
    int64_t addresses = free_under_limit(RLIMIT_AS, "VmSize:");
    int64_t data = free_under_limit(RLIMIT_DATA, "VmData:");
    return (struct rs_free_memory){RS_MAX(RS_MIN(host, cgroups), 0),
                                   RS_MAX(RS_MIN(addresses, data), 0)};
}

int64_t rs_memory_data_bytes(void) {
    return RS_KIB * read_number("/proc/self", "status", "VmData:", 0);
}
