#include "system/helper.h"

#include "base/numbers.h"
#include "base/text.h"

#include <signal.h>
#include <sys/wait.h>

bool rs_helper_inherits(const char *variable) {
    static const char *const withheld[] = {"LD_PRELOAD=", "OMPI_", "PMIX_", "PMI_"};
    return !rs_text_begins_with_any(variable, withheld, RS_COUNT_OF(withheld));
}

int rs_helper_start(const char *const *arguments, char *const *variables,
                    const posix_spawn_file_actions_t *files, pid_t *helper) {
    posix_spawnattr_t settings;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&settings);
    posix_spawnattr_setsigmask(&settings, &none);
    posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETSIGMASK);
    return posix_spawnp(helper, arguments[0], files, &settings, (char **)arguments, variables);
}

bool rs_helper_await(pid_t helper, int64_t deadline_ns) {
    while (waitpid(helper, NULL, WNOHANG) == 0) {
        if (rs_clock_ns(CLOCK_MONOTONIC) > deadline_ns) {
            kill(helper, SIGKILL);
            return false;
        }
        rs_sleep_ns(2 * RS_MS);
    }
    return true;
}
