#include "runtime/disk_share.h"

#include "base/numbers.h"
#include "format/spool.h"
#include "format/spool_folder.h"
#include "runtime/own_claim.h"
#include "system/timed_call.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/quota.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The spools are capped at a twentieth of the room that they find. Where more comes to be taken, by
 * the program or by others, they stop once the free room is under four times their size, and give
 * theirs back under twice. */
enum { CAP_SHARE = 20, STOP_BELOW = 4, GIVE_BACK_BELOW = 2 };
#define LEAST_CAP_BYTES RS_MIB

/* Spools that do not grow look at the disk about a hundred times a second in the whole job. */
#define LOOK_NS_PER_PROCESS (10 * RS_MS)

/* NFS, Lustre and GPFS do not tell of a user's quota, but refuse to reserve room beyond it. */
enum { RESERVED_TIMES = 8 };
#define LEAST_RESERVED_BYTES (4 * RS_MIB)
#define MOST_RESERVED_BYTES (4 * RS_GIB)
#define QUOTA_MARK ".quota"

static const struct rs_disk_users *_Atomic users;

static struct {
    int64_t processes, next_bytes, next_look_ns;
    long type; /* of the file system */
} share;

/* Reserving takes tenths of a second on a busy disk, in which the record buffers would overflow. So
 * it has a thread of its own, and its answer may come some writes later. */
#define USUAL_PROBE_NS (2 * RS_MS)
#define LONGEST_PROBE_NS (2 * RS_SECOND)
static struct {
    const char *folder;
    char path[PATH_MAX];
    int64_t bytes;
    bool is_running; /* until `done` has been taken */
    atomic_bool was_refused;
    sem_t done;
} probe;

void rs_disk_share_describe(const struct rs_disk_users *described) {
    users = described;
}

static int64_t left_of_quota(int file, int kind, int id) {
    enum { QUOTACTL_FD = 443 }; /* from Linux 5.14 on; earlier ones need the device */
    struct dqblk quota = {0};
    struct stat facts;
    int command = QCMD((unsigned)Q_GETQUOTA, kind);
    if (syscall(QUOTACTL_FD, file, command, id, &quota) != 0 && fstat(file, &facts) == 0) {
        char device[48];
        snprintf(device, sizeof device, "/dev/block/%u:%u", major(facts.st_dev),
                 minor(facts.st_dev));
        quotactl(command, device, id, (caddr_t)&quota);
    }
    uint64_t limit_kib = quota.dqb_bsoftlimit ? quota.dqb_bsoftlimit : quota.dqb_bhardlimit;
    return limit_kib ? (int64_t)(limit_kib * RS_KIB - quota.dqb_curspace) : INT64_MAX;
}

static int64_t free_bytes(int file) {
    struct statvfs disk;
    bool has_size = fstatvfs(file, &disk) == 0 && disk.f_blocks > 0;
    int64_t room = has_size ? rs_round((double)disk.f_bavail * (double)disk.f_frsize) : INT64_MAX;
    int64_t own = left_of_quota(file, USRQUOTA, (int)geteuid());
    int64_t groups = left_of_quota(file, GRPQUOTA, (int)getegid());
    return RS_MAX(RS_MIN(room, RS_MIN(own, groups)), 0);
}

static bool has_inodes(int file) {
    struct statvfs disk;
    return fstatvfs(file, &disk) != 0 || !disk.f_files ||
           disk.f_favail / CAP_SHARE >= (uint64_t)share.processes;
}

static int64_t count_processes(void) {
    const struct rs_disk_users *now = users;
    int64_t each_rank = now->has_rank_spools;
    DIR *listing = now->tree_folder ? opendir(now->tree_folder) : NULL;
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        each_rank += *entry->d_name != '.';
    if (listing)
        closedir(listing);
    bool is_local = share.type == EXT4_SUPER_MAGIC || share.type == XFS_SUPER_MAGIC ||
                    share.type == BTRFS_SUPER_MAGIC || share.type == TMPFS_MAGIC;
    if (now->ranks == 1) /* other launches may belong to the job */
        return RS_MAX(each_rank, rs_own_claim_size());
    return RS_MAX(each_rank, 1) * RS_MAX(is_local ? now->ranks_on_host : now->ranks, 1);
}

