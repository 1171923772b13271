#include "store/recover/spool_list.h"

#include "base/numbers.h"
#include "base/text.h"
#include "format/liveness.h"
#include "format/spool_folder.h"
#include "system/path.h"
#include "system/process.h"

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

static rs_status add(rs_survey *survey, struct rs_found found) {
    if (found.path && rs_vector_push(survey, found) == RS_OK)
        return RS_OK;
    free(found.path);
    return RS_FAILED;
}

static rs_status list(const char *folder, rs_survey *survey) {
    int family = rs_spool_family_rank(basename(folder));
    DIR *listing = opendir(folder);
    if (!listing)
        return rs_fail("cannot read the spool %s: %s", folder, strerror(errno));
    rs_status status = RS_OK;
    for (const struct dirent *entry; status == RS_OK && (entry = readdir(listing));) {
        const char *name = entry->d_name, *ending = strrchr(name, '.');
        int rank = family >= 0 ? family : rs_spool_entry_rank(name);
        if (rank >= 0 && *name != '.' && ending && strcmp(ending, RS_SPOOL_ENDING) == 0) {
            status = add(survey, (struct rs_found){.path = rs_text_format("%s/%s", folder, name),
                                                   .rank = rank,
                                                   .in_family = family >= 0});
        } else if (family < 0 && rs_spool_family_rank(name) >= 0) {
            char *inner = rs_text_format("%s/%s", folder, name);
            if (!inner || (list(inner, survey) != RS_OK && access(inner, F_OK) == 0))
                status = RS_FAILED;
            free(inner);
        }
    }
    closedir(listing);
    return status;
}

static int in_order(const void *left, const void *right) {
    const struct rs_found *a = left, *b = right;
    if (a->in_family != b->in_family || a->rank != b->rank)
        return a->in_family != b->in_family ? a->in_family - b->in_family
                                            : RS_ORDER(a->rank, b->rank);
    if (a->is_root != b->is_root)
        return b->is_root - a->is_root;
    return a->birth != b->birth ? RS_ORDER(a->birth, b->birth) : strcmp(a->path, b->path);
}

void rs_survey_sort(rs_survey *survey) {
    rs_vector_sort(survey, in_order);
}

rs_status rs_survey_list(const char *folder, rs_survey *survey) {
    rs_status status = list(folder, survey);
    rs_survey_sort(survey);
    return status;
}

/* When its first spool was last written, or INT64_MIN without one. The folder's own time changes
 * with each order and mark, also long after the run. */
static int64_t last_written_ns(const char *spool, const char *name) {
    char *run = rs_text_format("%s/%s", spool, name);
    rs_survey survey = {0};
    struct stat facts;
    bool has_spool = run && rs_survey_list(run, &survey) == RS_OK && survey.count &&
                     lstat(survey.items[0].path, &facts) == 0;
    rs_survey_free(&survey);
    free(run);
    return has_spool ? rs_timespec_ns(facts.st_mtim) : INT64_MIN;
}

static char *newest_run(const char *spool, bool quietly) {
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
    if (count > 1 && !quietly)
        rs_message("%s holds %d runs; taking the newest, %s", spool, count, name);
    if (!count) {
        rs_failure_set(others ? "%s holds only other users' spools: Permission denied"
                              : "%s holds no spool",
                       spool);
        errno = others ? EACCES : ENOENT;
    }
    return count ? rs_text_format("%s/%s", spool, name) : NULL;
}

rs_status rs_survey_find_run(const char *output, const char *from, bool quietly, rs_bytes *folder,
                             rs_survey *survey) {
    char *given = from ? rs_text_format("%s", from) : rs_text_format("%s" RS_SPOOL_ENDING, output);
    char *path = given && rs_path_exists(given) ? realpath(given, NULL) : NULL;
    rs_status status =
        path ? rs_survey_list(path, survey)
             : rs_fail("cannot read the spool %s: %s", given ? given : output, strerror(errno));
    if (status == RS_OK && !survey->count) {
        char *run = newest_run(path, quietly);
        free(path);
        path = run;
        status = path ? rs_survey_list(path, survey) : RS_FAILED;
    }
    if (status == RS_OK && !survey->count)
        status = rs_fail("%s holds no spool", path);
    if (status == RS_OK)
        status = rs_bytes_append(folder, path, strlen(path) + 1);
    free(path);
    free(given);
    return status;
}

