/* Ends a run that cannot write collectively: a helper process runs `rankscope recover`, and tells
 * the user what they need to know. These wait for it until the deadline, by the monotonic clock,
 * and a little longer. Call from the thread that ends the run. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct rs_write_helper {
    const char *folder, *output; /* both must stay valid for good */
    int64_t deadline_ns;
    bool later;      /* the helper only prints the command */
    bool tells_user; /* of a disk that does not answer, which all processes will find */
};

/* Every rank may call this once all spools are closed; the first does the work. */
void rs_write_helper_for_job(const struct rs_write_helper *task);

/* Any process of a process tree may call this as it exits, even from a signal handler. The last one
 * out does the work. `unclosed_entry` is its own spool if a failure has ended that, or else
 * NULL. */
void rs_write_helper_for_tree(const struct rs_write_helper *task, int root,
                              const char *unclosed_entry);
