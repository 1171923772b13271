/* The command's side of steering a job: leaves a command, and collects the answers. One thread. */
#pragma once

#include "format/commands.h"
#include "store/recover/spool_list.h"

/* A rank; or in a job without MPI, any process that records. */
struct rs_member {
    int rank;
    const char *entry; /* NULL for a rank that has no spool */
    bool answered;
    struct rs_answer answer;

    /* From nccl_places.h. */
    bool is_in_nccl; /* the answer's function is NCCL's, and has this number */
    int64_t sequence;
    bool is_awaited; /* in a collective that others have launched */
};

struct rs_ctl_request {
    rs_bytes folder; /* the job's */
    rs_spool_list spools;
    const char *ranks_from; /* see store/recover/workers.h */
    struct rs_command command;
    RS_VECTOR(struct rs_member) members; /* by rank; those that the command is for */
    RS_VECTOR(int32_t) absent;           /* without MPI, the tasks that have used no GPU */
    size_t answers;
};

/* Fails if the job is gone, or no member answers in time. The caller fills in the command's verb,
 * duration and ranks, and frees the request after a failure too. */
rs_status rs_ctl_request_run(const char *output, const char *from, int64_t timeout_ns,
                             struct rs_ctl_request *request);

/* After a command for a snapshot. */
rs_status rs_ctl_request_write_snapshot(struct rs_ctl_request *request, const char *path);

void rs_ctl_request_free(struct rs_ctl_request *request);