/* A rank's spool ends before the job writes its file, which does not take this long. */
static bool has_job_ended(const struct rs_found *found, const struct rs_heartbeat *beat,
                          bool is_recent) {
    char *folder = found->in_family ? rs_path_folder(found->path) : NULL;
    bool has_ended =
        found->has_ended &&
        (rs_liveness_root_has_exited(beat) ||
         (found->in_family ? folder && rs_spool_has_mark(folder, RS_MARK_ORPHANED) && !is_recent
                           : beat->life != RS_LIFE_ENDED || !is_recent));
    free(folder);
    return has_ended;
}

static void examine(struct rs_found *found, bool at_exit, bool again) {
    struct rs_spool_header header;
    struct rs_heartbeat beat;
    struct stat facts;
    int file = open(found->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    found->live = found->has_ended = found->job_has_ended = found->undecided = false;
    found->state = file < 0 && errno == ENOENT ? RS_FOUND_ELSEWHERE : RS_FOUND_UNREADABLE;
    if (file < 0 || fstat(file, &facts) != 0)
        rs_failure_set("%s", strerror(errno));
    else if (rs_heartbeat_read(file, &header, &beat) == RS_OK)
        found->state = RS_FOUND_READABLE;
    if (found->state == RS_FOUND_READABLE) {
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
        found->is_root = beat.pid && beat.pid == beat.family_root;
        found->birth = beat.birth;
        found->serial = beat.serial;
    } else {
        rs_failure_set("cannot read %s: %s", found->path, rs_failure());
    }
    if (file >= 0)
        close(file);
}

bool rs_survey_is_over(const rs_survey *survey, const char *job_folder) {
    bool was_left = rs_spool_has_mark(job_folder, RS_MARK_LEFT);
    RS_VECTOR_EACH (found, survey)
        if (found->state != RS_FOUND_READABLE || found->live ||
            !(found->job_has_ended || (was_left && found->has_ended)))
            return false;
    return true;
}

const struct rs_found *rs_survey_first(const rs_survey *survey, int state) {
    RS_VECTOR_EACH (found, survey)
        if ((int)found->state == state)
            return found;
    return NULL;
}

const struct rs_found *rs_survey_first_live(const rs_survey *survey, bool families_too) {
    RS_VECTOR_EACH (found, survey)
        if (found->live && (families_too || !found->in_family))
            return found;
    return NULL;
}

void rs_survey_examine(rs_survey *survey, bool at_exit) {
    /* The wait also lets a child that lives on spool what it has done so far. */
    bool has_ranks = survey->count && !survey->items[0].in_family, waits = false;
    RS_VECTOR_EACH (found, survey) {
        examine(found, at_exit, false);
        waits |= found->undecided || (found->live && (has_ranks || !at_exit));
    }
    for (int round = 0; waits && round < MOST_ROUNDS; round++) {
        rs_sleep_ns(ROUND_NS);
        RS_VECTOR_EACH (found, survey)
            if (found->live || found->undecided)
                examine(found, at_exit, true);
        waits = (has_ranks || !at_exit) && rs_survey_first_live(survey, !has_ranks);
    }
    rs_survey_sort(survey);
}

void rs_survey_glance(rs_survey *survey) {
    RS_VECTOR_EACH (found, survey)
        examine(found, false, false);
    rs_survey_sort(survey);
}

void rs_survey_free(rs_survey *survey) {
    RS_VECTOR_EACH (found, survey)
        free(found->path);
    rs_vector_free(survey);
}
