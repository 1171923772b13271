#include "cli/doctor/trial.h"

#include "base/numbers.h"
#include "base/text.h"
#include "cli/subcommands.h"
#include "system/libraries.h"
#include "system/path.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

char *rs_trial_folder_make(const char *place) {
    char *folder = rs_text_format("%s/rankscope-doctor-XXXXXX", place);
    if (folder && mkdtemp(folder))
        return folder;
    free(folder);
    return NULL;
}

void rs_trial_folder_remove(char *folder) {
    if (folder)
        rs_path_remove_all(folder);
    free(folder);
}

/* Open MPI frames its complaints with lines of dashes. */
static void read_words(const char *path, char *text, size_t size) {
    FILE *file = fopen(path, "re");
    size_t length = 0;
    for (char word[128]; file && length < size && fscanf(file, "%127s", word) == 1;)
        if (word[strspn(word, "-")] && !iscntrl((unsigned char)*word))
            length +=
                (size_t)snprintf(text + length, size - length, "%s%s", length ? " " : "", word);
    if (file)
        fclose(file);
}

void rs_trial_run(const char *folder, const char *const *words, struct rs_trial *trial) {
    const char *arguments[32] = {"timeout", "--foreground", "--kill-after=5", "60"};
    for (size_t at = 4; *words && at + 1 < RS_COUNT_OF(arguments);)
        arguments[at++] = *words++;
    char log[PATH_MAX];
    snprintf(log, sizeof log, "%s/log", folder);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    pid_t child;
    int ending = 0;
    int error = posix_spawnp(&child, arguments[0], &files, NULL, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&files);
    while (!error && waitpid(child, &ending, 0) < 0 && errno == EINTR)
        continue;
    trial->exit_status = !error && WIFEXITED(ending) ? WEXITSTATUS(ending) : -1;
    *trial->said = '\0';
    if (error)
        snprintf(trial->said, sizeof trial->said, "cannot run timeout: %s", strerror(error));
    else
        read_words(log, trial->said, sizeof trial->said);
    if (!*trial->said)
        snprintf(trial->said, sizeof trial->said, "%s",
                 trial->exit_status == RS_TRIAL_TIMED_OUT ? "it hung" : "it gave no reason");
}

/* Open MPI 4's mpirun often garbles the complaint of a rank that exits at once. */
static bool lost_its_reason(const struct rs_trial *trial) {
    return trial->exit_status && trial->exit_status != RS_TRIAL_TIMED_OUT &&
           strstr(trial->said, "show_help.c");
}

const char *rs_trial_family(const char *folder) {
    static const char *family;
    struct rs_trial trial;
    if (!family) {
        rs_trial_run(folder, (const char *const[]){"mpirun", "--version", NULL}, &trial);
        bool is_hydra = strstr(trial.said, "HYDRA") || strstr(trial.said, "Intel");
        family = is_hydra ? "mpich" : "openmpi";
        if (!is_hydra && trial.exit_status)
            family = RS_FAMILY_NAME;
    }
    return family;
}

void rs_trial_profile(const char *folder, bool with_mpi, struct rs_trial *trial) {
    const char *family = with_mpi ? rs_trial_family(folder) : RS_FAMILY_NAME;
    char *self = rs_library_neighbour("rankscope"), *probe = rs_family_file(family, "probe");
    const char *mode = with_mpi ? "mpi" : "gpu";
    *trial = (struct rs_trial){0};
    snprintf(trial->file, sizeof trial->file, "%s/%s.h5", folder, mode);
    /* clang-format off */
    const char *words[] = {
        "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2",
        self, "run", "-o", trial->file, "--", probe, mode, NULL};
    /* clang-format on */
    enum { LAUNCHER_WORDS = 7, OPEN_MPIS_WORDS = 4, MOST_TRIES = 10 };
    size_t first = !with_mpi ? LAUNCHER_WORDS : strcmp(family, "mpich") == 0 ? OPEN_MPIS_WORDS : 0;
    words[first] = with_mpi ? *words : self;
    int tries = 0;
    do
        rs_trial_run(folder, words + first, trial);
    while (lost_its_reason(trial) && ++tries < MOST_TRIES);
    free(probe);
    free(self);
}
