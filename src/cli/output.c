#include "cli/output.h"

#include "base/numbers.h"
#include "base/text.h"
#include "store/read/reader.h"
#include "system/path.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *rs_output_argument(const struct rs_subcommand *subcommand, const char *flag,
                               const char *path) {
    if (!*path || strncmp(path, "--", 2) == 0)
        rs_usage_error(subcommand, "%s needs a file to write", flag);
    return path;
}

static const char *volatile unfinished;

static void remove_unfinished(void) {
    if (unfinished)
        rs_path_remove_all(unfinished); // NOLINT(bugprone-signal-handler,cert-sig30-c): it is safe
}

static void on_signal(int number) {
    remove_unfinished();
    signal(number, SIG_DFL);
    raise(number);
}

static void remove_if_cut_short(const char *path) {
    static const int endings[] = {SIGHUP, SIGINT, SIGTERM};
    unfinished = path;
    atexit(remove_unfinished);
    for (size_t i = 0; i < RS_COUNT_OF(endings); i++)
        if (signal(endings[i], on_signal) == SIG_IGN)
            signal(endings[i], SIG_IGN);
}

rs_status rs_output_open(struct rs_output *output) {
    if (strcmp(output->path, "-") == 0) {
        output->file = stdout;
        return RS_OK;
    }
    if (rs_may_hold_data(output->path))
        return rs_fail("%s looks like a trace or other HDF5 data, which would be lost; name "
                       "another file to write",
                       output->path);
    if (!realpath(output->path, output->target))
        snprintf(output->target, sizeof output->target, "%s", output->path);
    struct stat facts;
    if ((lstat(output->target, &facts) != 0 || S_ISREG(facts.st_mode)) &&
        !(output->temporary = rs_text_format("%s.%d.partial", output->target, (int)getpid())))
        return RS_FAILED;
    remove_if_cut_short(output->temporary);
    output->file = fopen(output->temporary ? output->temporary : output->path, "we");
    return output->file ? RS_OK : rs_fail("cannot write %s: %s", output->path, strerror(errno));
}

rs_status rs_output_close(struct rs_output *output, rs_status status) {
    if (output->file && output->file != stdout) {
        bool ok = !ferror(output->file);
        ok = fclose(output->file) == 0 && ok;
        output->file = NULL;
        if (status == RS_OK &&
            (!ok || (output->temporary && rename(output->temporary, output->target) != 0)))
            status = rs_fail("cannot write %s: %s", output->path, strerror(errno));
        if (status != RS_OK)
            remove_unfinished();
    }
    unfinished = NULL;
    free(output->temporary);
    output->temporary = NULL;
    return status;
}

char *rs_scratch_folder_make(const char *beside) {
    char *folder = rs_text_format("%s.%d.partial", beside, (int)getpid());
    if (folder && mkdir(folder, 0777) == 0) {
        remove_if_cut_short(folder);
        return folder;
    }
    rs_failure_set("cannot write %s: %s", beside, strerror(errno));
    free(folder);
    return NULL;
}

void rs_scratch_folder_remove(char *folder) {
    remove_unfinished();
    unfinished = NULL;
    free(folder);
}
