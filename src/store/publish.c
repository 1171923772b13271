#include "store/publish.h"

#include "base/numbers.h"
#include "base/path.h"
#include "base/text.h"
#include "store/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define TURN_PATIENCE_NS (RS_SECOND / 2)

/* A file is usually smaller than its spools, but not where many sites take turns at random. */
enum { MOST_GROWTH = 2 };

/* Free space says nothing of quotas, and not every file system can reserve; so both are asked. */
static rs_status check_room(int file, int64_t bytes) {
    struct statvfs disk;
    int error = 0;
    if (ftruncate(file, 0) != 0)
        error = errno;
    else if (fstatvfs(file, &disk) == 0 && disk.f_blocks > 0 &&
             (uint64_t)disk.f_bavail * disk.f_frsize < (uint64_t)bytes)
        error = ENOSPC;
    else if (fallocate(file, FALLOC_FL_KEEP_SIZE, 0, bytes) != 0 && errno == EDQUOT)
        error = EDQUOT;
    return error ? rs_fail("%s (%" PRId64 " MiB are needed)", strerror(error), bytes / RS_MIB)
                 : RS_OK;
}

int rs_temporary_create(const char *path, int64_t spool_bytes) {
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) {
        rs_failure_set("%s", strerror(errno));
        return -1;
    }
    if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        rs_failure_set("another process is writing it");
    } else if (check_room(file, MOST_GROWTH * spool_bytes + RS_MIB) == RS_OK) {
        return file;
    } else {
        unlink(path);
    }
    close(file);
    return -1;
}

/* An older file is replaced, as a user who runs a command again expects. In a batch job nobody has
 * had a look at it yet. */
static bool must_stay(const char *output, const char *fresh, int64_t start_unix_ns) {
    struct stat facts;
    if (stat(output, &facts) != 0 || !S_ISREG(facts.st_mode))
        return false;
    char *batch = rs_trace_attribute(fresh, RS_BATCH_ATTRIBUTE);
    bool stays = rs_timespec_ns(facts.st_mtim) > start_unix_ns ||
                 rs_trace_has_attribute(output, RS_BATCH_ATTRIBUTE, batch);
    free(batch);
    return stays;
}

rs_status rs_temporary_publish(const struct rs_write_order *order, const char *path, int file,
                               int64_t start_unix_ns, char **written) {
    if (fdatasync(file) != 0)
        return rs_fail("%s", strerror(errno));
    char *folder = rs_path_folder(path), *target = rs_path_target(order->output);
    int lock = rs_folder_lock(folder, TURN_PATIENCE_NS); /* two jobs may end together */
    bool stays = target && !order->replace && must_stay(target, path, start_unix_ns);
    char *name = stays ? rs_path_with_tag(target, order->job) : rs_text_format("%s", order->output);
    rs_status status = !name || !target                           ? RS_FAILED
                       : rename(path, stays ? name : target) == 0 ? RS_OK
                                                                  : rs_fail("%s", strerror(errno));
    if (lock >= 0)
        close(lock);
    if (status == RS_OK)
        *written = name;
    else
        free(name);
    free(target);
    free(folder);
    return status;
}

void rs_write_announce(const char *output, const char *written, bool wanted) {
    char *word = rs_text_shell_word(written);
    if (strcmp(written, output) != 0)
        rs_message("%s is newer than this run, or of the same batch job, so it stays; run: "
                   "rankscope report %s",
                   output, word ? word : written);
    else if (wanted)
        rs_message("done; run: rankscope report %s", word ? word : written);
    free(word);
}
