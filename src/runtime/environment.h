/* The process as it was when the library was loaded, before the application could change its
 * folder or its environment. Constant from then on, so any thread may use it. */
#pragma once

#include "job/process_tree.h"
#include "system/options.h"

struct rs_environment {
    struct rs_options options; /* with absolute paths */
    bool is_off;               /* then nothing else is set */
    const char *option_error;  /* NULL if there was none */
    const char *observer;      /* see cli/observer.h; or NULL */
    /* By the wall clock: of the outermost `rankscope run` or torchrun, or its own. */
    int64_t launch_ns;
    struct rs_process_tree tree;
    const char *command;       /* the installed rankscope */
    const char *modules;       /* the installed folder that has each MPI family's */
    char **watchers_variables; /* with --watch: the environment of the watcher */
};

const struct rs_environment *rs_environment(void);

/* Points the CUDA driver, NVTX and NCCL at librankscope_cuda.so, unless the user has chosen
 * otherwise. */
void rs_environment_offer_injection(void);

/* That library's handle, or NULL. */
void *rs_environment_open_injection(void);

/* The variable by which another tool has taken the place of that library in this process, or
 * NULL. */
const char *rs_environment_other_injection(void);

/* Journals the command line and the batch system's ids. Returns the command line's number. */
int32_t rs_environment_journal(void);
