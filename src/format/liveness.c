#include "format/liveness.h"

#include "base/text.h"
#include "system/path.h"
#include "system/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A process writes its first heartbeat right after it has made the spool. */
enum { FIRST_BEAT_S = 120 };

static bool is_within_sight(const struct rs_heartbeat *beat) {
    uint64_t id_space;
    memcpy(&id_space, beat->id_space, sizeof id_space);
    char host[sizeof beat->host] = "";
    gethostname(host, sizeof host - 1);
    return id_space ? id_space == rs_process_id_space() : strcmp(host, beat->host) == 0;
}

static const char *mark_of(const char *entry, char mark[PATH_MAX]) {
    const char *name = basename(entry);
    snprintf(mark, PATH_MAX, "%.*s.ended-%s", (int)(name - entry), entry, name);
    return mark;
}

void rs_liveness_mark_ended(const char *entry) {
    char mark[PATH_MAX];
    mknod(mark_of(entry, mark), S_IFREG | S_IRUSR | S_IWUSR, 0);
}

enum rs_liveness rs_liveness_of(const char *entry, int file, const struct rs_heartbeat *beat) {
    char mark[PATH_MAX];
    struct stat facts;
    if (beat->life == RS_LIFE_ENDED || rs_path_exists(mark_of(entry, mark)))
        return RS_HAS_ENDED;
    if (fstat(file, &facts) != 0)
        return RS_MAY_RUN;
    if (!beat->pid)
        return facts.st_mtime < time(NULL) - FIRST_BEAT_S ? RS_HAS_ENDED : RS_MAY_RUN;
    if (!is_within_sight(beat))
        return RS_MAY_RUN;
    /* After a failure it has closed the spool, but will come back to it at its end. */
    if (beat->life == RS_LIFE_FAILED ? rs_process_birth(beat->pid) == beat->birth
                                     : rs_process_has_open(beat->pid, beat->birth, &facts))
        return RS_RUNS;
    rs_liveness_mark_ended(entry);
    return RS_HAS_ENDED;
}

bool rs_liveness_root_has_exited(const struct rs_heartbeat *beat) {
    return beat->tree_root && is_within_sight(beat) && !rs_process_birth(beat->tree_root);
}

void rs_liveness_mark_dead(const char *tree_folder) {
    DIR *listing = opendir(tree_folder);
    if (!listing)
        return;
    for (const struct dirent *found; (found = readdir(listing));) {
        char *entry =
            *found->d_name == '.' ? NULL : rs_text_format("%s/%s", tree_folder, found->d_name);
        int file = entry ? open(entry, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
        struct rs_spool_header header;
        struct rs_heartbeat beat;
        if (file >= 0 && rs_heartbeat_read(file, &header, &beat) == RS_OK)
            rs_liveness_of(entry, file, &beat);
        if (file >= 0)
            close(file);
        free(entry);
    }
    closedir(listing);
}
