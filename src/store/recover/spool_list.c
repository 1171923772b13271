#include "store/recover/spool_list.h"

#include "base/numbers.h"
#include "base/text.h"
#include "format/liveness.h"
#include "format/spool_folder.h"
#include "system/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Two heartbeats fall into a round. Hosts' clocks may differ by much of the time that is recent. */
#define ROUND_NS (600 * RS_MS)
enum { MOST_ROUNDS = 5, RECENT_S = 120 };

static rs_status add(rs_spool_list *spools, struct rs_listed_spool found) {
    if (found.path && rs_vector_push(spools, found) == RS_OK)
        return RS_OK;
    free(found.path);
    return RS_FAILED;
}

static rs_status list(const char *folder, rs_spool_list *spools) {
    int tree = rs_spool_tree_rank(basename(folder));
    DIR *listing = opendir(folder);
    if (!listing)
        return rs_fail("cannot read the spool %s: %s", folder, strerror(errno));
    rs_status status = RS_OK;
    for (const struct dirent *entry; status == RS_OK && (entry = readdir(listing));) {
        const char *name = entry->d_name, *ending = strrchr(name, '.');
        int rank = tree >= 0 ? tree : rs_spool_entry_rank(name);
        if (rank >= 0 && *name != '.' && ending && strcmp(ending, RS_SPOOL_ENDING) == 0) {
            status =
                add(spools, (struct rs_listed_spool){.path = rs_text_format("%s/%s", folder, name),
                                                     .rank = rank,
                                                     .family = rank,
                                                     .in_tree = tree >= 0,
                                                     .claim = RS_NO_RANK_CLAIM});
        } else if (tree < 0 && rs_spool_tree_rank(name) >= 0) {
            char *inner = rs_text_format("%s/%s", folder, name);
            if (!inner || (list(inner, spools) != RS_OK && access(inner, F_OK) == 0))
                status = RS_FAILED;
            free(inner);
        }
    }
    closedir(listing);
    return status;
}

static int in_order(const struct rs_listed_spool *a, const struct rs_listed_spool *b) {
    if (a->in_tree != b->in_tree || a->rank != b->rank)
        return a->in_tree != b->in_tree ? a->in_tree - b->in_tree : RS_COMPARE(a->rank, b->rank);
    if (a->is_root != b->is_root)
        return b->is_root - a->is_root;
    return a->birth != b->birth ? RS_COMPARE(a->birth, b->birth) : strcmp(a->path, b->path);
}

void rs_spool_list_sort(rs_spool_list *spools) {
    rs_vector_sort(spools, in_order);
}

rs_status rs_spool_list_read(const char *folder, rs_spool_list *spools) {
    rs_status status = list(folder, spools);
    rs_spool_list_sort(spools);
    return status;
}

/* When its first spool was last written, or INT64_MIN without one. The folder's own time changes
 * with each command and mark, also long after the run. */
static int64_t last_written_ns(const char *spool, const char *name) {
    char *run = rs_text_format("%s/%s", spool, name);
    rs_spool_list spools = {0};
    struct stat facts;
    bool has_spool = run && rs_spool_list_read(run, &spools) == RS_OK && spools.count &&
                     lstat(spools.items[0].path, &facts) == 0;
    rs_spool_list_free(&spools);
    free(run);
    return has_spool ? rs_timespec_ns(facts.st_mtim) : INT64_MIN;
}

static char *newest_run(const char *spool, int *runs) {
    DIR *listing = opendir(spool);
    if (!listing) {
        rs_failure_set("cannot read the spool %s: %s", spool, strerror(errno));
        return NULL;
    }
    char name[NAME_MAX + 1] = "";
    int count = 0, others = 0; /* runs of other users */
    int64_t newest_ns = INT64_MIN;
    struct stat facts;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] == '.' || fstatat(dirfd(listing), entry->d_name, &facts, 0) != 0 ||
            !S_ISDIR(facts.st_mode) ||
            (facts.st_uid != geteuid() && faccessat(dirfd(listing), entry->d_name, R_OK, 0) != 0 &&
             ++others))
            continue;
        if (count == 1) /* a single run, the usual case, is not listed */
            newest_ns = last_written_ns(spool, name);
        int64_t written_ns = count ? last_written_ns(spool, entry->d_name) : INT64_MIN;
        if (!count++ || written_ns > newest_ns) {
            newest_ns = written_ns;
            snprintf(name, sizeof name, "%s", entry->d_name);
        }
    }
    closedir(listing);
    *runs = count;
    if (!count) {
        rs_failure_set(others ? "%s holds only other users' spools: Permission denied"
                              : "%s holds no spool",
                       spool);
        errno = others ? EACCES : ENOENT;
    }
    return count ? rs_text_format("%s/%s", spool, name) : NULL;
}

