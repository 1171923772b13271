/* Turns spools into the one file. The same code serves MPI_Finalize, where each rank brings its own
 * spool, and `rankscope recover`, where any number of writers split them. */
#pragma once

#include "team/team.h"

#include <stdbool.h>

struct rs_spool_source {
    const char *path; /* NULL for a rank without data */
    int32_t parent;   /* -1 for a rank */
    bool live;        /* a child that is still running */
};

struct rs_write_request {
    struct rs_team team;
    const char *output;
    const char *writer; /* the root attribute: "collective", "recover" or "import" */
    const char *job;
    const char *replaces;   /* an earlier file of this run, to write over; read on writer 0 */
    const char *ranks_from; /* that attribute, or NULL; likewise */
    bool is_snapshot;       /* of a job that goes on */
    int64_t deadline_ns;    /* by the monotonic clock; 0 for none */

    /* This writer's processes, which follow those of the writers before it: first all ranks in
     * order, then the children. */
    const struct rs_spool_source *spools;
    size_t spool_count;
};

/* Collective. The file appears only once it has read back whole; the spools are left to the caller.
 * Writer 0 gets its allocated path in `written`. That is not the output if what lies there must
 * stay. Several writers fail before they have begun where MPI-IO is not safe. */
rs_status rs_write_file(const struct rs_write_request *request, char **written);
