#include "runtime/merge.h"

#include "base/numbers.h"
#include "base/process.h"
#include "base/text.h"
#include "format/spool_folder.h"
#include "runtime/environment.h"

#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The helper must not be profiled, or join the job. */
static bool helper_inherits(const char *variable) {
    static const char *const withheld[] = {"LD_PRELOAD=", "OMPI_", "PMIX_", "PMI_", "SLURM_"};
    return !rs_text_begins_with_any(variable, withheld, RS_COUNT_OF(withheld));
}

/* Allocates nothing. */
static void run_helper(const char *folder, const char *output, bool later) {
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char *variables[count + 1];
    for (size_t i = 0; i < count; i++)
        if (environ[i] && helper_inherits(environ[i]))
            variables[kept++] = environ[i];
    variables[kept] = NULL;

    const struct rs_environment *environment = rs_environment();
    const char *arguments[] = {environment->command,
                               "recover",
                               later ? "--at-exit=later" : "--at-exit=now",
                               "--from",
                               folder,
                               output,
                               environment->options.output ? "--quiet" : NULL,
                               NULL};
    pid_t helper = 0;
    int error = posix_spawn(&helper, arguments[0], NULL, NULL, (char **)arguments, variables);
    if (error)
        rs_message("cannot run %s: %s. The data is kept in %s; 'rankscope recover' builds the file",
                   arguments[0], strerror(error), folder);
    /* The application may reap it first, so its exit status is not relied on. */
    while (!error && waitpid(helper, NULL, 0) < 0 && errno == EINTR)
        continue;
}

void rs_merge_job(const char *job_folder, const char *output, bool later) {
    if (rs_spool_mark(job_folder, RS_MARK_MERGING))
        run_helper(job_folder, output, later);
}

/* The root sets its mark before the helper looks for live spools, and the others end theirs before
 * they look for the mark. So of two that leave together, at least one finds itself the last. */
void rs_merge_family(const char *family_folder, const char *output, int root) {
    if (access(family_folder, F_OK) != 0)
        return;
    if (root == getpid())
        rs_spool_mark(family_folder, RS_MARK_ORPHANED);
    else if (!rs_spool_has_mark(family_folder, RS_MARK_ORPHANED) && rs_process_birth(root))
        return;
    run_helper(family_folder, output, rs_environment()->options.write_later);
}