rs_status rs_spool_list_find_run(const char *output, const char *from, rs_bytes *folder,
                                 rs_spool_list *spools, int *runs) {
    *runs = 1;
    char *given = from ? rs_text_format("%s", from) : rs_text_format("%s" RS_SPOOL_ENDING, output);
    char *path = given && rs_path_exists(given) ? realpath(given, NULL) : NULL;
    rs_status status =
        path ? rs_spool_list_read(path, spools)
             : rs_fail("cannot read the spool %s: %s", given ? given : output, strerror(errno));
    if (status == RS_OK && !spools->count) {
        char *run = newest_run(path, runs);
        free(path);
        path = run;
        status = path ? rs_spool_list_read(path, spools) : RS_FAILED;
    }
    if (status == RS_OK && !spools->count)
        status = rs_fail("%s holds no spool", path);
    if (status == RS_OK)
        status = rs_bytes_append(folder, path, strlen(path) + 1);
    free(path);
    free(given);
    return status;
}

/* A rank's spool ends before the job writes its file, which does not take this long. */
static bool has_job_ended(const struct rs_listed_spool *found, const struct rs_heartbeat *beat,
                          bool is_recent) {
    char *folder = found->in_tree ? rs_path_folder(found->path) : NULL;
    bool has_ended =
        found->has_ended &&
        (rs_liveness_root_has_exited(beat) ||
         (found->in_tree ? folder && rs_spool_has_mark(folder, RS_MARK_ORPHANED) && !is_recent
                         : beat->life != RS_LIFE_ENDED || !is_recent));
    free(folder);
    return has_ended;
}

static void examine(struct rs_listed_spool *found, bool at_exit, bool again) {
    struct rs_spool_header header;
    struct rs_heartbeat beat;
    struct stat facts;
    int file = open(found->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    found->live = found->has_ended = found->job_has_ended = found->undecided = false;
    found->state =
        file < 0 && errno == ENOENT ? RS_LISTED_SPOOL_ELSEWHERE : RS_LISTED_SPOOL_UNREADABLE;
    if (file < 0 || fstat(file, &facts) != 0)
        rs_failure_set("%s", strerror(errno));
    else if (rs_heartbeat_read(file, &header, &beat) == RS_OK)
        found->state = RS_LISTED_SPOOL_READABLE;
    if (found->state == RS_LISTED_SPOOL_READABLE) {
        enum rs_liveness liveness = at_exit && beat.life == RS_LIFE_FAILED
                                        ? RS_HAS_ENDED
                                        : rs_liveness_of(found->path, file, &beat);
        bool is_recent = facts.st_mtime > time(NULL) - RECENT_S;
        found->has_ended = liveness == RS_HAS_ENDED;
        found->job_has_ended = !at_exit && has_job_ended(found, &beat, is_recent);
        found->live =
            liveness == RS_RUNS || (!found->has_ended && again && beat.serial != found->serial);
        found->undecided = liveness == RS_MAY_RUN && !again && is_recent;
        found->world_size = beat.world_size;
        found->is_root = beat.pid && beat.pid == beat.tree_root;
        found->birth = beat.birth;
        found->pid = beat.pid;
        found->host = rs_hash_bytes(0, beat.host, sizeof beat.host);
        found->last_unix_ns = beat.pairs[RS_PAIR_WALL].other_ns;
        found->claim = rs_heartbeat_claim(&beat);
        found->serial = beat.serial;
    } else {
        rs_failure_set("cannot read %s: %s", found->path, rs_failure());
    }
    if (file >= 0)
        close(file);
}

bool rs_spool_list_is_over(const rs_spool_list *spools, const char *job_folder) {
    bool was_left = rs_spool_has_mark(job_folder, RS_MARK_LEFT);
    RS_VECTOR_EACH (found, spools)
        if (found->state != RS_LISTED_SPOOL_READABLE || found->live ||
            !(found->job_has_ended || (was_left && found->has_ended)))
            return false;
    return true;
}

const struct rs_listed_spool *rs_spool_list_first(const rs_spool_list *spools, int state) {
    RS_VECTOR_EACH (found, spools)
        if ((int)found->state == state)
            return found;
    return NULL;
}

const struct rs_listed_spool *rs_spool_list_first_live(const rs_spool_list *spools,
                                                       bool trees_too) {
    RS_VECTOR_EACH (found, spools)
        if (found->live && (trees_too || !found->in_tree))
            return found;
    return NULL;
}

void rs_spool_list_examine(rs_spool_list *spools, bool at_exit) {
    /* The wait also lets a child that lives on spool what it has done so far. */
    bool has_ranks = spools->count && !spools->items[0].in_tree, waits = false;
    RS_VECTOR_EACH (found, spools) {
        examine(found, at_exit, false);
        waits |= found->undecided || (found->live && (has_ranks || !at_exit));
    }
    for (int round = 0; waits && round < MOST_ROUNDS; round++) {
        rs_sleep_ns(ROUND_NS);
        RS_VECTOR_EACH (found, spools)
            if (found->live || found->undecided)
                examine(found, at_exit, true);
        waits = (has_ranks || !at_exit) && rs_spool_list_first_live(spools, !has_ranks);
    }
    rs_spool_list_sort(spools);
}

void rs_spool_list_glance(rs_spool_list *spools) {
    RS_VECTOR_EACH (found, spools)
        examine(found, false, false);
    rs_spool_list_sort(spools);
}

void rs_spool_list_free(rs_spool_list *spools) {
    RS_VECTOR_EACH (found, spools)
        free(found->path);
    rs_vector_free(spools);
}
