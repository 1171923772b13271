#include "store/write/publish.h"

#include "base/hash.h"
#include "base/numbers.h"
#include "base/text.h"
#include "store/read/reader.h"
#include "system/path.h"
#include "system/timed_call.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define TEMPORARY_ENDING ".partial"
#define TURN_TIMEOUT_NS (RS_SECOND / 2)

/* A file is usually smaller than its spools, but not where many sites take turns at random. */
enum { MOST_GROWTH = 2 };

/* Free space says nothing of quotas, and not every file system can reserve; so both are asked. */
static rs_status check_room(int file, int64_t bytes) {
    struct statvfs disk;
    int error = 0;
    if (fstatvfs(file, &disk) == 0 && disk.f_blocks > 0 &&
        (uint64_t)disk.f_bavail * disk.f_frsize < (uint64_t)bytes)
        error = ENOSPC;
    else if (fallocate(file, FALLOC_FL_KEEP_SIZE, 0, bytes) != 0 && errno == EDQUOT)
        error = EDQUOT;
    else if (ftruncate(file, 0) != 0)
        error = errno;
    return error ? rs_fail("%s (%" PRId64 " MiB are needed)", strerror(error), bytes / RS_MIB)
                 : RS_OK;
}

static void remove_leftovers(const char *stem) {
    char *folder = rs_path_folder(stem);
    DIR *listing = folder ? opendir(folder) : NULL;
    const char *prefix = basename(stem);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0 &&
            fnmatch("*" TEMPORARY_ENDING, entry->d_name, 0) == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing)
        closedir(listing);
    free(folder);
}

struct creation {
    char stem[PATH_MAX], path[PATH_MAX + 32];
    int64_t bytes;
    bool follows_job; /* whose own writer may have been killed */
};