rs_status rs_disk_share_begin(int file, int64_t *cap_bytes) {
    struct statfs facts;
    share.type = fstatfs(file, &facts) == 0 ? facts.f_type : 0;
    share.processes = count_processes();
    share.next_bytes = RS_HEAD_OFFSET;
    int64_t each_bytes = free_bytes(file) / share.processes;
    if (each_bytes < STOP_BELOW * RS_HEAD_OFFSET || !has_inodes(file))
        return rs_fail("its disk or quota is nearly full");
    *cap_bytes = RS_MIN(*cap_bytes, RS_MAX(each_bytes / CAP_SHARE, LEAST_CAP_BYTES));
    return RS_OK;
}

/* The job's first process to reach each size reserves for a moment, and tells the others. */
static bool is_refused(void) {
    int file = open(probe.path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return errno == EDQUOT || rs_spool_has_mark(probe.folder, QUOTA_MARK);
    bool refused = fallocate(file, 0, 0, probe.bytes) != 0 && (errno == EDQUOT || errno == ENOSPC);
    if (ftruncate(file, 0) != 0)
        unlink(probe.path);
    close(file);
    if (refused)
        rs_spool_mark(probe.folder, QUOTA_MARK);
    return refused;
}

static void *run_probe(void *unused) {
    probe.was_refused = is_refused();
    sem_post(&probe.done);
    return unused;
}

static void await_probe(int64_t timeout_ns) {
    if (probe.is_running &&
        rs_semaphore_await(&probe.done, rs_clock_ns(CLOCK_MONOTONIC) + timeout_ns))
        probe.is_running = false;
}

static void probe_quota(int64_t total_bytes, int64_t room) {
    int64_t bytes = RS_MIN(RS_MIN(RESERVED_TIMES * total_bytes, MOST_RESERVED_BYTES), room / 2);
    await_probe(0);
    if (probe.is_running || probe.was_refused || bytes < LEAST_RESERVED_BYTES ||
        share.type == TMPFS_MAGIC || !users->folder)
        return;
    probe.folder = users->folder;
    probe.bytes = bytes;
    snprintf(probe.path, sizeof probe.path, "%s/.reserve-%lld", probe.folder,
             (long long)share.next_bytes);
    sem_init(&probe.done, 0, 0);
    pthread_t thread;
    probe.is_running = rs_thread_start(&thread, 0, run_probe, NULL) == 0;
    if (probe.is_running)
        pthread_detach(thread);
    await_probe(USUAL_PROBE_NS);
}

void rs_disk_share_end(void) {
    await_probe(LONGEST_PROBE_NS);
}

void rs_disk_share_after_fork(void) {
    probe.is_running = false;
}

enum rs_disk_action rs_disk_share_check(int file, int64_t spool_bytes) {
    int64_t now_ns = rs_clock_ns(CLOCK_MONOTONIC);
    bool has_grown = spool_bytes > share.next_bytes;
    if (probe.was_refused)
        return RS_DISK_STOP;
    if (!has_grown && (spool_bytes <= RS_KEPT_SPOOL_BYTES || now_ns < share.next_look_ns))
        return RS_DISK_GO_ON;
    while (share.next_bytes < spool_bytes)
        share.next_bytes += share.next_bytes / 4;
    if (has_grown && spool_bytes > RS_KEPT_SPOOL_BYTES)
        share.processes = count_processes();
    share.next_look_ns = now_ns + share.processes * LOOK_NS_PER_PROCESS;
    int64_t room = free_bytes(file), total_bytes = spool_bytes * share.processes;
    if (room / GIVE_BACK_BELOW < total_bytes)
        return RS_DISK_GIVE_BACK;
    if (!has_grown)
        return RS_DISK_GO_ON;
    if (room / STOP_BELOW < total_bytes)
        return RS_DISK_STOP;
    probe_quota(total_bytes, room);
    return probe.was_refused ? RS_DISK_STOP : RS_DISK_GO_ON;
}
