#include "format/spool_folder.h"

#include "base/text.h"
#include "format/spool.h"
#include "system/host_lock.h"
#include "system/path.h"
#include "system/timed_call.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char rank_prefix[] = "rank-", tree_prefix[] = "family-";

char *rs_spool_job_folder(const char *output, const char *job) {
    return rs_text_format("%s" RS_SPOOL_ENDING "/%s", output, job);
}

char *rs_spool_rank_entry(const char *job_folder, int rank) {
    return rs_text_format("%s/%s%d" RS_SPOOL_ENDING, job_folder, rank_prefix, rank);
}

char *rs_spool_tree_folder(const char *job_folder, int rank) {
    return rs_text_format("%s/%s%d", job_folder, tree_prefix, rank);
}

static int rank_between(const char *prefix, const char *name, const char *ending) {
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return -1;
    char *end;
    long rank = strtol(name + strlen(prefix), &end, 10);
    return strcmp(end, ending) == 0 && rank >= 0 && rank < INT_MAX ? (int)rank : -1;
}

int rs_spool_entry_rank(const char *name) {
    return rank_between(rank_prefix, name, RS_SPOOL_ENDING);
}

int rs_spool_tree_rank(const char *name) {
    return rank_between(tree_prefix, name, "");
}

/* Where the folders from OUTPUT.spool down end in a path. */
struct levels {
    char path[PATH_MAX];
    size_t ends[3];
    int count; /* 0 for a spool that the user has moved into folders that are not ours */
};

static void find_levels(const char *entry, struct levels *levels) {
    snprintf(levels->path, sizeof levels->path, "%s", entry);
    levels->count = 0;
    for (int depth = 0, deepest = 2; depth < deepest; depth++) {
        char *slash = strrchr(levels->path, '/');
        if (!slash)
            return;
        *slash = '\0';
        levels->ends[depth] = (size_t)(slash - levels->path);
        deepest += depth == 0 && rs_spool_tree_rank(basename(levels->path)) >= 0;
        const char *ending = strrchr(levels->path, '.');
        if (depth + 1 == deepest && ending && strcmp(ending, RS_SPOOL_ENDING) == 0)
            levels->count = deepest;
    }
}

/* Level 0 is the innermost. */
static const char *folder_at(struct levels *levels, const char *entry, int level) {
    snprintf(levels->path, sizeof levels->path, "%.*s", (int)levels->ends[level], entry);
    return levels->path;
}

rs_status rs_spool_make_folders(const char *entry) {
    struct levels levels;
    find_levels(entry, &levels);
    if (levels.count && !rs_folder_make_shared(folder_at(&levels, entry, levels.count - 1)))
        return RS_FAILED;
    for (int level = levels.count - 2; level >= 0; level--)
        if (mkdir(folder_at(&levels, entry, level), 0700) != 0 && errno != EEXIST)
            return RS_FAILED;
    return RS_OK;
}

bool rs_spool_mark(const char *folder, const char *mark) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, mark);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 && close(file) == 0;
}

bool rs_spool_has_mark(const char *folder, const char *mark) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, mark);
    return rs_path_exists(path);
}

/* They speak of a run that is over. */
static void clear_marks(const char *tree_folder, int job_length) {
    static const char *const marks[] = {RS_MARK_WRITING, RS_MARK_PROVISIONAL, RS_MARK_LEFT};
    for (size_t i = 0; i < RS_COUNT_OF(marks); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/%s", job_length, tree_folder, marks[i]);
        unlink(path);
    }
}

void rs_spool_set_aside(const char *tree_folder) {
    const char *name = strrchr(tree_folder, '/');
    int job_length = (int)(name - tree_folder);
    for (int run = 1; rs_path_exists(tree_folder); run++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s-earlier-%d%s", job_length, tree_folder, run, name);
        if (rs_spool_make_folders(path) != RS_OK ||
            (rename(tree_folder, path) != 0 && errno != ENOTEMPTY && errno != EEXIST))
            return;
        clear_marks(tree_folder, job_length);
        rs_spool_remove_folders(tree_folder);
    }
}

bool rs_spool_has_earlier_runs(const char *job_folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s-earlier-1", job_folder);
    return rs_path_exists(path);
}

struct telling {
    char folder[PATH_MAX], mark[32];
    bool is_first;
};

static rs_status take_turn(void *argument) {
    struct telling *telling = argument;
    telling->is_first = rs_spool_mark(telling->folder, telling->mark);
    return telling->is_first || errno == EEXIST ? RS_OK : RS_FAILED;
}

void rs_spool_tell_once(const char *job_folder, const char *topic, const char *message) {
    struct telling telling = {.is_first = true};
    uint64_t key = rs_hash_text(0, topic);
    snprintf(telling.folder, sizeof telling.folder, "%s", job_folder ? job_folder : "");
    snprintf(telling.mark, sizeof telling.mark, ".said-%" PRIx64, key);
    /* The lock lasts as long as the process. */
    if (job_folder &&
        rs_timed_call(take_turn, &telling, sizeof telling, RS_DISK_TIMEOUT_NS) != RS_OK)
        telling.is_first = rs_host_lock_take("said", rs_hash_text(key, job_folder)).is_open;
    if (telling.is_first)
        rs_message("%s", message);
}

void rs_spool_advise(const char *reason, const char *output) {
    char *word = rs_text_shell_word(output);
    if (strstr(reason, RS_NOTHING_RECORDED))
        rs_message("%s", reason);
    else
        rs_message("%s. The data is kept; run: rankscope recover %s", reason, word ? word : output);
    free(word);
}

static void remove_with_marks(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    const struct dirent *entry;
    while ((entry = readdir(listing)) && entry->d_name[0] == '.')
        continue;
    if (!entry) {
        rewinddir(listing);
        while ((entry = readdir(listing)) && entry->d_name[0] == '.')
            unlinkat(dirfd(listing), entry->d_name, 0);
        rmdir(folder);
    }
    closedir(listing);
}

void rs_spool_remove_folders(const char *entry) {
    struct levels levels;
    find_levels(entry, &levels);
    for (int level = 0; level < levels.count; level++)
        remove_with_marks(folder_at(&levels, entry, level));
}

void rs_spool_unmark(const char *folder, const char *mark) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, mark);
    if (unlink(path) == 0)
        rs_spool_remove_folders(path);
}

void rs_spool_remove(const char *entry) {
    char data[PATH_MAX] = "";
    if (readlink(entry, data, sizeof data - 1) > 0 && unlink(data) == 0)
        rs_spool_remove_folders(data);
    unlink(entry);
    rs_spool_remove_folders(entry);
}