static rs_status create(void *argument) {
    const struct creation *creation = argument;
    if (creation->follows_job)
        remove_leftovers(creation->stem);
    int file = open(creation->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return rs_fail("%s", strerror(errno));
    rs_status status = check_room(file, creation->bytes);
    close(file);
    if (status != RS_OK)
        unlink(creation->path);
    return status;
}

/* No lock keeps writers apart: some file systems have none, and on NFS it would block MPI-IO's. */
char *rs_temporary_create(const struct rs_write_request *request, int64_t spool_bytes) {
    struct creation creation = {.bytes = MOST_GROWTH * spool_bytes + RS_MIB,
                                .follows_job = strcmp(request->writer, "recover") == 0};
    char *target =
        rs_path_check_output(request->output) == RS_OK ? rs_path_target(request->output) : NULL;
    if (!target)
        return NULL;

    uint64_t own = rs_hash_combine((uint64_t)getpid(), (uint64_t)rs_clock_ns(CLOCK_REALTIME));
    snprintf(creation.stem, sizeof creation.stem, "%s.%08x.", target,
             (uint32_t)rs_hash_text(0, request->job));
    snprintf(creation.path, sizeof creation.path, "%s%08x" TEMPORARY_ENDING, creation.stem,
             (uint32_t)own);
    free(target);
    return rs_timed_call(create, &creation, sizeof creation, RS_DISK_TIMEOUT_NS) == RS_OK
               ? rs_text_format("%s", creation.path)
               : NULL;
}

static int64_t number_in(const char *path, const char *attribute) {
    char *text = rs_trace_attribute(path, attribute);
    int64_t number = text ? strtoll(text, NULL, 10) : 0;
    free(text);
    return number;
}

static bool shares_attribute(const char *path, const char *other, const char *name) {
    char *value = rs_trace_attribute(other, name);
    bool shares = rs_trace_has_attribute(path, name, value);
    free(value);
    return shares;
}

/* An older trace of the user's is replaced, as one who runs a command again expects. In a batch
 * job, or after a restart, nobody has had a look at it yet. */
static bool must_stay(const char *output, const char *fresh, int64_t start_unix_ns) {
    struct stat facts, own;
    if (stat(output, &facts) != 0 || facts.st_size == 0)
        return false;
    int64_t launched_ns = number_in(fresh, RS_LAUNCH_ATTRIBUTE);
    return rs_timespec_ns(facts.st_mtim) >
               (launched_ns ? RS_MIN(launched_ns, start_unix_ns) : start_unix_ns) ||
           !(facts.st_mode & S_IWUSR) || (stat(fresh, &own) == 0 && own.st_uid != facts.st_uid) ||
           number_in(fresh, RS_TORCHRUN_RESTARTS_ATTRIBUTE) ||
           number_in(fresh, RS_SLURM_RESTARTS_ATTRIBUTE) ||
           shares_attribute(output, fresh, RS_BATCH_ATTRIBUTE) ||
           shares_attribute(output, fresh, RS_OTHER_BATCH_ATTRIBUTE) || rs_is_foreign_file(output);
}

/* Fails with EEXIST if the name is taken. A link tells that for sure, also on NFS, but not every
 * file system has links. */
static int rename_to_new(const char *from, const char *to) {
    if (link(from, to) == 0) {
        unlink(from);
        return 0;
    }
    if (errno != EEXIST && !rs_path_exists(to))
        return rename(from, to);
    errno = EEXIST;
    return -1;
}

/* job.JOB.h5, job.JOB-2.h5 and so on, since the attempts of a restarted job share their id. */
static char *take_other_name(const char *path, const char *target, const char *job) {
    for (int number = 1;; number++) {
        char tag[NAME_MAX + 16];
        snprintf(tag, sizeof tag, number > 1 ? "%s-%d" : "%s", job, number);
        char *name = rs_path_with_tag(target, tag);
        if (!name || rename_to_new(path, name) == 0)
            return name;
        int error = errno;
        free(name);
        if (error != EEXIST) {
            rs_failure_set("%s", strerror(error));
            return NULL;
        }
    }
}

bool rs_is_name_for(const char *path, const char *output, const char *job) {
    char *target = rs_path_target(output), *tagged = target ? rs_path_with_tag(target, job) : NULL;
    const char *name = tagged ? basename(tagged) : "", *tag = strstr(name, job);
    bool is_name = rs_path_has_same_target(path, output) ||
                   (tag && strncmp(basename(path), name, (size_t)(tag - name) + strlen(job)) == 0);
    free(tagged);
    free(target);
    return is_name;
}

static rs_status make_durable(const char *path) {
    int file = open(path, O_RDWR | O_CLOEXEC);
    rs_status status = file >= 0 && fdatasync(file) == 0 ? RS_OK : rs_fail("%s", strerror(errno));
    if (file >= 0)
        close(file);
    return status;
}

rs_status rs_temporary_publish(const struct rs_write_request *request, const char *path,
                               int64_t start_unix_ns, char **written) {
    const char *output = request->replaces ? request->replaces : request->output;
    char *target = make_durable(path) == RS_OK ? rs_path_target(output) : NULL;
    if (!target)
        return RS_FAILED;
    char *folder = rs_path_folder(path);
    int lock = rs_folder_lock(folder, TURN_TIMEOUT_NS); /* two jobs may end together */
    int result = rename_to_new(path, target);
    bool is_taken = result != 0 && errno == EEXIST;
    rs_path_refresh(target);
    if (is_taken && !request->replaces && must_stay(target, path, start_unix_ns))
        *written = take_other_name(path, target, request->job);
    else if (result == 0 || rename(path, target) == 0)
        *written = rs_text_format("%s", output);
    else
        rs_failure_set("%s", strerror(errno));
    if (lock >= 0)
        close(lock);
    free(target);
    free(folder);
    return *written ? RS_OK : RS_FAILED;
}

void rs_write_announce(const char *output, const char *written, bool wanted) {
    char *word = rs_text_shell_word(written);
    if (strcmp(written, output) != 0)
        rs_message("%s %s, so it stays; run: rankscope report %s", output,
                   rs_is_foreign_file(output) ? "is not a rankscope trace"
                                              : "is newer than this run, of the same batch job or "
                                                "launch, or not yours to replace",
                   word ? word : written);
    else if (wanted)
        rs_message("done; run: rankscope report %s", word ? word : written);
    free(word);
}
