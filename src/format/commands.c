#include "format/commands.h"

#include "base/hash.h"
#include "base/text.h"
#include "system/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

static char *mark_beside(const char *entry, const char *mark) {
    const char *name = basename(entry);
    return rs_text_format("%.*s%s%s", (int)(name - entry), entry, mark, name);
}

char *rs_command_path(const char *job_folder) {
    return rs_text_format("%s/.order", job_folder);
}

char *rs_answer_path(const char *entry) {
    return mark_beside(entry, ".answer-");
}

char *rs_copy_path(const char *entry) {
    return mark_beside(entry, ".copy-");
}

int64_t rs_command_process_key(const char *entry) {
    return (int64_t)(rs_hash_text(0, basename(entry)) >> 3 | UINT64_C(1) << 61);
}

bool rs_command_is_for(const struct rs_command *command, int64_t rank) {
    bool listed = command->rank_spans == 0;
    for (int64_t i = 0; i < RS_MIN(command->rank_spans, RS_MOST_RANK_SPANS); i++)
        listed |= rank >= command->ranks[i].start && rank < command->ranks[i].end;
    return listed;
}

bool rs_control_file_write(const char *path, const void *message, size_t size) {
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, "%s.new", path);
    int file = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    errno = ENOSPC; /* for a short write */
    bool written = write(file, message, size) == (ssize_t)size;
    return close(file) == 0 && written && rename(draft, path) == 0;
}

void rs_control_file_read(const char *path, void *message, size_t size) {
    memset(message, 0, size);
    if (!path)
        return;
    rs_path_refresh(path);
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return;
    if (read(file, message, size) < 0)
        memset(message, 0, size);
    close(file);
}
